/* Relays each TLS connection to the address that its server name stands for. It holds no key, and
 * connects to an address only while a client does. */
#pragma once

#include "net/address.h"

struct passthrough;

struct passthrough_options {
    /* In a scratch scope. False if nothing has that name. */
    bool (*find)(void *arg, const char *name, struct address *target);
    void *arg;
    size_t max_connections, max_per_name;
    int64_t patience; /* for a client's hello, and again for its target's answer */
};

/* Takes over `fd`, which listens already. */
struct passthrough *passthrough_new(int fd, struct passthrough_options options);
/* Cuts every connection. Takes NULL. */
void passthrough_free(struct passthrough *passthrough);
