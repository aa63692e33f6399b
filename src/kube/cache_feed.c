#include "kube/cache_feed.h"

#include "base/buf.h"
#include "kube/cache_internal.h"

#include <string.h>

#define TOMBSTONE_LIFETIME MINUTE

/* Stops a late watch event from bringing back an object that a reply has reported gone. */
struct tombstone {
    char *uid;
    struct cache_entry *last_state;
    int64_t deleted_at;
};

static uint64_t version_number(const char *resource_version)
{
    int64_t number;

    return text_to_int(resource_version, &number) && number > 0 ? (uint64_t)number : 0;
}

static uint64_t version_of(struct span object)
{
    return version_number(scan_str(object, "metadata.resourceVersion"));
}

static const char *key_of(struct span object)
{
    struct span metadata = scan_get(object, "metadata");

    return key_join(scan_str(metadata, "namespace"), scan_str(metadata, "name"));
}

static struct span skeleton_of(struct span metadata, bool is_named)
{
    is_named |=
        scan_get(metadata, "ownerReferences").len || scan_get(metadata, "deletionTimestamp").len;

    const char *kept = is_named ? "uid name namespace resourceVersion deletionTimestamp "
                                  "ownerReferences finalizers"
                                : "uid";
    AUTO_BUF struct buf text = {0};

    for (const char *key; (key = text_next(&kept, ' '));) {
        struct span value = scan_get(metadata, key);

        if (value.len)
            buf_printf(&text, "%s\"%s\":%.*s", text.len ? "," : "{", key, (int)value.len,
                       value.start);
    }
    buf_add_str(&text, text.len ? "}" : "{}");
    return (struct span){buf_scratch(&text), text.len};
}

static bool is_unwanted(const struct cache *cache, struct span object)
{
    for (size_t i = 0; i < cache->filter_count; i++)
        if (cache->filters[i].wants(cache->filters[i].arg, key_of(object), object))
            return false;
    return cache->options.sparse;
}

static struct cache_entry *entry_new(const struct cache *cache, struct span object)
{
    uint64_t version = version_of(object);
    bool is_partial = is_unwanted(cache, object);

    for (const char *paths = cache->options.without, *path;
         paths && (path = text_next(&paths, ' '));)
        object = scan_without(object, path);
    if (cache->options.metadata_only || is_partial) {
        struct span metadata = scan_get(object, "metadata");

        if (cache->options.skeleton || is_partial)
            metadata = skeleton_of(metadata, is_partial);
        object.start = scratch_printf("{\"metadata\":%.*s}", (int)metadata.len, metadata.start);
        object.len = strlen(object.start);
    }
    object = scan_without(object, "metadata.managedFields");

    struct cache_entry *entry = xmalloc(sizeof *entry + object.len);
    *entry = (struct cache_entry){
        .version = version, .len = object.len, .listing = cache->listing, .is_partial = is_partial};
    memcpy(entry->bytes, object.start, object.len);
    return entry;
}

static void entry_free(void *entry)
{
    if (entry)
        free(((struct cache_entry *)entry)->places);
    free(entry);
}

/* Puts `entry`, or nothing, in the place of `key`, and returns the one that was there. */
static struct cache_entry *replace(struct cache *cache, const char *key, struct cache_entry *entry)
{
    SCRATCH;
    key = scratch_strdup(key);

    struct cache_entry *old =
        entry ? map_put(&cache->entries, key, entry) : map_remove(&cache->entries, key);
    struct cache_event event = {cache, key, cache_entry_span(old), cache_entry_span(entry)};

    cache_reindex(cache, old, entry, &event);
    for (size_t i = 0; i < cache->listener_count; i++)
        if (cache->listeners[i].on_change)
            cache->listeners[i].on_change(cache->listeners[i].arg, &event);
    return old;
}

static void tombstone_free(void *arg)
{
    struct tombstone *tombstone = arg;

    if (tombstone) {
        entry_free(tombstone->last_state);
        free(tombstone->uid);
    }
    free(tombstone);
}

static void sweep_tombstones(void *arg)
{
    struct cache *cache = arg;

    MAP_EACH (slot, &cache->tombstones)
        if (clock_monotonic() - ((struct tombstone *)slot->value)->deleted_at >= TOMBSTONE_LIFETIME)
            tombstone_free(map_remove(&cache->tombstones, slot->key));
    if (cache->tombstones.count)
        timer_start(&cache->sweep, TOMBSTONE_LIFETIME / 2);
}

