#include "sync/to_host/kind.h"

#include "sync/copy.h"

static void index_by_uid(const json_t *copy, json_t *values)
{
    if (obj_annotation(copy, ANNOTATION_UID))
        json_array_append(values, js_string(obj_annotation(copy, ANNOTATION_UID)));
}

struct cache_index *to_host_copies_by_uid(struct cache *host)
{
    return cache_index(host, index_by_uid);
}

json_t *to_host_find_copy(const struct syncer *syncer, struct cache *host, const char *key,
                          const char *uid)
{
    JS_EACH (copy, cache_index_list(to_host_copies_by_uid(host), uid))
        if (text_eq(copy_origin(syncer, copy), key))
            return copy;
    return NULL;
}

json_t *to_host_copy_of(const struct to_host *to_host, const json_t *original)
{
    return to_host_find_copy(to_host->syncer, to_host->pair.host, obj_key(original),
                             obj_uid(original));
}

json_t *to_host_original_of(const struct to_host *to_host, const json_t *copy)
{
    const char *key = copy_origin(to_host->syncer, copy);
    json_t *original = key ? cache_get(to_host->pair.tenant, key) : NULL;

    return copy_is_of(copy, original) ? original : NULL;
}
