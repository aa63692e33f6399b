/* Memory that is freed all at once, and the scratch arena of the running scope.
 *
 * Every JSON tree and every `scratch_*` or `text_*` string lives in the thread's scratch arena, so
 * none is freed by hand. Each entry point (a callback from the loop, a test) opens one with
 * SCRATCH. Nothing made inside a scope may be kept, or attached to an older tree, past its end. */
#pragma once

#include "base/alloc.h"

#include <stdarg.h>

struct arena {
    struct arena_block *blocks;
    char *next, *end;
};

/* Uninitialised and aligned for any type. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
void arena_free(struct arena *arena);

struct scratch_scope {
    struct arena own, *outer;
};

/* A fresh scratch arena, freed at the end of the enclosing block. */
#define SCRATCH SCRATCH_IN(NULL)

/* Until the end of the enclosing block, scratch memory comes from `arena`, and lasts as long. */
#define SCRATCH_IN(arena) SCRATCH_AT_LINE(arena, __LINE__)
#define SCRATCH_AT_LINE(arena, line) SCRATCH_NAMED(arena, line)
#define SCRATCH_NAMED(arena, line)                                                                 \
    __attribute__((cleanup(scratch_leave))) struct scratch_scope scratch_##line;                   \
    scratch_enter(&scratch_##line, arena)

void scratch_enter(struct scratch_scope *scope, struct arena *arena);
void scratch_leave(struct scratch_scope *scope);

NEVER_NULL struct arena *scratch_arena(void);

/* Zeroed. */
NEVER_NULL void *scratch_alloc(size_t size);
/* As NEW_WITH, in scratch memory. */
#define SCRATCH_NEW(type, ...) ((type *)scratch_memdup(&(type){__VA_ARGS__}, sizeof(type)))
NEVER_NULL void *scratch_memdup(const void *bytes, size_t size);
NEVER_NULL char *scratch_strdup(const char *text);
/* Copies exactly `len` bytes, and adds a NUL. */
NEVER_NULL char *scratch_strndup(const char *text, size_t len);
NEVER_NULL char *scratch_printf(const char *fmt, ...) PRINTF_LIKE(1, 2);
NEVER_NULL char *scratch_vprintf(const char *fmt, va_list args) PRINTF_LIKE(1, 0);
