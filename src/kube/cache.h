/* The objects of one kind on one server, kept as JSON bytes without managedFields.
 * Readers get a tree of their own in scratch memory, with `apiVersion` and `kind` set. Each read
 * parses, so prefer keys and counts where there may be many objects. Lists are sorted by key. */
#pragma once

#include "base/jsonscan.h"
#include "base/map.h"
#include "kube/object.h"

struct cache;
struct cache_index;
struct cluster;

struct cache_options {
    bool metadata_only;
    /* Less still: only the UID, but for an object with owners or a deletion under way, which keeps
     * those, its name, resourceVersion and finalizers. */
    bool skeleton;
    /* Of an object that no `cache_keep_whole` asks for, only the name, UID, resourceVersion,
     * owners, finalizers and deletion time. */
    bool sparse;
    /* Its requests must not delay others (kube/client.h). The first caller decides. */
    bool background;
    const char *without; /* static, space-separated paths to bulky fields that nobody reads */
    /* These are copied. */
    const char *label_selector; /* write through such a cache only objects that match */
    const char *namespace;      /* in place of the cluster's own */
    const char *name;           /* only the object of this name */
    const char *field_selector; /* in place of `name` */
};

enum cache_state {
    CACHE_LOADING, /* absence proves nothing yet */
    CACHE_SYNCED,
    CACHE_UNAVAILABLE, /* the server has no such kind, or we may not read it */
};

struct cluster *cache_cluster(const struct cache *cache);
const struct resource *cache_resource(const struct cache *cache);
enum cache_state cache_state(const struct cache *cache);
bool cache_is_background(const struct cache *cache);

/* Of a sparse cache, before the loop runs again. `wants` is asked whenever an object arrives. */
typedef bool cache_wants_fn(const void *arg, const char *key, struct span object);
void cache_keep_whole(struct cache *cache, cache_wants_fn *wants, const void *arg);
/* Whether its content was left out. If that is wanted, a read by the executor brings it. */
bool cache_is_partial(const struct cache *cache, const char *key);
/* Frees the object's content, if nobody wants it any more. Listeners see that as a change. */
void cache_trim(struct cache *cache, const char *key);

json_t *cache_get(const struct cache *cache, const char *key);
/* Parses only the space-separated `paths`. */
json_t *cache_get_fields(const struct cache *cache, const char *key, const char *paths);
/* The bytes, lent until the loop runs again; `len` is 0 if absent. */
struct span cache_peek(const struct cache *cache, const char *key);
bool cache_has(const struct cache *cache, const char *key);

/* A NULL or empty `namespace` means all. */
json_t *cache_keys(const struct cache *cache, const char *namespace);
json_t *cache_list(const struct cache *cache, const char *namespace);
size_t cache_count(const struct cache *cache, const char *namespace);

/* From now on, an object's last state stays readable for a minute after its deletion. */
void cache_remember_deleted(struct cache *cache);
json_t *cache_get_deleted(const struct cache *cache, const char *key);

/* Appends to the list `values` the strings under which `object` is to be found. */
typedef void cache_index_fn(const json_t *object, json_t *values);
/* Lasts as long as the cache. Callers with the same function share one. */
struct cache_index *cache_index(struct cache *cache, cache_index_fn *function);
/* Likewise for a function that needs an argument. The host's caches outlive the executor, so drop
 * their indexes before `arg` is freed. */
typedef void cache_index_with_fn(const void *arg, const json_t *object, json_t *values);
struct cache_index *cache_index_with(struct cache *cache, cache_index_with_fn *function,
                                     const void *arg);
void cache_drop_indexes(struct cache *cache, const void *arg);
/* Appends the strings under which `object` would be found. */
void cache_index_values(const struct cache_index *index, const json_t *object, json_t *values);
json_t *cache_index_keys(const struct cache_index *index, const char *value);
json_t *cache_index_list(const struct cache_index *index, const char *value);
size_t cache_index_count(const struct cache_index *index, const char *value);

/* A change of one object. The trees are parsed on demand and shared: do not change them. */
struct cache_event {
    const struct cache *cache;
    const char *key;
    struct span before, after; /* `len` is 0 where the object does not exist */
    json_t *before_tree, *after_tree;
};

json_t *cache_event_before(struct cache_event *event);
json_t *cache_event_after(struct cache_event *event);
/* Whichever exists, the later first. */
json_t *cache_event_object(struct cache_event *event);
/* Whether the bytes at `path` differ, without parsing. */
bool cache_event_changed(const struct cache_event *event, const char *path);
/* Likewise at any of the space-separated `paths`. */
bool cache_event_changed_any(const struct cache_event *event, const char *paths);

struct cache_listener {
    void (*on_change)(void *arg, struct cache_event *event); /* or NULL */
    void (*on_state)(void *arg);                             /* or NULL */
    void *arg;
};

/* Objects already present are reported at once, as new. A callback must not unsubscribe. */
void cache_subscribe(struct cache *cache, struct cache_listener listener);
void cache_unsubscribe(struct cache *cache, const void *arg);
