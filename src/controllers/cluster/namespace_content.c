#include "controllers/cluster/namespace_content.h"

static void count_finalizers(struct remainder *remainder, struct span object, bool is_added)
{
    JS_EACH (finalizer, scan_tree(object, "metadata.finalizers")) {
        struct map_entry *slot = map_entry(&remainder->finalizers, js_str(finalizer, ""));
        size_t *count = slot->value = slot->value ? slot->value : NEW(size_t);

        *count = is_added ? *count + 1 : *count - 1;
        if (!*count)
            free(map_remove(&remainder->finalizers, js_str(finalizer, "")));
    }
}

void namespace_content_update(struct namespace_content *content,
                              const struct kind_cache *kind_cache, const struct cache_event *event)
{
    SCRATCH;
    struct map_entry *slot = map_entry(&content->kinds, kind_cache->id);
    struct remainder *remainder = slot->value = slot->value ? slot->value : NEW(struct remainder);

    count_finalizers(remainder, event->after, true);
    count_finalizers(remainder, event->before, false);
    if (event->after.len && !scan_get(event->after, "metadata.deletionTimestamp").len)
        map_entry(&remainder->undeleted, event->key);
    else
        map_remove(&remainder->undeleted, event->key);
}

struct namespace_content *namespace_content_new(const struct all_caches *caches,
                                                const char *namespace)
{
    struct namespace_content *content = NEW(struct namespace_content);

    for (const struct kind *kind = catalog_kinds(all_caches_catalog(caches)); kind;
         kind = kind->next) {
        SCRATCH;
        const struct kind_cache *kind_cache = all_caches_get(caches, kind->id);

        JS_EACH (key, kind_cache ? cache_keys(kind_cache->cache, namespace) : NULL)
            namespace_content_update(
                content, kind_cache,
                &(struct cache_event){.key = js_str(key, ""),
                                      .after = cache_peek(kind_cache->cache, js_str(key, ""))});
    }
    return content;
}

static void remainder_free(void *arg)
{
    struct remainder *remainder = arg;

    map_clear(&remainder->undeleted, NULL);
    map_clear(&remainder->finalizers, free);
    free(remainder);
}

void namespace_content_free(void *content)
{
    if (content)
        map_clear(&((struct namespace_content *)content)->kinds, remainder_free);
    free(content);
}
