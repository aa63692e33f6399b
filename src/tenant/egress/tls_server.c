#include "tenant/egress/tls_server.h"

#include "base/log.h"
#include "net/certificate.h"
#include "net/tls.h"

#include <openssl/err.h>

#define CONTEXT_LIFETIME HOUR

enum {
    MAX_CONTEXTS = 64
};

static bool configure(SSL_CTX *context, const struct tls_server *server, const char *host,
                      struct err *err)
{
    const struct pki_leaf leaf = {.common_name = "sublet", .hosts = host};
    struct pki_pair pair;

    if (!pki_issue(server->authority, &leaf, clock_now(), &pair, err))
        return false;

    AUTO_IDENTITY struct identity client_ca = identity_parse(server->client_ca_pem, NULL);
    AUTO_IDENTITY struct identity own = identity_parse(pair.cert, pair.key);
    if (!context || !own.cert || !own.key ||
        !X509_alias_set1(own.cert, (const unsigned char *)host, -1) ||
        SSL_CTX_use_cert_and_key(context, own.cert, own.key, NULL, 1) != 1 ||
        (server->client_ca_pem &&
         !X509_STORE_add_cert(SSL_CTX_get_cert_store(context), client_ca.cert)))
        return err_set(err, ERR_FAILED, "%s",
                       ERR_error_string(ERR_peek_last_error(), scratch_alloc(256)));
    if (server->client_ca_pem)
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    tls_tune_server(context);
    return true;
}

static void free_context(void *context)
{
    SSL_CTX_free(context);
}

static void forget_contexts(void *server)
{
    map_clear(&((struct tls_server *)server)->contexts, free_context);
}

static SSL_CTX *add_context(struct tls_server *server, const char *host)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    struct err err;

    if (!configure(context, server, host, &err)) {
        log_warn("make a certificate for %s: %s", host, err.text);
        SSL_CTX_free(context);
        return NULL;
    }
    if (server->contexts.count >= MAX_CONTEXTS)
        forget_contexts(server);
    map_put(&server->contexts, host, context);
    if (!timer_pending(&server->expiry)) {
        server->expiry = (struct timer){forget_contexts, server};
        timer_start(&server->expiry, CONTEXT_LIFETIME);
    }
    return context;
}

void tls_server_accept(struct tls_server *server, int fd, const char *host)
{
    SSL_CTX *known = map_get(&server->contexts, host);
    struct bufferevent *stream = tls_accept(known ? known : add_context(server, host), fd);

    if (stream)
        http_server_adopt(server->http, stream);
}

/* Each certificate carries it as its alias, which is not sent. */
const char *tls_server_dialled(const struct http_call *call)
{
    const SSL *tls = bufferevent_openssl_get_ssl(http_call_stream(call));

    return (const char *)X509_alias_get0(SSL_get_certificate(tls), NULL);
}

void tls_server_close(struct tls_server *server)
{
    timer_stop(&server->expiry);
    forget_contexts(server);
    http_server_free(server->http);
}
