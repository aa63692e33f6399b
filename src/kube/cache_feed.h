/* How caches are filled: by their reflector, and with the replies to reads and writes. The two
 * race, so a cache never steps back to an older state of an object. */
#pragma once

#include "kube/cache.h"

struct cache *cache_new(struct cluster *cluster, const struct resource *resource,
                        struct cache_options options);
void cache_free(struct cache *cache);

void cache_list_begin(struct cache *cache);
void cache_list_item(struct cache *cache, struct span object);
/* Removes what the list lacked, and makes the cache synced. */
void cache_list_end(struct cache *cache, const char *resource_version);
/* `type` is ADDED, MODIFIED, DELETED or BOOKMARK. */
void cache_watch_event(struct cache *cache, const char *type, struct span object);
void cache_set_state(struct cache *cache, enum cache_state state);

void cache_store_reply(struct cache *cache, struct span object);
/* The server has said that the object with this UID is gone. */
void cache_store_gone(struct cache *cache, const char *key, const char *uid);
