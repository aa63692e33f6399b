/* The connection from a primary to a secondary: one JSON object a line (docs/internals/dns.md). */
#pragma once

#include "base/json.h"
#include "net/address.h"

struct dns_link;

/* Both run in a scratch scope. Only `on_closed` may free the link, and it must. */
struct dns_link_owner {
    bool (*on_message)(void *arg, const json_t *message); /* false closes the link */
    void (*on_closed)(void *arg);
    void *arg;
};

struct dns_link *dns_link_dial(const struct address *address, struct dns_link_owner owner);
/* Takes over `fd`. */
struct dns_link *dns_link_accept(int fd, struct dns_link_owner owner);
/* Takes NULL. */
void dns_link_free(struct dns_link *link);

/* Until this call, the other side has only a short time, and only short lines. What it sends
 * next goes to `owner`. */
void dns_link_trust(struct dns_link *link, struct dns_link_owner owner);
/* A link that has fallen too far behind is closed instead, in a later round of the loop. */
void dns_link_send(struct dns_link *link, const json_t *message);
