/* Whom the host's administrator lets a tenant's pods talk to, as the peers of a NetworkPolicy. */
#pragma once

#include "sync/syncer.h"

struct direction {
    const char *type, *rules, *peers;
    const char *label;   /* on host pods that a tenant's policy governs in this direction */
    const char *allowed; /* the key of the ranges that are open although they are blocked */
};

extern const struct direction directions[2];
#define INGRESS (&directions[0])
#define EGRESS (&directions[1])

json_t *peers_whole_tenant(const struct syncer *syncer);
/* All that a tenant's pod may ever talk to. `blocked` is from `host_ranges_blocked`. */
json_t *peers_everyone(const struct syncer *syncer, const struct direction *direction,
                       const json_t *blocked);
/* Adds what is left of an ipBlock without the blocked ranges. False if something was cut. */
bool peers_add_block(const struct syncer *syncer, const struct direction *direction,
                     const json_t *blocked, json_t *peers, const json_t *block);
/* Adds the rules that keep the tenant's API and DNS in touch with its pods. */
void peers_allow_sublet(const struct syncer *syncer, const struct direction *direction,
                        json_t *policy);
/* Of the policy that lets only the tenant's pods reach its DNS pod. */
json_t *peers_dns_pod_spec(const struct syncer *syncer);
