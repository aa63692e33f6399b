#include "base/log.h"
#include "kube/cache_internal.h"

#include <string.h>

struct cache_index {
    struct cache_index *next;
    const struct cache *cache;
    cache_index_fn *function;
    cache_index_with_fn *function_with; /* in its place */
    const void *arg;
    struct map sets; /* value -> set of keys */
    bool is_filled;  /* false from `cache_empty_indexes` until its next use */
};

struct index_place {
    struct map *sets;
    struct map_entry *set;
};

struct cluster *cache_cluster(const struct cache *cache)
{
    return cache->cluster;
}

const struct resource *cache_resource(const struct cache *cache)
{
    return &cache->resource;
}

enum cache_state cache_state(const struct cache *cache)
{
    return cache->state;
}

bool cache_is_background(const struct cache *cache)
{
    return cache->options.background;
}

bool cache_is_partial(const struct cache *cache, const char *key)
{
    const struct cache_entry *entry = map_get(&cache->entries, key);

    return entry && entry->is_partial;
}

struct span cache_entry_span(const struct cache_entry *entry)
{
    return entry ? (struct span){entry->bytes, entry->len} : (struct span){0};
}

json_t *cache_parse(const struct cache *cache, struct span bytes)
{
    struct err err;
    json_t *object = bytes.len ? js_parse(bytes.start, bytes.len, &err) : NULL;

    /* An object that cannot be parsed still exists, and must not read as absent. */
    if (bytes.len && !object) {
        struct span metadata = scan_get(bytes, "metadata");

        log_warn("%s %s: only its metadata can be read: %s", cache->resource.kind,
                 scan_str(metadata, "name"), err.text);
        object = json_object();
        js_set(object, "metadata", js_parse(metadata.start, metadata.len, NULL));
    }
    if (object) {
        js_set_str(object, "apiVersion", cache->resource.api_version);
        js_set_str(object, "kind", cache->resource.kind);
    }
    return object;
}

struct span cache_peek(const struct cache *cache, const char *key)
{
    return cache_entry_span(map_get(&cache->entries, key));
}

json_t *cache_get(const struct cache *cache, const char *key)
{
    return cache_parse(cache, cache_peek(cache, key));
}

json_t *cache_get_fields(const struct cache *cache, const char *key, const char *paths)
{
    struct span bytes = cache_peek(cache, key);
    json_t *object = bytes.len ? obj_new(&cache->resource, NULL, NULL) : NULL;

    for (const char *path; object && (path = text_next(&paths, ' '));) {
        struct span field = scan_get(bytes, path);

        if (field.len)
            js_set(object, path, js_parse(field.start, field.len, NULL));
    }
    return object;
}

bool cache_has(const struct cache *cache, const char *key)
{
    return map_get(&cache->entries, key) != NULL;
}

static json_t *keys_of(const struct map *set)
{
    json_t *keys = json_array();

    if (set)
        MAP_EACH (slot, set)
            json_array_append(keys, js_string(slot->key));
    js_sort_by(keys, "");
    return keys;
}

static json_t *objects_of(const struct cache *cache, const json_t *keys)
{
    json_t *objects = json_array();

    JS_EACH (key, keys)
        json_array_append(objects, cache_get(cache, js_str(key, "")));
    return objects;
}

static const struct map *namespace_set(const struct cache *cache, const char *namespace)
{
    return namespace && *namespace ? map_get(&cache->namespaces, namespace) : &cache->entries;
}

json_t *cache_keys(const struct cache *cache, const char *namespace)
{
    return keys_of(namespace_set(cache, namespace));
}

json_t *cache_list(const struct cache *cache, const char *namespace)
{
    return objects_of(cache, cache_keys(cache, namespace));
}

size_t cache_count(const struct cache *cache, const char *namespace)
{
    const struct map *set = namespace_set(cache, namespace);

    return set ? set->count : 0;
}

static void add_place(struct map *sets, const char *value, const char *key,
                      struct cache_entry *entry)
{
    struct map_entry *set = map_entry(sets, value);

    if (!set->value)
        set->value = NEW(struct map);
    if (map_put(set->value, key, entry))
        return;
    entry->places = xrealloc(entry->places, (entry->place_count + 1) * sizeof *entry->places);
    entry->places[entry->place_count++] = (struct index_place){sets, set};
}

static void remove_place(struct index_place place, const char *key)
{
    struct map *keys = place.set->value;

    map_remove(keys, key);
    if (!keys->count)
        free(map_remove(place.sets, place.set->key));
}

static void remove_places(const struct cache_entry *entry, const char *key)
{
    for (uint32_t i = 0; i < entry->place_count; i++)
        remove_place(entry->places[i], key);
}

void cache_index_values(const struct cache_index *index, const json_t *object, json_t *values)
{
    index->function ? index->function(object, values)
                    : index->function_with(index->arg, object, values);
}

