/* A DNS server that answers from what a primary (primary.h) has sent it, and goes on doing so
 * without one. It holds no keys, and talks to no API server. */
#pragma once

#include "base/json.h"

struct dns_secondary;

/* The strings are borrowed, and the sockets, which are bound, are taken over. */
struct dns_secondary_options {
    const char *id;
    const char *token_digest; /* `digest_sha256` of what a primary must show */
    const char *resolv_conf;  /* the machine's file */
    const char *own_ips;      /* as in clients.h */
    int udp_fd, tcp_fd, primary_fd;
};

struct dns_secondary *dns_secondary_new(const struct dns_secondary_options *options);
void dns_secondary_free(struct dns_secondary *self);

/* Calls `done` once no primary holds it, none is expected, and queries have ceased. */
void dns_secondary_drain(struct dns_secondary *self, void (*done)(void));
