#include "kube/cluster.h"

#include "kube/cache_feed.h"
#include "kube/cache_internal.h"
#include "kube/reflector.h"

static const struct cache_options sparse = {.sparse = true};

static struct cache *start_cache(struct cluster *cluster, const struct resource *resource,
                                 struct cache_options options)
{
    struct cache *cache = cache_new(cluster, resource, options);
    const struct reflector_server server = {cluster->name, cluster->client, cluster->namespace,
                                            cluster->discovery};

    cache->reflector = reflector_new(cache, cache->options, server);
    return cache;
}

static void stop_cache(struct cache *cache)
{
    reflector_free(cache->reflector);
    cache_free(cache);
}

struct cluster *cluster_new(const char *name, struct kube_client *client, const char *namespace)
{
    return NEW_WITH(struct cluster, name, client, namespace, discovery_new(name, client));
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    MAP_EACH (slot, &cluster->caches)
        stop_cache(map_remove(&cluster->caches, slot->key));
    discovery_free(cluster->discovery);
    free(cluster);
}

struct cache *cluster_cache(struct cluster *cluster, const struct resource *resource)
{
    return cluster_cache_with(cluster, resource, (struct cache_options){0});
}

static const char *cache_id(const struct resource *resource, struct cache_options options)
{
    return scratch_printf(
        "%s %s %d %d %d %s %s %s/%s %s", resource->api_version, resource->plural,
        options.metadata_only, options.skeleton, options.sparse,
        options.label_selector ? options.label_selector : "",
        options.without ? options.without : "", options.namespace ? options.namespace : "",
        options.name ? options.name : "", options.field_selector ? options.field_selector : "");
}

struct cache *cluster_find_cache(const struct cluster *cluster, const struct resource *resource)
{
    struct cache *whole = map_get(&cluster->caches, cache_id(resource, (struct cache_options){0}));

    return whole ? whole : map_get(&cluster->caches, cache_id(resource, sparse));
}

struct cache *cluster_sparse_cache(struct cluster *cluster, const struct resource *resource,
                                   cache_wants_fn *wants, const void *arg)
{
    struct cache *cache = cluster_cache_with(cluster, resource, sparse);

    if (wants)
        cache_keep_whole(cache, wants, arg);
    return cache;
}

struct cache *cluster_cache_with(struct cluster *cluster, const struct resource *resource,
                                 struct cache_options options)
{
    SCRATCH;
    struct map_entry *slot = map_entry(&cluster->caches, cache_id(resource, options));

    if (!slot->value)
        slot->value = start_cache(cluster, resource, options);
    return slot->value;
}

void cluster_retry(struct cluster *cluster, const struct resource *resource)
{
    MAP_EACH (slot, &cluster->caches)
        if (resource_equal(cache_resource(slot->value), resource))
            cache_retry(slot->value);
}

void cluster_drop_cache(struct cluster *cluster, struct cache *cache)
{
    MAP_EACH (slot, &cluster->caches)
        if (slot->value == cache)
            stop_cache(map_remove(&cluster->caches, slot->key));
}

bool cache_is_stalled(const struct cache *cache)
{
    return cache->state == CACHE_LOADING && reflector_keeps_failing(cache->reflector);
}

bool cache_is_current(const struct cache *cache)
{
    return cache->state == CACHE_SYNCED && reflector_is_watching(cache->reflector);
}

void cache_retry(struct cache *cache)
{
    if (cache->state == CACHE_UNAVAILABLE)
        reflector_retry(cache->reflector);
}

void cluster_compact(struct cluster *cluster)
{
    MAP_EACH (slot, &cluster->caches) {
        struct cache *cache = slot->value;

        reflector_restart_watch(cache->reflector);
        cache_compact(cache);
    }
}
