#include "inspect/changes.h"

#include "base/digest.h"
#include "inspect/noise.h"
#include "kube/selector.h"

#include <inttypes.h>
#include <string.h>

#define BOOKKEEPING "resourceVersion generation managedFields"
#define ITEM_KEYS "name type key"

enum {
    /* JSON in a string in JSON, and so on. Each level may nest as deeply as a whole object. */
    MAX_EMBEDDINGS = 3
};

struct walk {
    int64_t now;
    const char *version; /* the object's, before the write */
    bool is_secret;
    struct change **tail;
    int embeddings;
};

static void compare(struct walk *walk, const json_t *before, const json_t *after,
                    const struct place *at);

static const struct place *enter(const struct place *parent, const char *key, const json_t *item)
{
    return SCRATCH_NEW(struct place, parent, key, item);
}

static void note(struct walk *walk, enum change_kind kind, const json_t *before,
                 const json_t *after, const struct place *at)
{
    *walk->tail = SCRATCH_NEW(struct change, NULL, kind, at, before, after);
    walk->tail = &(*walk->tail)->next;
}

const char *changes_path(const struct place *at)
{
    const char *parent = at->parent ? changes_path(at->parent) : "";

    return scratch_printf(at->item ? "%s[%s]" : *parent ? "%s.%s" : "%s%s", parent, at->key);
}

static const char *text_of(const json_t *value)
{
    const char *text = json_string_value(value);

    return text && strlen(text) == json_string_length(value) ? text : js_dump(value);
}

static bool is_scalar(const json_t *value)
{
    return value && !json_is_object(value) && !json_is_array(value);
}

static uint64_t scramble(uint64_t number)
{
    number *= UINT64_C(0x9e3779b97f4a7c15);
    return (number ^ number >> 29) * UINT64_C(0x9e3779b97f4a7c15);
}

uint64_t changes_essence(const json_t *value, int64_t now)
{
    uint64_t sum = json_is_array(value);

    if (!value)
        return 0;
    if (is_scalar(value))
        return digest_number(noise_without_times(text_of(value), now), NULL);
    JS_EACH (item, value)
        sum += changes_essence(item, now);
    JS_EACH_KEY (key, member, value)
        if (!noise_names_version(key) && !text_eq(key, "observedGeneration"))
            sum += scramble(digest_number(key, NULL) ^ changes_essence(member, now));
    return scramble(sum + 1);
}

/* Of JSON kept in a string, as in an annotation. */
static bool classify_embedded(const struct walk *outer, const char *before, const char *after,
                              enum change_kind *kind)
{
    bool may_be_json = outer->embeddings < MAX_EMBEDDINGS && strchr("{[", *before);
    const json_t *old = may_be_json ? js_parse_text(before) : NULL;
    const json_t *new = old ? js_parse_text(after) : NULL;
    struct change *changes = NULL;

    if (!new)
        return false;
    compare(&(struct walk){outer->now, outer->version, false, &changes, outer->embeddings + 1}, old,
            new, enter(NULL, "embedded", NULL));
    for (*kind = CHANGE_ORDER; changes && *kind != CHANGE_VALUE; changes = changes->next)
        if (changes->kind == CHANGE_VALUE || *kind != CHANGE_VERSION)
            *kind = changes->kind;
    return true;
}

static enum change_kind classify(const struct walk *walk, const char *before, const char *after,
                                 const struct place *at)
{
    enum change_kind kind;

    if (!at->item && noise_names_version(at->key))
        return CHANGE_VERSION;
    if (classify_embedded(walk, before, after, &kind))
        return kind;
    before = noise_without_times(before, walk->now);
    after = noise_without_times(after, walk->now);
    if (text_eq(before, after))
        return CHANGE_TIME;
    if (noise_gains_version(before, after, walk->version) ||
        text_eq(noise_without_versions(before), noise_without_versions(after)))
        return CHANGE_VERSION;
    return noise_same_words(before, after) ? CHANGE_ORDER : CHANGE_VALUE;
}

static const char *readable(const struct walk *walk, const json_t *value, const struct place *at)
{
    bool is_encoded = walk->is_secret && at->parent && text_eq(at->parent->key, "data");
    size_t len = 0;
    const char *plain = is_encoded ? text_unbase64(text_of(value), &len) : NULL;

    return plain && strlen(plain) == len ? plain : text_of(value);
}

static void compare_members(struct walk *walk, const json_t *before, const json_t *after,
                            const struct place *at)
{
    bool is_metadata = at && !at->parent && text_eq(at->key, "metadata");

    JS_EACH_KEY (key, value, after) {
        const json_t *old = json_object_get(before, key);

        if (!(is_metadata && text_among(key, BOOKKEEPING)) &&
            !(old && text_eq(key, "observedGeneration")))
            compare(walk, old, value, enter(at, key, NULL));
    }
    JS_EACH_KEY (key, value, before)
        if (!json_object_get(after, key) && !(is_metadata && text_among(key, BOOKKEEPING)))
            compare(walk, value, NULL, enter(at, key, NULL));
}

/* The items by their `field`, or NULL unless each has one of its own. */
static json_t *items_by_field(const json_t *list, const char *field)
{
    json_t *items = json_object();

    JS_EACH (item, list) {
        if (!*js_str(item, field) || json_object_get(items, js_str(item, field)))
            return NULL;
        json_object_set(items, js_str(item, field), item);
    }
    return items;
}

