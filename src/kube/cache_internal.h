/* Shared by cache_feed.c, which stores objects, cache_read.c, which finds them, and cluster.c,
 * which gives each cache its reflector. */
#pragma once

#include "kube/cache.h"
#include "net/loop.h"

struct cache_entry {
    uint64_t version;           /* 0 if the server's is not a number */
    struct index_place *places; /* where it stands in the indexes */
    uint32_t place_count;
    uint32_t len;
    uint32_t listing; /* the cache's `listing` when it was stored */
    bool listed, is_partial;
    char bytes[];
};

struct cache_filter {
    cache_wants_fn *wants;
    const void *arg;
};

struct cache {
    struct cluster *cluster;
    struct resource resource;
    struct cache_options options;
    struct reflector *reflector;
    enum cache_state state;
    uint64_t watched_version;
    uint32_t listing; /* counts lists begun */

    struct map entries;
    struct map namespaces; /* name -> set of keys */
    struct cache_index *indexes;

    bool remember_deleted;
    struct map tombstones;
    struct timer sweep;

    struct cache_listener *listeners;
    size_t listener_count;
    struct cache_filter *filters;
    size_t filter_count;
};

/* Empty for NULL. */
struct span cache_entry_span(const struct cache_entry *entry);
json_t *cache_parse(const struct cache *cache, struct span bytes);
/* Either entry may be NULL. */
void cache_reindex(struct cache *cache, struct cache_entry *old, struct cache_entry *entry,
                   struct cache_event *event);
/* Each entry's `places` are then stale: the caller frees the entries. */
void cache_empty_indexes(struct cache *cache);
void cache_free_indexes(struct cache *cache);
/* Frees the entries and allocates them again. Nobody is told, since none changes. */
void cache_compact(struct cache *cache);