static void add_to_index(struct cache_index *index, const char *key, struct cache_entry *entry,
                         const json_t *object)
{
    json_t *values = json_array();

    cache_index_values(index, object, values);
    JS_EACH (value, values)
        add_place(&index->sets, js_str(value, ""), key, entry);
}

void cache_reindex(struct cache *cache, struct cache_entry *old, struct cache_entry *entry,
                   struct cache_event *event)
{
    if (old)
        remove_places(old, event->key);
    if (!entry)
        return;
    if (cache->resource.namespaced)
        add_place(&cache->namespaces, key_namespace(event->key), event->key, entry);
    for (struct cache_index *index = cache->indexes; index; index = index->next)
        if (index->is_filled)
            add_to_index(index, event->key, entry, cache_event_after(event));
}

static void fill_index(struct cache_index *index)
{
    if (index->is_filled)
        return;
    index->is_filled = true;
    MAP_EACH (slot, &index->cache->entries) {
        SCRATCH;

        add_to_index(index, slot->key, slot->value, cache_get(index->cache, slot->key));
    }
}

static const struct map *index_set(const struct cache_index *index, const char *value)
{
    fill_index((struct cache_index *)index);
    return map_get(&index->sets, value);
}

json_t *cache_index_keys(const struct cache_index *index, const char *value)
{
    return keys_of(index_set(index, value));
}

json_t *cache_index_list(const struct cache_index *index, const char *value)
{
    return objects_of(index->cache, cache_index_keys(index, value));
}

size_t cache_index_count(const struct cache_index *index, const char *value)
{
    const struct map *set = index_set(index, value);

    return set ? set->count : 0;
}

static struct cache_index *find_or_add_index(struct cache *cache, struct cache_index like)
{
    struct cache_index *index = cache->indexes;

    while (index && (index->function != like.function ||
                     index->function_with != like.function_with || index->arg != like.arg))
        index = index->next;
    if (!index) {
        index = NEW(struct cache_index);
        *index = like;
        index->next = cache->indexes;
        index->cache = cache;
        cache->indexes = index;
        fill_index(index);
    }
    return index;
}

struct cache_index *cache_index(struct cache *cache, cache_index_fn *function)
{
    return find_or_add_index(cache, (struct cache_index){.function = function});
}

struct cache_index *cache_index_with(struct cache *cache, cache_index_with_fn *function,
                                     const void *arg)
{
    return find_or_add_index(cache, (struct cache_index){.function_with = function, .arg = arg});
}

static void empty_index(struct cache *cache, struct cache_index *index)
{
    MAP_EACH (slot, &cache->entries) {
        struct cache_entry *entry = slot->value;
        uint32_t kept = 0;

        for (uint32_t i = 0; i < entry->place_count; i++) {
            if (entry->places[i].sets == &index->sets)
                remove_place(entry->places[i], slot->key);
            else
                entry->places[kept++] = entry->places[i];
        }
        entry->place_count = kept;
    }
}

void cache_drop_indexes(struct cache *cache, const void *arg)
{
    for (struct cache_index **link = &cache->indexes, *index; (index = *link);) {
        if (index->function_with && index->arg == arg) {
            empty_index(cache, index);
            *link = index->next;
            free(index);
        } else {
            link = &index->next;
        }
    }
}

void cache_empty_indexes(struct cache *cache)
{
    MAP_EACH (slot, &cache->entries)
        remove_places(slot->value, slot->key);
    for (struct cache_index *index = cache->indexes; index; index = index->next)
        index->is_filled = false;
}

void cache_free_indexes(struct cache *cache)
{
    cache_empty_indexes(cache);
    for (struct cache_index *index = cache->indexes, *next; index; index = next) {
        next = index->next;
        free(index);
    }
}

json_t *cache_event_before(struct cache_event *event)
{
    if (!event->before_tree)
        event->before_tree = cache_parse(event->cache, event->before);
    return event->before_tree;
}

json_t *cache_event_after(struct cache_event *event)
{
    if (!event->after_tree)
        event->after_tree = cache_parse(event->cache, event->after);
    return event->after_tree;
}

json_t *cache_event_object(struct cache_event *event)
{
    return event->after.len ? cache_event_after(event) : cache_event_before(event);
}

bool cache_event_changed(const struct cache_event *event, const char *path)
{
    struct span before = scan_get(event->before, path), after = scan_get(event->after, path);

    return before.len != after.len ||
           (before.len && memcmp(before.start, after.start, before.len) != 0);
}

bool cache_event_changed_any(const struct cache_event *event, const char *paths)
{
    for (const char *path; (path = text_next(&paths, ' '));)
        if (cache_event_changed(event, path))
            return true;
    return false;
}
