#include "base/json.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/jsonplain.h"

#include <string.h>

static void *allocate(size_t size)
{
    return arena_alloc(scratch_arena(), size);
}

static void leave_to_arena(void *memory UNUSED)
{
}

__attribute__((constructor)) static void use_scratch_memory(void)
{
    json_set_alloc_funcs(allocate, leave_to_arena);
    json_object_seed(1 + random_below(UINT32_MAX));
}

json_t *js_parse(const char *text, size_t len, struct err *err)
{
    json_error_t cause;
    json_t *value = text ? json_read_plain(text, len) : NULL;

    if (value)
        return value;
    value = json_loadb(text ? text : "", len, JSON_READ_FLAGS, &cause);
    if (!value && err) {
        /* jansson quotes the input after " near", and the input may be a secret. */
        char *quote = strstr(cause.text, " near ");

        if (quote)
            *quote = '\0';
        err_set(err, ERR_INVALID, "line %d: invalid JSON: %s", cause.line, cause.text);
    }
    return value;
}

json_t *js_parse_text(const char *text)
{
    return text ? js_parse(text, strlen(text), NULL) : NULL;
}

static int add_to_buf(const char *bytes, size_t len, void *buf)
{
    buf_add(buf, bytes, len);
    return 0;
}

static void dump(const json_t *value, struct buf *out)
{
    SCRATCH;

    json_dump_callback(value, add_to_buf, out, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
}

const char *js_dump(const json_t *value)
{
    AUTO_BUF struct buf out = {0};

    dump(value ? value : json_null(), &out);
    return buf_scratch(&out);
}

const char *js_dump_like_go(const json_t *value)
{
    AUTO_BUF struct buf out = {0};

    for (const char *at = js_dump(value); *at; at++) {
        size_t plain = strcspn(at, "<>&\\\xe2");

        if (plain) {
            buf_add(&out, at, plain);
            at += plain - 1;
        } else if (at[0] == '\\' && at[1] == 'u') {
            buf_printf(&out, "\\u%04lx", strtoul(scratch_strndup(at + 2, 4), NULL, 16));
            at += 5;
        } else if (*at == '\\') {
            buf_add(&out, at++, 2);
        } else if (*at != '\xe2') {
            buf_printf(&out, "\\u%04x", (unsigned)*at);
        } else if (text_starts(at, "\u2028") || text_starts(at, "\u2029")) {
            buf_add_str(&out, text_starts(at, "\u2028") ? "\\u2028" : "\\u2029");
            at += 2;
        } else {
            buf_add_char(&out, *at);
        }
    }
    return buf_scratch(&out);
}

json_t *js_copy(const json_t *value)
{
    return json_deep_copy(value);
}

json_t *js_string(const char *text)
{
    json_t *string = json_string(text);

    if (string)
        return string;

    char *ascii = scratch_strdup(text);
    for (char *at = ascii; *at; at++)
        if (*at & 0x80)
            *at = '?';
    return json_string_nocheck(ascii);
}

json_t *js_get(const json_t *value, const char *path)
{
    while (value && *path) {
        size_t len = strcspn(path, ".");

        value = json_object_getn(value, path, len);
        path += len + (path[len] == '.');
    }
    return json_is_null(value) ? NULL : (json_t *)value;
}

json_t *js_entry(const json_t *value, const char *path, const char *key)
{
    return json_object_get(js_get(value, path), key);
}

const char *js_str(const json_t *value, const char *path)
{
    const char *text = json_string_value(js_get(value, path));

    return text ? text : "";
}

int64_t js_int(const json_t *value, const char *path)
{
    return js_int_or(value, path, 0);
}

bool js_bool(const json_t *value, const char *path)
{
    const json_t *field = js_get(value, path);

    return json_is_true(field);
}

size_t js_len(const json_t *value, const char *path)
{
    const json_t *field = js_get(value, path);

    return json_array_size(field) + json_object_size(field);
}

int64_t js_int_or(const json_t *value, const char *path, int64_t absent)
{
    const json_t *field = js_get(value, path);

    return json_is_integer(field) ? json_integer_value(field) : absent;
}

bool js_is(const json_t *value, const char *path, const char *text)
{
    return text_eq(js_str(value, path), text);
}

int64_t js_time(const json_t *value, const char *path)
{
    return clock_parse(js_str(value, path));
}

json_t *js_find(const json_t *list, const char *path, const char *text)
{
    JS_EACH (item, list)
        if (js_is(item, path, text))
            return item;
    return NULL;
}

json_t *js_filter(const json_t *list, const char *path, const char *text)
{
    json_t *found = json_array();

    JS_EACH (item, list)
        if (js_is(item, path, text))
            json_array_append(found, item);
    return found;
}

bool js_contains(const json_t *value, const char *path, const char *text)
{
    return js_find(js_get(value, path), "", text) != NULL;
}

const char *js_join(const json_t *list, const char *separator)
{
    AUTO_BUF struct buf out = {0};

    JS_EACH (item, list)
        buf_printf(&out, "%s%s", item_index ? separator : "", js_str(item, ""));
    return buf_scratch(&out);
}

static void select_into(json_t *found, const json_t *value, const char *pattern)
{
    const char *list_mark = strstr(pattern, "[]");

    if (!list_mark) {
        json_array_append(found, js_get(value, pattern));
        return;
    }
    JS_EACH (item, js_get(value, scratch_strndup(pattern, list_mark - pattern)))
        select_into(found, item, list_mark + 2 + (list_mark[2] == '.'));
}

json_t *js_select(const json_t *value, const char *pattern)
{
    json_t *found = json_array();

    select_into(found, value, pattern);
    return found;
}

json_t *js_select_all(const json_t *value, const char *patterns)
{
    json_t *found = json_array();

    for (const char *pattern; (pattern = text_next(&patterns, ' '));)
        select_into(found, value, pattern);
    return found;
}

json_t *js_ensure(json_t *root, const char *path)
{
    while (root && *path) {
        size_t len = strcspn(path, ".");
        json_t *child = json_object_getn(root, path, len);

        if (!json_is_object(child)) {
            child = json_object();
            json_object_setn(root, path, len, child);
        }
        root = child;
        path += len + (path[len] == '.');
    }
    return root;
}

void js_set(json_t *root, const char *path, json_t *value)
{
    const char *dot = strrchr(path, '.');
    const char *parent = dot ? scratch_strndup(path, dot - path) : "";
    const char *key = dot ? dot + 1 : path;

    if (value)
        json_object_set(js_ensure(root, parent), key, value);
    else
        json_object_del(js_get(root, parent), key);
}

void js_set_str(json_t *root, const char *path, const char *text)
{
    js_set(root, path, text ? js_string(text) : NULL);
}

void js_set_int(json_t *root, const char *path, int64_t number)
{
    js_set(root, path, json_integer(number));
}

void js_set_count(json_t *root, const char *path, int64_t number)
{
    js_set(root, path, number ? json_integer(number) : NULL);
}

void js_del(json_t *root, const char *path)
{
    js_set(root, path, NULL);
}

void js_set_entry(json_t *root, const char *path, const char *key, json_t *value)
{
    if (value)
        json_object_set(js_ensure(root, path), key, value);
    else
        json_object_del(js_get(root, path), key);
}

void js_add_str(json_t *list, const char *text)
{
    if (text)
        json_array_append(list, js_string(text));
}

void js_append(json_t *root, const char *path, json_t *item)
{
    json_t *list = js_get(root, path);

    if (!json_is_array(list)) {
        list = json_array();
        js_set(root, path, list);
    }
    json_array_append(list, item);
}

void js_copy_fields(json_t *to, const json_t *from, const char *paths)
{
    for (const char *path; (path = text_next(&paths, ' '));)
        js_set(to, path, js_copy(js_get(from, path)));
}

void js_del_fields(json_t *root, const char *paths)
{
    for (const char *path; (path = text_next(&paths, ' '));)
        js_del(root, path);
}

json_t *js_pick(const json_t *from, const char *paths)
{
    json_t *picked = json_object();

    js_copy_fields(picked, from, paths);
    return picked;
}

json_t *js_union(const json_t *under, const json_t *over)
{
    json_t *both = json_object();

    json_object_update(both, (json_t *)under);
    json_object_update(both, (json_t *)over);
    return both;
}

struct sort_item {
    json_t *value;
    size_t position;
};

struct sort_order {
    int (*compare)(const json_t *a, const json_t *b, void *arg);
    void *arg;
};

static int compare_items(const void *left, const void *right, void *arg)
{
    const struct sort_item *a = left, *b = right;
    const struct sort_order *order = arg;
    int result = order->compare(a->value, b->value, order->arg);

    return result ? result : (a->position > b->position) - (a->position < b->position);
}

void js_sort(json_t *list, int (*compare)(const json_t *a, const json_t *b, void *arg), void *arg)
{
    size_t count = json_array_size(list);
    struct sort_item *items = scratch_alloc(count * sizeof *items);

    for (size_t i = 0; i < count; i++)
        items[i] = (struct sort_item){json_incref(json_array_get(list, i)), i};
    qsort_r(items, count, sizeof *items, compare_items, &(struct sort_order){compare, arg});
    for (size_t i = 0; i < count; i++)
        json_array_set_new(list, i, items[i].value);
}

static int compare_strings(const json_t *a, const json_t *b, void *path)
{
    return strcmp(js_str(a, path), js_str(b, path));
}

void js_sort_by(json_t *list, const char *path)
{
    js_sort(list, compare_strings, (void *)path);
}

json_t *js_keys(const json_t *object)
{
    json_t *keys = json_array();

    JS_EACH_KEY (key, value, object)
        js_add_str(keys, key);
    js_sort_by(keys, "");
    return keys;
}

json_t *js_merge_patch(const json_t *target, const json_t *patch)
{
    if (!json_is_object(patch))
        return js_copy(js_get(patch, ""));

    json_t *merged = json_object();
    JS_EACH_KEY (key, value, target)
        if (!json_object_get(patch, key))
            json_object_set(merged, key, js_copy(value));
    JS_EACH_KEY (key, value, patch)
        json_object_set(merged, key, js_merge_patch(json_object_get(target, key), value));
    return merged;
}

bool js_drop_nulls(json_t *value)
{
    bool dropped = false;
    const char *key;
    json_t *member;
    void *next;

    json_object_foreach_safe(value, next, key, member)
    {
        dropped |= json_is_null(member) ? !json_object_del(value, key) : js_drop_nulls(member);
    }
    for (size_t i = json_array_size(value); i-- > 0;) {
        member = json_array_get(value, i);
        dropped |= json_is_null(member) ? !json_array_remove(value, i) : js_drop_nulls(member);
    }
    return dropped;
}
