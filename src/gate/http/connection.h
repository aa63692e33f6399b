/* A client's connection: the TLS handshake, the choice of protocol, and the end of one that idles.
 */
#pragma once

#include "gate/http/exchange.h"

#include <openssl/ssl.h>

struct http_connection;

/* Each runs in a scratch scope. Only `on_end` may free the connection, and it must. */
struct http_observer {
    void (*on_handshake)(void *arg, SSL *tls);
    void (*on_exchange)(void *arg, struct exchange *exchange);
    void (*on_end)(void *arg);
};

/* Makes a server's context offer both protocols. */
void http_connection_offer_protocols(SSL_CTX *context);
/* Takes over `fd`. NULL on a failure. */
struct http_connection *http_connection_new(SSL_CTX *context, int fd,
                                            const struct http_observer *observer, void *arg);
/* Frees its exchanges too. */
void http_connection_free(struct http_connection *self);
