#include "node/server/port.h"

#include "base/file.h"
#include "kube/kubeconfig.h"
#include "net/certificate.h"
#include "net/listener.h"
#include "net/tls.h"
#include "node/resources/machine.h"
#include "node/server/routes.h"

#include <openssl/err.h>
#include <string.h>

#define SELF_SIGNED_LIFE (HOUR * 24 * 3650)

enum {
    MAX_CONNECTIONS = 512,
    MAX_HEAD = 1 << 20, /* a command is part of it */
    MAX_CA_BYTES = 4 << 20,
    HANDSHAKE_SECONDS = 30
};

struct port {
    SSL_CTX *tls;
    struct listener *listener;
    struct http_server *server;
    struct routes *routes;
};

/* The connection may have outlasted the certificate. */
static json_t *certified_user(const SSL *tls)
{
    const X509 *cert = SSL_get0_peer_certificate(tls);

    if (!cert || SSL_get_verify_result(tls) != X509_V_OK ||
        X509_cmp_current_time(X509_get0_notAfter(cert)) <= 0)
        return NULL;

    const json_t *names = certificate_subject(cert, NID_commonName);
    json_t *groups = certificate_subject(cert, NID_organizationName);
    json_array_append(groups, json_string("system:authenticated"));
    return json_pack("{sO so}", "username", json_array_get(names, json_array_size(names) - 1),
                     "groups", groups);
}

static void on_request(void *arg, struct http_call *call, const struct http_head *head,
                       const char *body UNUSED, size_t len UNUSED)
{
    const struct port *port = arg;

    routes_serve(port->routes, call, head,
                 certified_user(bufferevent_openssl_get_ssl(http_call_stream(call))));
}

static void on_accept(void *arg, int client)
{
    const struct port *port = arg;
    const struct timeval timeout = {HANDSHAKE_SECONDS, 0};
    struct bufferevent *stream = tls_accept(port->tls, client);

    if (!stream)
        return;
    address_tune_connection(client);
    bufferevent_set_timeouts(stream, &timeout, &timeout);
    http_server_adopt(port->server, stream);
}

/* A client whose certificate is a stranger's may still have a token; `certified_user` decides. */
static int go_on(int is_verified UNUSED, X509_STORE_CTX *store UNUSED)
{
    return 1;
}

static bool read_client_ca(const struct node *node, struct buf *pem, struct err *err)
{
    struct kubeconfig config;

    if (node->options.client_ca)
        return file_read(node->options.client_ca, MAX_CA_BYTES, pem, err);
    if (!kubeconfig_load(&config, node->options.kubeconfig, NULL, err))
        return false;
    buf_add_str(pem, config.ca_pem ? config.ca_pem : "");

    bool ok = !config.ca_file || file_read(config.ca_file, MAX_CA_BYTES, pem, err);
    kubeconfig_free(&config);
    return ok;
}

static bool trust_clients(const struct node *node, SSL_CTX *tls, struct err *err)
{
    AUTO_BUF struct buf pem = {0};
    unsigned count = 0;

    if (!read_client_ca(node, &pem, err))
        return false;

    BIO *text = BIO_new_mem_buf(buf_str(&pem), -1);
    for (X509 *cert; (cert = PEM_read_bio_X509(text, NULL, NULL, "")); X509_free(cert))
        count += X509_STORE_add_cert(SSL_CTX_get_cert_store(tls), cert) &&
                 SSL_CTX_add_client_CA(tls, cert);
    BIO_free(text);
    ERR_clear_error();
    X509_STORE_set_flags(SSL_CTX_get_cert_store(tls), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, go_on);
    return count || !node->options.client_ca ||
           err_set(err, ERR_INVALID, "%s holds no PEM certificate; check --client-ca",
                   node->options.client_ca);
}

bool port_reload_client_ca(struct node *node, struct err *err)
{
    SSL_CTX_set_cert_store(node->port->tls, X509_STORE_new());
    return trust_clients(node, node->port->tls, err);
}

bool port_use_certificate(struct node *node, const char *pem, struct err *err)
{
    AUTO_IDENTITY struct identity own = identity_parse(pem, pem);
    STACK_OF(X509) *chain = sk_X509_new_null();
    BIO *text = BIO_new_mem_buf(pem, -1);

    X509_free(PEM_read_bio_X509(text, NULL, NULL, ""));
    for (X509 *cert; (cert = PEM_read_bio_X509(text, NULL, NULL, ""));)
        sk_X509_push(chain, cert);

    bool used = own.cert && own.key &&
                SSL_CTX_use_cert_and_key(node->port->tls, own.cert, own.key, chain, 1) == 1;
    sk_X509_pop_free(chain, X509_free);
    BIO_free(text);
    return used || err_set(err, ERR_INVALID, "the serving certificate does not fit its key");
}

static bool sign_own(struct node *node, struct err *err)
{
    AUTO_IDENTITY struct identity own = {.key = EVP_EC_gen("P-256")};
    const char *names = scratch_printf("DNS:%s,IP:%s", node->options.name,
                                       js_str(json_array_get(machine_addresses(node), 0), ""));
    int64_t now = clock_now();

    return (certificate_begin(&own, now - HOUR, now + SELF_SIGNED_LIFE) &&
            X509_NAME_add_entry_by_NID(X509_get_subject_name(own.cert), NID_commonName,
                                       MBSTRING_ASC, (const unsigned char *)"sublet node", -1, -1,
                                       0) &&
            certificate_extend(own.cert, own.cert, NID_subject_alt_name, names) &&
            certificate_sign(own.cert, &own) &&
            SSL_CTX_use_cert_and_key(node->port->tls, own.cert, own.key, NULL, 1) == 1) ||
           err_set(err, ERR_FAILED, "cannot make a serving certificate");
}

static int listen_on(const struct node *node, struct err *err)
{
    const char *ip = js_str(json_array_get(machine_addresses(node), 0), "");
    struct address address;

    address_from_ip(&address, strchr(ip, ':') ? "::" : "0.0.0.0", node->options.port);

    int fd = address_listen(&address, err);
    if (fd < 0)
        (void)err_set(err, err->kind, "%s; stop the other kubelet, or choose another --port",
                      err->text);
    return fd;
}

bool port_start(struct node *node, struct err *err)
{
    struct port *port = node->port = NEW(struct port);
    SCRATCH;

    port->tls = SSL_CTX_new(TLS_server_method());
    port->routes = routes_new(node);
    port->server =
        http_server_new(&(struct http_service){MAX_HEAD, 0, on_request, port, MAX_CONNECTIONS});
    tls_tune_server(port->tls);
    if (!trust_clients(node, port->tls, err) || !sign_own(node, err))
        return false;

    int fd = listen_on(node, err);
    if (fd >= 0)
        port->listener = listener_new(fd, on_accept, port);
    return fd >= 0;
}

void port_stop(struct node *node)
{
    struct port *port = node->port;

    if (port->listener)
        listener_free(port->listener);
    http_server_free(port->server);
    routes_free(port->routes);
    SSL_CTX_free(port->tls);
    free(port);
}
