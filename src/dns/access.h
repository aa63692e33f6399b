/* Who gets an answer. A query from an address that may be a new pod's waits for the host's word. */
#pragma once

#include "base/jsonscan.h"
#include "dns/clients.h"
#include "net/address.h"

/* A datagram, or a connection. */
struct dns_arrival {
    struct address peer;
    struct span query; /* lent */
    int fd;            /* -1 for a datagram */
};

struct dns_access;

/* Lets in `ranges`; if there are none, `clients`; if that is NULL, anyone. Borrows both. */
struct dns_access *dns_access_new(const json_t *ranges, struct dns_clients *clients,
                                  void (*serve)(void *arg, const struct dns_arrival *arrival),
                                  void *arg);
void dns_access_free(struct dns_access *access);
/* Passes it to `serve`, now or later, or drops it and closes its `fd`. */
void dns_access_check(struct dns_access *access, const struct dns_arrival *arrival);
