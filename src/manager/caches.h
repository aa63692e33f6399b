/* What the manager's planners share: its caches of the whole host, and its policy. */
#pragma once

#include "manager/policy.h"
#include "reconcile/reconciler.h"

struct caches {
    struct executor *executor;
    struct cluster *host;
    const struct policy *policy;
    struct cache *clusters, *versions, *namespaces, *storage_classes, *snapshot_classes;
    struct cache *pods;     /* the tenants' own */
    struct cache *statuses; /* their POD_STATUS */
};

/* One of those, or the cache of one of `objects_kinds`. NULL for any other kind. */
struct cache *caches_cache(const struct caches *caches, const struct resource *resource);
/* Whether a host may lack the kind, so that nothing waits for its cache. */
bool caches_is_optional(const struct resource *resource);
/* For one of `objects_kinds`. */
void caches_watch(struct reconciler *reconciler, const struct caches *caches,
                  const struct resource *resource, trigger_fn *trigger);
/* The object OWN_NAME of that kind, or NULL. */
json_t *caches_own(const struct caches *caches, const struct resource *resource,
                   const char *namespace);
/* Those in `cache` that were made for the VirtualCluster at `key`. */
json_t *caches_marked(struct cache *cache, const char *key);
/* Likewise of all `objects_kinds`. */
json_t *caches_objects(const struct caches *caches, const char *key);
bool caches_is_marked(const json_t *object, const char *key);
