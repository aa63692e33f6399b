#include "gate/tls_contexts.h"

#include "gate/http/connection.h"
#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

static int verify_for_later(X509_STORE_CTX *verification, void *arg UNUSED)
{
    if (X509_verify_cert(verification) != 1 && X509_STORE_CTX_get_error(verification) == X509_V_OK)
        X509_STORE_CTX_set_error(verification, X509_V_ERR_UNSPECIFIED);
    ERR_clear_error();
    return true;
}

static SSL_CTX *new_context(const SSL_METHOD *method, X509_STORE *trusted, const char *own)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context || (own && (!SSL_CTX_use_certificate_chain_file(context, own) ||
                             !SSL_CTX_use_PrivateKey_file(context, own, SSL_FILETYPE_PEM) ||
                             !SSL_CTX_check_private_key(context)))) {
        SSL_CTX_free(context);
        return NULL;
    }
    tls_tune_server(context);
    SSL_CTX_set1_cert_store(context, trusted);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    return context;
}

static void finish_server(SSL_CTX *server, const char *authority)
{
    SSL_CTX_set_client_CA_list(server, SSL_load_client_CA_file(authority));
    SSL_CTX_set_cert_verify_callback(server, verify_for_later, NULL);
    /* The API server minds only the extended usages, which credential.c checks. */
    SSL_CTX_set_purpose(server, X509_PURPOSE_ANY);
    SSL_CTX_set_cipher_list(server, "ECDHE+AESGCM:ECDHE+CHACHA20");
    http_connection_offer_protocols(server);
}

bool tls_contexts_load(struct tls_contexts *contexts, const struct tls_files *files,
                       struct err *err)
{
    X509_STORE *trusted = X509_STORE_new();
    struct tls_contexts fresh = {0};

    if (trusted && X509_STORE_load_file(trusted, files->authority))
        fresh =
            (struct tls_contexts){new_context(TLS_server_method(), trusted, files->serving),
                                  new_context(TLS_client_method(), trusted, NULL),
                                  new_context(TLS_client_method(), trusted, files->front_proxy)};
    X509_STORE_free(trusted);
    if (!fresh.server || !fresh.plain || !fresh.front_proxy) {
        tls_contexts_free(&fresh);
        ERR_clear_error();
        return err_set(err, ERR_FAILED, "cannot use %s, %s or %s", files->authority, files->serving,
                       files->front_proxy);
    }
    finish_server(fresh.server, files->authority);
    tls_contexts_free(contexts);
    *contexts = fresh;
    return true;
}

void tls_contexts_free(struct tls_contexts *contexts)
{
    SSL_CTX_free(contexts->server);
    SSL_CTX_free(contexts->plain);
    SSL_CTX_free(contexts->front_proxy);
    *contexts = (struct tls_contexts){0};
}
