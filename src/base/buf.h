/* A growing byte string on the heap. Once it holds anything, a NUL follows its bytes. */
#pragma once

#include "base/alloc.h"

struct buf {
    char *data;
    size_t len, capacity;
};

#define AUTO_BUF __attribute__((cleanup(buf_free)))

void buf_add(struct buf *buf, const void *bytes, size_t len);
void buf_add_str(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char c);
void buf_printf(struct buf *buf, const char *fmt, ...) PRINTF_LIKE(2, 3);
void buf_truncate(struct buf *buf, size_t len);

/* Drops the first `len` bytes, and gives the memory back when none are left. */
void buf_consume(struct buf *buf, size_t len);

NEVER_NULL const char *buf_str(const struct buf *buf);
/* A copy in scratch memory. */
NEVER_NULL char *buf_scratch(const struct buf *buf);
void buf_free(struct buf *buf);
