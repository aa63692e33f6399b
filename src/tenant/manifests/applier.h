/* The planner that applies a tenant's manifests, and keeps those that are to be kept.
 *
 * Each object is tried in order, and one that fails holds up no other. A ConfigMap in the tenant
 * records which manifests were applied once, so replicas, restarts and snapshots all know. */
#pragma once

#include "reconcile/reconciler.h"

#define APPLIER_RECORD "kube-system/sublet-manifests"

struct applier_listener {
    /* All have been in place at some time, perhaps before this start. It may be called again. */
    void (*on_started)(void *arg);
    /* All are in place, or `problem` has lasted. It may be called again with the same. */
    void (*on_verdict)(void *arg, const char *problem);
    void *arg;
};

/* `manifests` is the checked value of that key. */
void applier_start(struct executor *executor, struct cluster *tenant, const json_t *manifests,
                   struct applier_listener listener);