static void add_tombstone(struct cache *cache, const char *key, struct span last_state)
{
    struct tombstone *tombstone =
        NEW_WITH(struct tombstone, xstrdup(scan_str(last_state, "metadata.uid")),
                 cache->remember_deleted ? entry_new(cache, last_state) : NULL, clock_monotonic());

    tombstone_free(map_put(&cache->tombstones, key, tombstone));
    if (!timer_pending(&cache->sweep))
        timer_start(&cache->sweep, TOMBSTONE_LIFETIME);
}

static void store_if_newer(struct cache *cache, struct span object)
{
    const char *key = key_of(object);
    const struct cache_entry *known = map_get(&cache->entries, key);
    const struct tombstone *tombstone = map_get(&cache->tombstones, key);
    uint64_t version = version_of(object);

    if (!*key || (known && version && version <= known->version))
        return;
    if (tombstone && text_eq(tombstone->uid, scan_str(object, "metadata.uid")))
        return;
    entry_free(replace(cache, key, entry_new(cache, object)));
}

/* Stores the same version again, with or without its content. */
static void store_again(struct cache *cache, const struct cache_entry *known, struct span object)
{
    struct cache_entry *entry = entry_new(cache, object);

    entry->listing = known->listing;
    entry->listed = known->listed;
    entry_free(replace(cache, key_of(object), entry));
}

void cache_store_reply(struct cache *cache, struct span object)
{
    const struct cache_entry *known = map_get(&cache->entries, key_of(object));
    uint64_t version = version_of(object);

    if (known && known->is_partial && known->version == version && !is_unwanted(cache, object))
        store_again(cache, known, object);
    /* What the watch has passed, it has delivered, along with any later deletion. */
    else if (!version || version > cache->watched_version)
        store_if_newer(cache, object);
}

void cache_keep_whole(struct cache *cache, cache_wants_fn *wants, const void *arg)
{
    cache->filters = xrealloc(cache->filters, (cache->filter_count + 1) * sizeof *cache->filters);
    cache->filters[cache->filter_count++] = (struct cache_filter){wants, arg};
}

void cache_trim(struct cache *cache, const char *key)
{
    const struct cache_entry *known = map_get(&cache->entries, key);

    if (known && !known->is_partial && is_unwanted(cache, cache_entry_span(known)))
        store_again(cache, known, cache_entry_span(known));
}

void cache_store_gone(struct cache *cache, const char *key, const char *uid)
{
    struct span known = cache_peek(cache, key);

    if (known.len && text_eq(scan_str(known, "metadata.uid"), uid)) {
        add_tombstone(cache, key, known);
        entry_free(replace(cache, key, NULL));
    }
}

static void store_deletion(struct cache *cache, struct span object)
{
    const char *key = key_of(object);
    const struct cache_entry *known = map_get(&cache->entries, key);
    uint64_t version = version_of(object);

    if (known && version && version < known->version)
        return;
    if (cache->remember_deleted)
        add_tombstone(cache, key, object);
    if (known)
        entry_free(replace(cache, key, NULL));
}

void cache_watch_event(struct cache *cache, const char *type, struct span object)
{
    uint64_t version = version_of(object);

    if (version && version < cache->watched_version)
        return;
    cache->watched_version = version;
    if (text_eq(type, "DELETED"))
        store_deletion(cache, object);
    else if (!text_eq(type, "BOOKMARK"))
        store_if_newer(cache, object);
}

/* A list overrules all that came before it began, since a restored server's versions go back. */
void cache_list_begin(struct cache *cache)
{
    cache->listing++;
    cache->watched_version = 0;
    MAP_EACH (slot, &cache->tombstones)
        xreplace(&((struct tombstone *)slot->value)->uid, NULL);
}

void cache_list_item(struct cache *cache, struct span object)
{
    const char *key = key_of(object);
    struct cache_entry *known = map_get(&cache->entries, key);

    if (!known || known->listing == cache->listing)
        store_if_newer(cache, object);
    else if (!known->version || known->version != version_of(object))
        entry_free(replace(cache, key, entry_new(cache, object)));
    if ((known = map_get(&cache->entries, key))) {
        known->listing = cache->listing;
        known->listed = true;
    }
}

