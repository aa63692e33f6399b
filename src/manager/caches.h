/* What the manager's planners share: its caches of the whole host, and its policy. */
#pragma once

#include "manager/policy.h"
#include "reconcile/reconciler.h"

struct fleet {
    struct executor *executor;
    struct cluster *host;
    const struct policy *policy;
    struct cache *clusters, *versions, *namespaces, *storage_classes, *snapshot_classes;
    struct cache *pods; /* the tenants' own */
};

/* Starts the planners. It belongs to the executor, and borrows the rest. */
struct fleet *fleet_start(struct executor *executor, struct cluster *host,
                          const struct policy *policy);
/* Sets the gauges of VirtualClusters by phase. NULL sets them to 0. */
void fleet_measure(const struct fleet *fleet);

/* The cache of one of `objects_kinds`. */
struct cache *fleet_cache(const struct fleet *fleet, const struct resource *resource);
/* The object OWN_NAME of that kind, or NULL. */
json_t *fleet_own(const struct fleet *fleet, const struct resource *resource,
                  const char *namespace);
json_t *fleet_own_pod(const struct fleet *fleet, const char *namespace);
/* Those in `cache` that were made for the VirtualCluster at `key`. */
json_t *fleet_marked(struct cache *cache, const char *key);
/* Likewise of all `objects_kinds`. */
json_t *fleet_objects(const struct fleet *fleet, const char *key);
bool fleet_is_marked(const json_t *object, const char *key);

/* virtual_cluster.c and expiry.c */
void virtual_clusters_start(struct fleet *fleet);
void expiry_start(struct fleet *fleet);
