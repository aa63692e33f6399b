#include "controllers/lib/selected.h"

#include "kube/selector.h"

#include <string.h>

static const char *place_of(const char *namespace, const char *key, const json_t *value)
{
    return scratch_printf("%s/%s=%s", namespace, key, js_str(value, ""));
}

void selected_add_places(json_t *places, const char *namespace, const json_t *labels)
{
    JS_EACH_KEY (key, value, labels)
        js_add_str(places, place_of(namespace, key, value));
}

const char *selected_selector_place(const char *namespace, const json_t *selector)
{
    JS_EACH_KEY (key, value, js_get(selector, "matchLabels"))
        return place_of(namespace, key, value);
    return namespace;
}

const char *selected_rarest_place(const struct cache_index *index, const char *namespace,
                                  const json_t *selector)
{
    const char *best = NULL;

    JS_EACH_KEY (key, value, js_get(selector, "matchLabels")) {
        const char *place = place_of(namespace, key, value);

        if (!best || cache_index_count(index, place) < cache_index_count(index, best))
            best = place;
    }
    return best;
}

bool selected_matches(struct label_matcher *matcher, struct span object)
{
    struct span labels = scan_get(object, "metadata.labels");

    if (!labels.len || labels.len != matcher->last.len ||
        memcmp(labels.start, matcher->last.start, labels.len) != 0) {
        SCRATCH;

        matcher->last = labels;
        matcher->matches = selector_matches(matcher->selector, scan_tree(labels, ""));
    }
    return matcher->matches;
}

json_t *selected_indexed(const struct cache_index *index, const char *namespace,
                         const json_t *labels)
{
    json_t *keys = cache_index_keys(index, namespace);

    JS_EACH_KEY (key, value, labels)
        json_array_extend(keys, cache_index_keys(index, place_of(namespace, key, value)));
    return keys;
}

static void index_labels(const json_t *object, json_t *places)
{
    selected_add_places(places, obj_namespace(object), js_get(object, "metadata.labels"));
}

json_t *selected_keys(struct cache *cache, const char *namespace, const json_t *selector)
{
    struct label_matcher matcher = {selector};
    json_t *keys = json_array();

    if (!selector)
        return keys;

    const struct cache_index *index = cache_index(cache, index_labels);
    const char *best = selected_rarest_place(index, namespace, selector);
    JS_EACH (key, best ? cache_index_keys(index, best) : cache_keys(cache, namespace))
        if (selected_matches(&matcher, cache_peek(cache, js_str(key, ""))))
            json_array_append(keys, key);
    return keys;
}
