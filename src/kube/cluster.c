#include "kube/cluster.h"

#include "kube/cache_feed.h"

static const struct cache_options sparse = {.sparse = true};

struct cluster *cluster_new(const char *name, struct kube_client *client, const char *namespace)
{
    struct cluster *cluster = NEW(struct cluster);

    *cluster = (struct cluster){name, client, namespace, discovery_new(name, client)};
    return cluster;
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    MAP_EACH (slot, &cluster->caches)
        cache_free(map_remove(&cluster->caches, slot->key));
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
        slot->value = cache_new(cluster, resource, options);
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
            cache_free(map_remove(&cluster->caches, slot->key));
}
