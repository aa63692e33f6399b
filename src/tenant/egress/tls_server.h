/* Ends the TLS of the API server's connections to sublet's own endpoints. The certificate for each
 * name that it dials is made by the private authority when first needed, and never saved. */
#pragma once

#include "net/http_server.h"

struct tls_server;

struct tls_server_target {
    struct http_server *server;
    const char
        *client_authority; /* static; it must have signed the client's certificate. Or NULL */
};

/* `folder` is that of pki.h. */
struct tls_server *tls_server_new(const char *folder);
/* Before the servers. */
void tls_server_free(struct tls_server *tls_server);
/* Takes over `fd`, on which the client expects `host`, a DNS name or an IP address. */
void tls_server_accept(struct tls_server *tls_server, int fd, const char *host,
                       const struct tls_server_target *target);
