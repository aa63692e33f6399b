/* jansson trees in scratch memory (see arena.h), and paths into them.
 *
 * Reference counts do not matter: never call json_decref, and jansson's stealing and borrowing
 * variants are the same. A path is keys joined by dots, such as "spec.template.metadata"; "" is the
 * value itself. Readers take NULL and values of the wrong type, and read `null` as absent. */
#pragma once

#include "base/err.h"
#include "base/text.h"

#include <jansson.h>

/* NULL if malformed. `err` may be NULL. */
json_t *js_parse(const char *text, size_t len, struct err *err);
/* Likewise for a string, which may be NULL. */
json_t *js_parse_text(const char *text);
/* Compact, with sorted keys. NULL gives "null". */
NEVER_NULL const char *js_dump(const json_t *value);
/* Likewise, with the escapes that Go writes: for JSON that a server stores and compares as bytes.
 */
NEVER_NULL const char *js_dump_like_go(const json_t *value);
/* Deep. */
json_t *js_copy(const json_t *value);
/* Invalid UTF-8 becomes '?'. */
NEVER_NULL json_t *js_string(const char *text);

json_t *js_get(const json_t *value, const char *path);
/* A member of the object at `path`, whose key may contain dots. */
json_t *js_entry(const json_t *value, const char *path, const char *key);
/* For these four, absent reads as "", 0 or false. */
NEVER_NULL const char *js_str(const json_t *value, const char *path);
int64_t js_int(const json_t *value, const char *path);
bool js_bool(const json_t *value, const char *path);
/* Of a list or an object. */
size_t js_len(const json_t *value, const char *path);
int64_t js_int_or(const json_t *value, const char *path, int64_t absent);
bool js_is(const json_t *value, const char *path, const char *text);
/* An RFC 3339 field in milliseconds, or 0. */
int64_t js_time(const json_t *value, const char *path);

/* The first item of `list` whose string at `path` is `text`. */
json_t *js_find(const json_t *list, const char *path, const char *text);
/* All such items, not copied. */
NEVER_NULL json_t *js_filter(const json_t *list, const char *path, const char *text);
/* Whether the list of strings at `path` has `text`. */
bool js_contains(const json_t *value, const char *path, const char *text);
/* A list's strings, with `separator` between them. */
NEVER_NULL const char *js_join(const json_t *list, const char *separator);
/* Every value that `pattern` reaches, not copied. In it "key[]" stands for each item of a list. */
NEVER_NULL json_t *js_select(const json_t *value, const char *pattern);
/* Likewise for each of the space-separated `patterns` in turn. */
NEVER_NULL json_t *js_select_all(const json_t *value, const char *patterns);

/* Setters make the objects on the way. A NULL `value` removes the field. */
void js_set(json_t *root, const char *path, json_t *value);
void js_set_str(json_t *root, const char *path, const char *text);
void js_set_int(json_t *root, const char *path, int64_t number);
/* Removes the field for 0, as servers do with most counts. */
void js_set_count(json_t *root, const char *path, int64_t number);
void js_del(json_t *root, const char *path);
/* Sets or removes what `js_entry` reads. */
void js_set_entry(json_t *root, const char *path, const char *key, json_t *value);
/* The object at `path`, made if absent. */
json_t *js_ensure(json_t *root, const char *path);
/* Adds to the list at `path`, made if absent. */
void js_append(json_t *root, const char *path, json_t *item);
/* Adds a string to a list; nothing for NULL. */
void js_add_str(json_t *list, const char *text);
/* Copies, or removes, each of the space-separated `paths`. */
void js_copy_fields(json_t *to, const json_t *from, const char *paths);
void js_del_fields(json_t *root, const char *paths);
/* A new object with copies of only those `paths`. */
NEVER_NULL json_t *js_pick(const json_t *from, const char *paths);
/* A new object with the members of both, not copied. Those of `over` win. */
NEVER_NULL json_t *js_union(const json_t *under, const json_t *over);
/* Removes every `null` inside `value`, from objects and lists alike. True if there was any. */
bool js_drop_nulls(json_t *value);

/* Stable, in place. */
void js_sort(json_t *list, int (*compare)(const json_t *a, const json_t *b, void *arg), void *arg);
/* By the string at `path`. */
void js_sort_by(json_t *list, const char *path);
/* The keys of an object, sorted. */
NEVER_NULL json_t *js_keys(const json_t *object);

/* `target` after an RFC 7386 merge patch. Neither argument changes. */
json_t *js_merge_patch(const json_t *target, const json_t *patch);

/* Declares `json_t *item` and `size_t item_index`. */
#define JS_EACH(item, list)                                                                        \
    for (json_t *item##_list = (json_t *)(list), *item = NULL; item##_list; item##_list = NULL)    \
        for (size_t item##_index = 0; ((item) = json_array_get(item##_list, item##_index));        \
             item##_index++)

/* Declares `const char *key` and `json_t *value`. The body must not remove the current key. */
#define JS_EACH_KEY(key, value, object)                                                            \
    for (json_t *key##_object = (json_t *)(object), *value UNUSED = NULL; key##_object;            \
         key##_object = NULL)                                                                      \
        for (const char *key = json_object_iter_key(json_object_iter(key##_object));               \
             (key) && ((value) = json_object_iter_value(json_object_key_to_iter(key)));            \
             (key) = json_object_iter_key(                                                         \
                 json_object_iter_next(key##_object, json_object_key_to_iter(key))))
