/* A short cut past jansson's lexer; docs/reference/performance.md says what it saves. It reads the
 * structure, plain ASCII strings and small integers, and hands every other token to jansson. */
#pragma once

#include <jansson.h>

enum {
    JSON_READ_FLAGS = JSON_DECODE_ANY | JSON_ALLOW_NUL
};

/* The tree that json_loadb would give, or NULL: then ask json_loadb, which may still accept it. */
json_t *json_read_plain(const char *text, size_t len);
