/* The planner of a tenant's DNS pod, and of the EndpointSlice that leads queries to it or, while
 * there is none, to the tenant's own pods (docs/internals/dns.md). */
#pragma once

#include "dns/primary.h"
#include "reconcile/reconciler.h"

/* All of it outlives the executor. */
struct dns_pod {
    struct cluster *host;
    const char *name;
    const char *own_pod, *own_pod_uid, *own_ip;
    const json_t *wanted; /* from `objects_dns_pod`, or NULL for none */

    /* Its details are {pods: {UID: IP}, evicted}: the pods to keep supplied, and whether the
     * tenant's own pod is only moving. */
    const struct operation *supply;
    enum dns_secondary_state (*state_of)(void *target, const char *uid);
    void *target;

    /* Set by `dns_pod_start`. */
    struct reconciler *reconciler;
    int64_t started_at;
};

void dns_pod_start(struct dns_pod *self, struct executor *executor);
/* After a change of `wanted`, or of what `state_of` says. */
void dns_pod_changed(struct dns_pod *self);
