#include "controllers/lib/selected.h"

#include "kube/selector.h"

#include <string.h>

const char *selected_place(const char *namespace, const char *key, const json_t *value)
{
    return scratch_printf("%s/%s=%s", namespace, key, js_str(value, ""));
}

static void index_labels(const json_t *object, json_t *places)
{
    JS_EACH_KEY (key, value, js_get(object, "metadata.labels"))
        json_array_append(places, js_string(selected_place(obj_namespace(object), key, value)));
}

static json_t *candidates(struct cache *cache, const char *namespace, const json_t *selector)
{
    const struct cache_index *index = cache_index(cache, index_labels);
    const char *best = NULL;

    JS_EACH_KEY (key, value, js_get(selector, "matchLabels")) {
        const char *place = selected_place(namespace, key, value);

        if (!best || cache_index_count(index, place) < cache_index_count(index, best))
            best = place;
    }
    return best ? cache_index_keys(index, best) : cache_keys(cache, namespace);
}

json_t *selected_keys(struct cache *cache, const char *namespace, const json_t *selector)
{
    json_t *keys = json_array();
    struct span last = {0}; /* siblings mostly have the same labels, which saves a parse */
    bool matches = false;

    JS_EACH (key, selector ? candidates(cache, namespace, selector) : NULL) {
        struct span labels = scan_get(cache_peek(cache, js_str(key, "")), "metadata.labels");

        if (!labels.len || labels.len != last.len ||
            memcmp(labels.start, last.start, last.len) != 0) {
            SCRATCH;

            last = labels;
            matches = selector_matches(selector, js_parse(labels.start, labels.len, NULL));
        }
        if (matches)
            json_array_append(keys, key);
    }
    return keys;
}
