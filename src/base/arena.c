#include "base/arena.h"

#include <assert.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

/* Under a sanitizer each piece is its own block, so that overruns show. */
#ifdef __SANITIZE_ADDRESS__
enum {
    BLOCK_SIZE = 0
};
#else
enum {
    BLOCK_SIZE = 8192
};
#endif

struct arena_block {
    struct arena_block *next;
    alignas(max_align_t) char bytes[];
};

static _Thread_local struct arena *current;

static char *add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = xmalloc(sizeof *block + size);

    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size + 1 > BLOCK_SIZE / 4)
        return add_block(arena, size);

    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->next || size > (size_t)(arena->end - arena->next)) {
        arena->next = add_block(arena, BLOCK_SIZE);
        arena->end = arena->next + BLOCK_SIZE;
    }
    arena->next += size;
    return arena->next - size;
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (struct arena){0};
}

void scratch_enter(struct scratch_scope *scope, struct arena *arena)
{
    *scope = (struct scratch_scope){.outer = current};
    current = arena ? arena : &scope->own;
}

void scratch_leave(struct scratch_scope *scope)
{
    current = scope->outer;
    arena_free(&scope->own);
}

struct arena *scratch_arena(void)
{
    assert(current && "no SCRATCH scope is open");
    return current;
}

void *scratch_alloc(size_t size)
{
    return memset(arena_alloc(scratch_arena(), size), 0, size);
}

char *scratch_strdup(const char *text)
{
    return scratch_strndup(text, strlen(text));
}

char *scratch_strndup(const char *text, size_t len)
{
    char *copy = arena_alloc(scratch_arena(), len + 1);

    if (len)
        memcpy(copy, text, len);
    copy[len] = '\0';
    return copy;
}

char *scratch_printf(const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    char *text = scratch_vprintf(fmt, args);
    va_end(args);
    return text;
}

char *scratch_vprintf(const char *fmt, va_list args)
{
    char small[256];
    va_list first_try;

    va_copy(first_try, args);
    int len = vsnprintf(small, sizeof small, fmt, first_try);
    va_end(first_try);
    assert(len >= 0);
    if ((size_t)len < sizeof small)
        return scratch_strndup(small, len);

    char *text = arena_alloc(scratch_arena(), (size_t)len + 1);
    vsnprintf(text, (size_t)len + 1, fmt, args);
    return text;
}

void *scratch_memdup(const void *bytes, size_t size)
{
    return memcpy(scratch_alloc(size), bytes, size);
}