void cache_list_end(struct cache *cache, const char *resource_version)
{
    cache->watched_version = version_number(resource_version);
    MAP_EACH (slot, &cache->entries) {
        const struct cache_entry *entry = slot->value;

        if (entry->listing != cache->listing ||
            (!entry->listed && entry->version <= cache->watched_version))
            entry_free(replace(cache, slot->key, NULL));
    }
    cache_set_state(cache, CACHE_SYNCED);
}

void cache_set_state(struct cache *cache, enum cache_state state)
{
    if (cache->state == state)
        return;
    cache->state = state;
    for (size_t i = 0; i < cache->listener_count; i++)
        if (cache->listeners[i].on_state)
            cache->listeners[i].on_state(cache->listeners[i].arg);
}

void cache_subscribe(struct cache *cache, struct cache_listener listener)
{
    cache->listeners = xrealloc(cache->listeners, (cache->listener_count + 1) * sizeof listener);
    cache->listeners[cache->listener_count++] = listener;
    if (!listener.on_change)
        return;
    MAP_EACH (slot, &cache->entries) {
        SCRATCH;
        struct cache_event event = {cache, slot->key, .after = cache_entry_span(slot->value)};

        listener.on_change(listener.arg, &event);
    }
}

void cache_unsubscribe(struct cache *cache, const void *arg)
{
    size_t kept = 0;

    for (size_t i = 0; i < cache->listener_count; i++)
        if (cache->listeners[i].arg != arg)
            cache->listeners[kept++] = cache->listeners[i];
    cache->listener_count = kept;
}

void cache_remember_deleted(struct cache *cache)
{
    cache->remember_deleted = true;
}

json_t *cache_get_deleted(const struct cache *cache, const char *key)
{
    const struct tombstone *tombstone = map_get(&cache->tombstones, key);

    return tombstone ? cache_parse(cache, cache_entry_span(tombstone->last_state)) : NULL;
}

struct cache *cache_new(struct cluster *cluster, const struct resource *resource,
                        struct cache_options options)
{
    struct cache *cache = NEW(struct cache);

    cache->cluster = cluster;
    cache->resource = (struct resource){xstrdup(resource->api_version), xstrdup(resource->kind),
                                        xstrdup(resource->plural), resource->namespaced};
    options.metadata_only |= options.skeleton;
    options.namespace = xstrdup(options.namespace);
    options.label_selector = xstrdup(options.label_selector);
    options.name = xstrdup(options.name);
    options.field_selector = xstrdup(options.field_selector);
    cache->options = options;
    cache->sweep = (struct timer){sweep_tombstones, cache};
    return cache;
}

static void *entry_copy(void *to, const struct cache_entry *entry)
{
    struct cache_entry *copy = memcpy(to, entry, sizeof *entry + entry->len);

    copy->places = NULL;
    copy->place_count = 0;
    return copy;
}

void cache_compact(struct cache *cache)
{
    SCRATCH;
    struct map kept = {0};

    cache_empty_indexes(cache);
    MAP_EACH (slot, &cache->entries) {
        const struct cache_entry *entry = slot->value;

        map_entry_in(&kept, slot->key, scratch_arena())->value =
            entry_copy(scratch_alloc(sizeof *entry + entry->len), entry);
    }
    map_clear(&cache->entries, entry_free);
    MAP_EACH (slot, &kept) {
        const struct cache_entry *old = slot->value;
        struct cache_entry *entry = entry_copy(xmalloc(sizeof *old + old->len), old);

        map_put(&cache->entries, slot->key, entry);
        cache_reindex(cache, NULL, entry, &(struct cache_event){cache, slot->key});
    }
    map_forget(&kept);
}

void cache_free(struct cache *cache)
{
    timer_stop(&cache->sweep);
    cache_free_indexes(cache);
    map_clear(&cache->entries, entry_free);
    map_clear(&cache->tombstones, tombstone_free);
    free(cache->listeners);
    free(cache->filters);
    free((char *)cache->options.namespace);
    free((char *)cache->options.label_selector);
    free((char *)cache->options.name);
    free((char *)cache->options.field_selector);
    free((char *)cache->resource.api_version);
    free((char *)cache->resource.kind);
    free((char *)cache->resource.plural);
    free(cache);
}
