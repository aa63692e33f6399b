/* What DNS serves, to whom, and where it sends the rest. Names have no final dot. */
#pragma once

#include "base/json.h"
#include "net/address.h"

struct dns_settings {
    const char *zone;
    const char *own_ip;          /* the address that pods ask */
    const json_t *hidden_zones;  /* never forwarded, and never shown in an answer */
    const json_t *hidden_ranges; /* whose reverse lookups are never forwarded */
    const json_t *clients;       /* ranges; see access.h */
    int64_t queries_per_second;  /* for each client */
    const struct address *resolvers;
    size_t resolver_count;
};

/* The text of the machine's resolv.conf, in scratch memory. */
const char *dns_read_resolv_conf(void);

/* In scratch memory, and pointing into the arguments. `resolv_conf` is the machine's file. */
struct dns_settings dns_settings_from(const json_t *config, const char *resolv_conf,
                                      const json_t *service_ranges, const char *own_ip);

/* The same in two halves, for another process with a resolv.conf of its own. */
json_t *dns_settings_export(const json_t *config, const json_t *service_ranges, const char *own_ip);
struct dns_settings dns_settings_import(const json_t *exported, const char *resolv_conf);
