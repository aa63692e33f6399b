/* What start-up has found out about the host's network, and chosen in it. */
#pragma once

#include "base/json.h"

struct host_network {
    const json_t *ranges;      /* the host's service ranges */
    const json_t *flag_ranges; /* of those, one for each family, as the API server was told */
    bool follows_host;         /* the host's ServiceCIDRs can be read, and count too */
    bool can_add_ranges;       /* the tenant has ServiceCIDRs */
    const json_t *searches;    /* the search domains that the nodes give to pods, or NULL */

    const char *address; /* where pods reach sublet, or NULL if they cannot */
    uint16_t api_port, dns_port;
    /* If sublet is a pod of the host namespace, the labels that select it; else NULL. Its address
     * changes at each restart, so host objects name it by these. */
    const json_t *pod_labels;
    const json_t *dns_pod_labels; /* likewise if it has a DNS pod */
    bool has_replicas;            /* others serve the tenant too (members.h) */
};
