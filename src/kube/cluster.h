/* One API server as reconcilers see it: a client, what the server offers, and shared caches. */
#pragma once

#include "kube/cache.h"
#include "kube/discovery.h"

struct cluster {
    const char *name; /* "tenant" or "host" */
    struct kube_client *client;
    const char *namespace; /* the one that its caches are confined to, or NULL for all */
    struct discovery *discovery;
    struct map caches;
};

/* Borrows all three, and starts discovery. */
struct cluster *cluster_new(const char *name, struct kube_client *client, const char *namespace);
void cluster_free(struct cluster *cluster);

/* The cache of whole objects that everyone shares. The first call starts it. */
struct cache *cluster_cache(struct cluster *cluster, const struct resource *resource);
/* Likewise for a cache with options; callers with equal options share one. */
struct cache *cluster_cache_with(struct cluster *cluster, const struct resource *resource,
                                 struct cache_options options);
/* The shared cache of a tenant's Secrets or ConfigMaps, which are large and mostly unused. Each
 * caller says which of them it reads whole. `wants` may be NULL. */
struct cache *cluster_sparse_cache(struct cluster *cluster, const struct resource *resource,
                                   cache_wants_fn *wants, const void *arg);
/* The shared cache, whole or sparse, if somebody has started it, else NULL. */
struct cache *cluster_find_cache(const struct cluster *cluster, const struct resource *resource);
/* `cache_retry` for each cache of this kind. */
void cluster_retry(struct cluster *cluster, const struct resource *resource);
/* Stops and frees a cache that nobody uses any more, such as that of a deleted CRD. */
void cluster_drop_cache(struct cluster *cluster, struct cache *cache);

/* For a cluster that will rest: allocates its caches and watches again, since small pieces that
 * were made amid other work each pin a page of the heap. The caches miss no change, and the watches
 * resume in the loop's next turn. Not from inside a callback of the cluster. */
void cluster_compact(struct cluster *cluster);

/* Still loading, and not likely to end soon: its list has kept failing for half a minute. */
bool cache_is_stalled(const struct cache *cache);
/* Synced, and its watch is not known to be failing. */
bool cache_is_current(const struct cache *cache);
/* Asks again now for a kind that was unavailable, as when its CRD has appeared. */
void cache_retry(struct cache *cache);
