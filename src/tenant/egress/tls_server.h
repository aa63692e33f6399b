/* Ends the TLS of the API server's connections to sublet's own endpoints. The certificate for each
 * name that it dials is made by the private authority when first needed, and never saved. */
#pragma once

#include "base/map.h"
#include "net/http_server.h"
#include "net/loop.h"
#include "tenant/pki/pki.h"

/* Its owner sets the first three, whose strings must last. */
struct tls_server {
    struct http_server *http;
    struct pki_pair authority;
    const char *client_ca_pem; /* must have signed the client's certificate; or NULL */
    struct map contexts;       /* by the name that was dialled */
    struct timer expiry;
};

/* Takes over `fd`, on which the client expects `host`, a DNS name or an IP address. */
void tls_server_accept(struct tls_server *server, int fd, const char *host);
/* The name or address that the client of `call` dialled. Lent until the call ends. */
const char *tls_server_dialled(const struct http_call *call);
/* Frees `http` too. */
void tls_server_close(struct tls_server *server);
