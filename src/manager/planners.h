/* The manager's planners. */
#pragma once

#include "manager/desired_state.h"

/* Starts them and their caches. The result belongs to the executor, and borrows the rest. */
struct caches *planners_start(struct executor *executor, struct cluster *host,
                              const struct policy *policy);

/* virtual_cluster.c. The life of a VirtualCluster: its finalizer, its namespace, and its end. */
void virtual_clusters_start(struct caches *caches);
/* apply.c. Makes and keeps the objects of one whose settings were accepted, and reports on them. */
void cluster_apply_plan(struct plan *plan, const struct caches *caches,
                        const struct desired_state *state);
/* pool.c. Keeps the spares of each template that has a pool. */
void pools_start(struct caches *caches);
/* expiry.c. Deletes the tenants that `create --ttl` or a chart made, once their time is up. */
void expiry_start(struct caches *caches);
/* definitions.c. Installs the API's CRDs, and keeps them as this release has them. */
void definitions_start(struct executor *executor, struct cluster *host);
