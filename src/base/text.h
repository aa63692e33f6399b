/* Strings. Those returned are in scratch memory. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* NULL equals only NULL. */
bool text_eq(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
/* Whether `word` is one of the space-separated `words`. */
bool text_among(const char *word, const char *words);
/* The next piece of `*rest` up to `separator`, skipping empty ones; NULL at the end. */
const char *text_next(const char **rest, char separator);

/* How many letters must be added, dropped, replaced, or swapped with their neighbour. */
int64_t text_distance(const char *a, const char *b);

/* Of the byte order mark that Windows puts before UTF-8; 0 if there is none. */
size_t text_bom_size(const char *text, size_t len);

/* A whole decimal integer and nothing else. */
bool text_to_int(const char *text, int64_t *value);

const char *text_replace(const char *text, const char *from, const char *to);
/* At most `limit` bytes, and no half character. */
const char *text_cut(const char *text, size_t limit);
/* With control characters written as escapes. */
const char *text_one_line(const char *text);
/* In lower case. */
const char *text_lower(const char *text);
/* Safe as one path segment or query value of a URL. */
const char *text_url_escape(const char *text);

const char *text_base64(const void *bytes, size_t len);
/* Skips white space. NULL if malformed; else the bytes, followed by a NUL. `len` may be NULL. */
const char *text_unbase64(const char *text, size_t *len);
