#include "reconcile/diff.h"

#include "kube/quantity.h"

#include <string.h>

#define QUANTITY_MAPS                                                                              \
    "limits requests hard used capacity allocatable allocatedResources overhead target "           \
    "lowerBound upperBound uncappedTarget"
#define USER_MAPS                                                                                  \
    "labels annotations data binaryData matchLabels nodeSelector disruptedPods " QUANTITY_MAPS
#define QUANTITY_FIELDS "sizeLimit divisor averageValue"
/* Go serialises these even when they are empty. */
#define PLAIN_STRUCTS "metadata status resources lastState loadBalancer"
/* In a CustomResourceDefinition, a member of these counts by being there, whatever its name. */
#define SWITCH_MAPS "subresources properties"

struct position {
    const struct position *parent;
    const char *key;
    bool is_item;
};

struct walk {
    diff_visitor *visit;
    void *arg;
    bool nested;
};

static const char *render(const struct position *at, bool with_items)
{
    if (!at)
        return "";

    const char *parent = render(at->parent, with_items);
    if (at->is_item)
        return scratch_printf("%s[%s]", parent, with_items ? at->key : "");
    return scratch_printf("%s%s%s", parent, *parent ? "." : "", at->key);
}

const char *difference_path(const struct difference *difference)
{
    return render(difference->at, true);
}

const char *difference_field(const struct difference *difference)
{
    return render(difference->at, false);
}

static bool named(const struct position *at, const char *names)
{
    return at && !at->is_item && text_among(at->key, names);
}

bool difference_in_map(const struct difference *difference)
{
    return difference->at && named(difference->at->parent, USER_MAPS);
}

/* There `resources: {}` says that the node can resize, and the API server asks for it. */
static bool in_container_status(const struct position *at)
{
    return at->parent && named(at->parent->parent, "containerStatuses initContainerStatuses") &&
           named(at, "resources");
}

static bool is_empty(const json_t *value, const struct position *at)
{
    if (!json_is_object(value))
        return !value || json_is_null(value) || (json_is_array(value) && !json_array_size(value));
    if (!named(at, USER_MAPS " " PLAIN_STRUCTS) || named(at->parent, SWITCH_MAPS) ||
        in_container_status(at))
        return false;
    JS_EACH_KEY (key, member, value)
        if (!is_empty(member, &(struct position){at, key}))
            return false;
    return true;
}

static bool scalars_agree(const json_t *have, const json_t *want, const struct position *at)
{
    if (json_is_number(have) && json_is_number(want))
        return json_typeof(have) != json_typeof(want) &&
               json_number_value(have) == json_number_value(want);
    return json_is_string(have) && json_is_string(want) && at &&
           (named(at, QUANTITY_FIELDS) || named(at->parent, QUANTITY_MAPS)) &&
           quantity_equal(json_string_value(have), json_string_value(want));
}

static bool ignores(struct walk walk, const json_t *have, const json_t *want,
                    const struct position *at)
{
    return walk.visit && walk.visit(walk.arg, &(struct difference){at, have, want, walk.nested});
}

static const json_t *settle(struct walk walk, const json_t *have, const json_t *want,
                            const struct position *at);

static const json_t *settle_object(struct walk walk, const json_t *have, const json_t *want,
                                   const struct position *at)
{
    json_t *settled = json_object();
    bool changed = false;

    JS_EACH_KEY (key, wanted, want) {
        const json_t *had = json_object_get(have, key);
        const json_t *value = settle(walk, had, wanted, &(struct position){at, key});

        changed |= value != had;
        json_object_set(settled, key, (json_t *)value);
    }
    JS_EACH_KEY (key, had, have) {
        if (json_object_get(want, key))
            continue;
        if (settle(walk, had, NULL, &(struct position){at, key}) == had)
            json_object_set(settled, key, had);
        else
            changed = true;
    }
    return changed ? settled : have;
}

/* The items by their `key` field, or NULL unless each has one of its own. */
static json_t *items_by(const json_t *list, const char *key)
{
    json_t *items = json_object();

    JS_EACH (item, list) {
        const char *id = js_str(item, key);

        if (!*id || json_object_get(items, id))
            return NULL;
        json_object_set(items, id, item);
    }
    return items;
}

