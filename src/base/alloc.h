/* Heap allocation that ends the process rather than return NULL. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(fmt, first) __attribute__((format(printf, fmt, first)))
#define NEVER_NULL __attribute__((returns_nonnull))
#define UNUSED __attribute__((unused))

/* A zeroed `type` on the heap. */
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
/* Likewise with an initializer: NEW_WITH(struct pair, first, .second = 2). */
#define NEW_WITH(type, ...) ((type *)xmemdup(&(type){__VA_ARGS__}, sizeof(type)))

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xrealloc(void *old, size_t size);
NEVER_NULL void *xmemdup(const void *bytes, size_t size);
NEVER_NULL char *xstrndup(const char *text, size_t len);
NEVER_NULL char *xprintf(const char *fmt, ...) PRINTF_LIKE(1, 2);

/* NULL stays NULL. */
char *xstrdup(const char *text);

/* Frees `*slot` and stores a copy of `text`, which may be NULL or `*slot` itself. */
void xreplace(char **slot, const char *text);
