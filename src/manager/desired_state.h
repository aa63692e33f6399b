/* From a VirtualCluster to the settings of its tenant.
 *
 * A tenant keeps the defaults that it was made with, so that no new manager restarts it. They are
 * recorded in a *pin* on its ConfigMap and StatefulSet, with the settings last applied there. */
#pragma once

#include "manager/caches.h"

struct desired_state {
    const json_t *cluster;
    const char *key, *namespace;
    const char *name;            /* the tenant's, which differs if it came from a pool */
    const struct policy *policy; /* that of its template */
    const json_t *stored;        /* its ConfigMap, or NULL */
    int64_t head_start;          /* by how much its StatefulSet is older than the VirtualCluster */
    /* Complete. NULL if the VirtualCluster is refused, and then `reason` and `problem` say why. */
    const json_t *defaults, *settings;
    const json_t *before; /* the settings last applied, or NULL */
    json_t *withheld;     /* by host name that it is not granted: the VirtualCluster that is */
    const char *reason;
    struct err problem;
};

/* Fills in the settings, given the first three fields. */
bool desired_state_read(const struct caches *caches, struct desired_state *state);
/* The host objects, each with the VirtualCluster's mark. */
json_t *desired_state_objects(const struct desired_state *state);
/* Whether the pod that `object`'s pin describes is still the one wanted. Both are rendered by this
 * release, so it is the settings that decide, and not the shape that a release gives a pod. */
bool desired_state_keeps_pod(const struct desired_state *state, const json_t *object);
