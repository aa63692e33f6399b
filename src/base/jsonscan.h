/* Finds pieces of JSON text without building a tree, so that caches can keep objects as bytes.
 * It does not validate: malformed text gives empty spans, and is never read past its end. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

struct span {
    const char *start;
    size_t len;
};

/* The value at a dotted path; its `len` is 0 if there is none. */
struct span scan_get(struct span object, const char *path);
/* The value of one member, whose key may contain dots. */
struct span scan_field(struct span object, const char *key);
/* The string at a dotted path in scratch memory, or "". */
const char *scan_str(struct span object, const char *path);
bool scan_is(struct span object, const char *path, const char *text);
bool scan_bool(struct span object, const char *path);
/* The value at a dotted path as a tree in scratch memory, or NULL. */
json_t *scan_tree(struct span object, const char *path);
/* The whole member "key":value with one of its commas: cutting it out leaves valid JSON. */
struct span scan_member(struct span object, const char *key);
/* The object without the member at a dotted path, in scratch memory if it had one. */
struct span scan_without(struct span object, const char *path);
/* Whether the text is empty, or ends inside its first object or list. */
bool scan_is_cut_short(struct span text);
/* Steps `item`, which starts zeroed, through a list. */
bool scan_next_item(struct span list, struct span *item);
