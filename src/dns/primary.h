/* Keeps secondaries (secondary.h) supplied with a server's table, settings and clients. */
#pragma once

#include "dns/clients.h"
#include "dns/table.h"

struct dns_primary;

/* All is borrowed. */
struct dns_primary_options {
    struct dns_table *table;
    struct dns_clients *clients;
    const json_t *settings; /* from `dns_settings_export` */
    const char *token;
    uint16_t port;
    void (*on_state)(void *arg); /* a secondary's has changed */
    void *arg;
};

enum dns_secondary_state {
    DNS_SECONDARY_UNKNOWN,
    DNS_SECONDARY_CURRENT,
    DNS_SECONDARY_LOST,
};

struct dns_primary *dns_primary_new(const struct dns_primary_options *options);
/* Takes NULL. */
void dns_primary_free(struct dns_primary *self);

/* Borrows them. */
void dns_primary_set_settings(struct dns_primary *self, const json_t *settings);
/* `secondaries` maps the ID of each to its IP address. Any other is let go. */
void dns_primary_supply(struct dns_primary *self, const json_t *secondaries);
/* Asks them to stay, even if they are told to stop, until the next primary has taken over. */
void dns_primary_announce_successor(struct dns_primary *self);
enum dns_secondary_state dns_primary_state_of(const struct dns_primary *self, const char *id);
