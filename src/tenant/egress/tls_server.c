#include "tenant/egress/tls_server.h"

#include "base/log.h"
#include "base/map.h"
#include "net/loop.h"
#include "net/tls.h"
#include "tenant/pki/certs.h"
#include "tenant/pki/pki.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/queue.h>
#include <unistd.h>

#define CONTEXT_LIFETIME HOUR

enum {
    MAX_CONTEXTS = 64
};

/* A connection whose certificate is still to be made. */
struct waiter {
    STAILQ_ENTRY(waiter) link;
    int fd;
    char *host;
    struct tls_server_target target;
    SSL_CTX *context;
};

struct tls_server {
    char *folder;
    struct map contexts; /* by `context_key` */
    struct timer expiry;
    STAILQ_HEAD(, waiter) waiters; /* the first is being worked on */
};

static const char *context_key(const char *host, const struct tls_server_target *target)
{
    return scratch_printf("%s %s", host, target->client_authority ? target->client_authority : "");
}

static bool use_pair(SSL_CTX *context, const struct pki_pair *pair)
{
    BIO *pem = BIO_new_mem_buf(scratch_printf("%s%s", pair->cert, pair->key), -1);
    X509 *cert = PEM_read_bio_X509(pem, NULL, NULL, "");
    EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, NULL, "");
    bool used = cert && key && SSL_CTX_use_cert_and_key(context, cert, key, NULL, 1) == 1;

    EVP_PKEY_free(key);
    X509_free(cert);
    BIO_free(pem);
    return used;
}

static bool configure(SSL_CTX *context, const char *folder, const struct waiter *waiter,
                      struct err *err)
{
    const struct pki_leaf leaf = {NULL, PRIVATE_CA, "sublet", NULL, waiter->host};
    const char *authority = waiter->target.client_authority;
    struct pki_pair pair;

    if (!pki_issue(folder, &leaf, clock_now(), &pair, err))
        return false;
    if (!context || !use_pair(context, &pair) ||
        (authority &&
         !SSL_CTX_load_verify_file(context, scratch_printf("%s/%s.crt", folder, authority))))
        return err_set(err, ERR_FAILED, "%s",
                       ERR_error_string(ERR_get_error(), scratch_alloc(256)));
    if (authority)
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    tls_tune_server(context);
    return true;
}

static void make_context(void *arg)
{
    const struct tls_server *tls_server = arg;
    struct waiter *waiter = STAILQ_FIRST(&tls_server->waiters);
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    struct err err;

    if (configure(context, tls_server->folder, waiter, &err)) {
        waiter->context = context;
    } else {
        log_warn("make a certificate for %s: %s", waiter->host, err.text);
        SSL_CTX_free(context);
    }
}

static void free_context(void *context)
{
    SSL_CTX_free(context);
}

static void forget_contexts(void *tls_server)
{
    map_clear(&((struct tls_server *)tls_server)->contexts, free_context);
}

static void shake_hands(int fd, SSL_CTX *context, struct http_server *server)
{
    struct bufferevent *stream = tls_accept(context, fd);

    if (stream)
        http_server_adopt(server, stream);
}

static void drop_first_waiter(struct tls_server *tls_server)
{
    struct waiter *waiter = STAILQ_FIRST(&tls_server->waiters);

    STAILQ_REMOVE_HEAD(&tls_server->waiters, link);
    free(waiter->host);
    free(waiter);
}

static void on_context(void *arg)
{
    struct tls_server *tls_server = arg;
    struct waiter *waiter = STAILQ_FIRST(&tls_server->waiters);
    SSL_CTX *context = waiter->context;

    if (tls_server->contexts.count >= MAX_CONTEXTS)
        forget_contexts(tls_server);
    if (context)
        map_put(&tls_server->contexts, context_key(waiter->host, &waiter->target), context);
    if (!timer_pending(&tls_server->expiry))
        timer_start(&tls_server->expiry, CONTEXT_LIFETIME);
    do {
        shake_hands(waiter->fd, context, waiter->target.server);
        drop_first_waiter(tls_server);
    } while (
        (waiter = STAILQ_FIRST(&tls_server->waiters)) &&
        (context = map_get(&tls_server->contexts, context_key(waiter->host, &waiter->target))));
    if (waiter)
        loop_offload(make_context, on_context, tls_server);
}

void tls_server_accept(struct tls_server *tls_server, int fd, const char *host,
                       const struct tls_server_target *target)
{
    SSL_CTX *context = map_get(&tls_server->contexts, context_key(host, target));
    bool was_idle = STAILQ_EMPTY(&tls_server->waiters);

    if (context) {
        shake_hands(fd, context, target->server);
        return;
    }

    struct waiter *waiter = NEW(struct waiter);
    *waiter = (struct waiter){.fd = fd, .host = xstrdup(host), .target = *target};
    STAILQ_INSERT_TAIL(&tls_server->waiters, waiter, link);
    if (was_idle)
        loop_offload(make_context, on_context, tls_server);
}

struct tls_server *tls_server_new(const char *folder)
{
    struct tls_server *tls_server = NEW(struct tls_server);

    *tls_server = (struct tls_server){xstrdup(folder), .expiry = {forget_contexts, tls_server}};
    STAILQ_INIT(&tls_server->waiters);
    return tls_server;
}

void tls_server_free(struct tls_server *tls_server)
{
    loop_abandon(tls_server);
    for (struct waiter *waiter; (waiter = STAILQ_FIRST(&tls_server->waiters));) {
        close(waiter->fd);
        SSL_CTX_free(waiter->context);
        drop_first_waiter(tls_server);
    }
    timer_stop(&tls_server->expiry);
    forget_contexts(tls_server);
    free(tls_server->folder);
    free(tls_server);
}
