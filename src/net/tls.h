/* The server's side of TLS. */
#pragma once

#include <event2/bufferevent_ssl.h>
#include <openssl/ssl.h>

/* TLS 1.2 at least, no resumed sessions, and no buffers on an idle connection. */
void tls_tune_server(SSL_CTX *context);
/* Takes over `fd`. NULL on a failure, or without a `context`. */
struct bufferevent *tls_accept(SSL_CTX *context, int fd);