/* Whether the items that both have stand in the same order. Objects keep theirs. */
static bool same_order(json_t *have, json_t *want)
{
    void *other = json_object_iter(want);

    JS_EACH_KEY (id, item, have) {
        if (!json_object_get(want, id))
            continue;
        while (!json_object_get(have, json_object_iter_key(other)))
            other = json_object_iter_next(want, other);
        if (!text_eq(id, json_object_iter_key(other)))
            return false;
        other = json_object_iter_next(want, other);
    }
    return true;
}

/* NULL if nothing changes. */
static json_t *settle_named_items(struct walk walk, const json_t *have, const json_t *want,
                                  const struct position *at)
{
    json_t *settled = json_array();
    bool changed = false;

    JS_EACH_KEY (id, wanted, want) {
        const json_t *had = json_object_get(have, id);
        const json_t *value = settle(walk, had, wanted, &(struct position){at, id, true});

        changed |= value != had;
        json_array_append(settled, (json_t *)value);
    }
    JS_EACH_KEY (id, had, have) {
        if (json_object_get(want, id))
            continue;
        if (ignores(walk, had, NULL, &(struct position){at, id, true}))
            json_array_append(settled, had);
        else
            changed = true;
    }
    return changed ? settled : NULL;
}

static const json_t *settle_list(struct walk walk, const json_t *have, const json_t *want,
                                 const struct position *at)
{
    bool is_conditions = named(at, "conditions");
    json_t *had_items = items_by(have, is_conditions ? "type" : "name");
    json_t *wanted_items = items_by(want, is_conditions ? "type" : "name");

    if (had_items && wanted_items && (is_conditions || same_order(had_items, wanted_items))) {
        const json_t *settled = settle_named_items(walk, had_items, wanted_items, at);

        return settled ? settled : have;
    }
    if (json_array_size(have) != json_array_size(want) || (had_items && wanted_items))
        return !walk.nested && ignores(walk, have, want, at) ? have : want;

    json_t *settled = json_array();
    bool changed = false;
    JS_EACH (wanted, want) {
        const json_t *had = json_array_get(have, wanted_index);
        const json_t *value = settle(
            walk, had, wanted, &(struct position){at, scratch_printf("%zu", wanted_index), true});

        changed |= value != had;
        json_array_append(settled, value ? (json_t *)value : json_null());
    }
    return changed ? settled : have;
}

/* A whole new value may still hold fields that the visitor wants left out. */
static const json_t *settle_addition(struct walk walk, const json_t *want,
                                     const struct position *at)
{
    walk.nested = true;
    if (!walk.visit || (!json_is_object(want) && !json_is_array(want)))
        return want;
    if (json_is_array(want))
        return settle_list(walk, json_array(), want, at);
    return settle_object(walk, json_object(), want, at);
}

static const json_t *settle(struct walk walk, const json_t *have, const json_t *want,
                            const struct position *at)
{
    const json_t *had = js_get(have, "");

    want = js_get(want, "");
    if (json_equal(had, want) || scalars_agree(had, want, at) ||
        (is_empty(had, at) && is_empty(want, at)))
        return have;
    if (json_is_object(had) && json_is_object(want))
        return settle_object(walk, have, want, at);
    if (json_is_array(had) && json_is_array(want))
        return settle_list(walk, have, want, at);
    if (ignores(walk, had, want, at))
        return have;
    return had ? want : settle_addition(walk, want, at);
}

const json_t *diff_settle(const json_t *have, const json_t *want, const char *path,
                          diff_visitor *visit, void *arg)
{
    const struct position *at = NULL;

    for (const char *key; (key = text_next(&path, '.'));)
        at = SCRATCH_NEW(struct position, at, key);
    return settle((struct walk){visit, arg}, have, want, at);
}

bool diff_equal(const json_t *a, const json_t *b)
{
    return diff_settle(a, b, "", NULL, NULL) == a;
}

json_t *diff_merge_patch(const json_t *have, const json_t *settled)
{
    if (!json_is_object(have) || !json_is_object(settled))
        return settled ? (json_t *)settled : json_null();

    json_t *patch = json_object();
    JS_EACH_KEY (key, value, settled)
        if (value != json_object_get(have, key))
            json_object_set(patch, key, diff_merge_patch(json_object_get(have, key), value));
    JS_EACH_KEY (key, value, have)
        if (!json_object_get(settled, key))
            json_object_set(patch, key, json_null());
    return patch;
}
