/* Ends the TLS of the API server's connections to sublet's own endpoints. The certificate for each
 * name that it dials is made by the private authority when first needed, and never saved. */
#pragma once

#include "net/http_server.h"

struct terminator;

struct terminator_target {
    struct http_server *server;
    const char
        *client_authority; /* static; it must have signed the client's certificate. Or NULL */
};

/* `folder` is that of pki.h. */
struct terminator *terminator_new(const char *folder);
/* Before the servers. */
void terminator_free(struct terminator *terminator);
/* Takes over `fd`, on which the client expects `host`, a DNS name or an IP address. */
void terminator_accept(struct terminator *terminator, int fd, const char *host,
                       const struct terminator_target *target);
