/* The host's tenants, from the host's objects alone, so that nobody wakes. */
#pragma once

#include "kube/session.h"

/* Each is a list of objects, which may be NULL. */
struct listing_objects {
    const json_t *settings, *sets, *statuses, *own_pods, *quotas, *virtual_clusters;
    const json_t *workloads; /* a count for each namespace */
};

/* As `list -o json` prints them, by name. */
json_t *listing_describe(const struct listing_objects *objects, int64_t now);
/* Likewise from the host, with one list of each kind. A NULL `namespace` means all.
 * `virtual_clusters` is that kind, which belongs to the manager. */
json_t *listing_read(struct session *session, const char *namespace,
                     const struct resource *virtual_clusters, struct err *err);