/* Equal items are told apart by their turn. */
static json_t *items_by_essence(const json_t *list, int64_t now)
{
    json_t *items = json_object(), *turns = json_object();

    JS_EACH (item, list) {
        const char *essence = scratch_printf("%" PRIx64, changes_essence(item, now));
        int64_t turn = js_int(turns, essence);

        js_set_int(turns, essence, turn + 1);
        json_object_set(items, scratch_printf("%s-%" PRId64, essence, turn), item);
    }
    return items;
}

static bool same_keys(const json_t *a, const json_t *b)
{
    JS_EACH_KEY (id, item, a)
        if (!json_object_get(b, id))
            return false;
    return json_object_size(a) == json_object_size(b);
}

/* jansson keeps an object's keys in the order in which they were set. */
static bool same_order(json_t *a, json_t *b)
{
    void *other = json_object_iter(b);

    JS_EACH_KEY (id, item, a) {
        if (!text_eq(id, json_object_iter_key(other)))
            return false;
        other = json_object_iter_next(b, other);
    }
    return true;
}

static void compare_items(struct walk *walk, json_t *before, json_t *after, const struct place *at,
                          bool named)
{
    if (same_keys(before, after) && !same_order(before, after))
        note(walk, CHANGE_ORDER, before, after, at);
    JS_EACH_KEY (id, item, after) {
        const struct place *place = enter(at, named ? id : "", item);

        if (json_object_get(before, id))
            compare(walk, json_object_get(before, id), item, place);
        else
            note(walk, CHANGE_VALUE, NULL, item, place);
    }
    JS_EACH_KEY (id, item, before)
        if (!json_object_get(after, id))
            note(walk, CHANGE_VALUE, item, NULL, enter(at, named ? id : "", item));
}

static void compare_lists(struct walk *walk, const json_t *before, const json_t *after,
                          const struct place *at)
{
    const char *fields = ITEM_KEYS;
    json_t *old, *new;

    for (const char *field; (field = text_next(&fields, ' '));) {
        if ((old = items_by_field(before, field)) && (new = items_by_field(after, field))) {
            compare_items(walk, old, new, at, true);
            return;
        }
    }
    old = items_by_essence(before, walk->now);
    new = items_by_essence(after, walk->now);
    if (same_keys(old, new) || json_array_size(before) != json_array_size(after))
        compare_items(walk, old, new, at, false);
    else
        JS_EACH (item, after)
            compare(walk, json_array_get(before, item_index), item,
                    enter(at, scratch_printf("%zu", item_index), item));
}

static void compare(struct walk *walk, const json_t *before, const json_t *after,
                    const struct place *at)
{
    before = js_get(before, "");
    after = js_get(after, "");
    if (before == after || json_equal(before, after))
        return;

    const json_t *either = before ? before : after;
    bool alike = !before || !after || json_typeof(before) == json_typeof(after);
    if (alike && json_is_object(either))
        compare_members(walk, before, after, at);
    else if (alike && json_is_array(either))
        compare_lists(walk, before, after, at);
    else if (is_scalar(before) && is_scalar(after))
        note(walk, classify(walk, readable(walk, before, at), readable(walk, after, at), at),
             before, after, at);
    else
        note(walk, CHANGE_VALUE, before, after, at);
}

struct change *changes_between(const json_t *before, const json_t *after, int64_t now)
{
    struct change *changes = NULL;

    compare_members(&(struct walk){now, js_str(before, "metadata.resourceVersion"),
                                   js_is(after, "kind", "Secret"), &changes},
                    before, after, NULL);
    return changes;
}

/* In managedFields an item is "k:" and its key fields, or "v:" and its value. */
static bool names_item(const char *key, const json_t *item)
{
    const json_t *named = strlen(key) > 2 ? js_parse_text(key + 2) : NULL;

    if (!text_starts(key, "k:"))
        return text_starts(key, "v:") && json_equal(named, item);
    return selector_map_matches(named, item);
}

/* Follows `at` into a manager's fields. `depth` counts the steps taken, and is -1 if the manager
 * has only other things there. A map or list that it owns whole has no members. */
static const json_t *follow(const json_t *fields, const struct place *at, int *depth)
{
    const json_t *parent = at->parent ? follow(fields, at->parent, depth) : fields, *found = NULL;

    if (!parent)
        return NULL;
    if (!at->item)
        found = json_object_get(parent, scratch_printf("f:%s", at->key));
    JS_EACH_KEY (key, inner, at->item ? parent : NULL)
        if (names_item(key, at->item))
            found = inner;
    if (found)
        ++*depth;
    else if (json_object_size(parent))
        *depth = -1;
    return found;
}

const char *changes_owner(const json_t *object, const struct place *at)
{
    const json_t *owner = NULL;
    int deepest = 1;

    JS_EACH (entry, js_get(object, "metadata.managedFields")) {
        int depth = 0;

        follow(js_get(entry, "fieldsV1"), at, &depth);
        if (depth > deepest ||
            (depth == deepest && js_time(entry, "time") >= js_time(owner, "time"))) {
            deepest = depth;
            owner = entry;
        }
    }
    return owner ? js_str(owner, "manager") : NULL;
}
