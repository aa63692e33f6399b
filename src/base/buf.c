#include "base/buf.h"

#include "base/arena.h"

#include <string.h>

void buf_add(struct buf *buf, const void *bytes, size_t len)
{
    size_t needed = buf->len + len + 1;

    if (!buf->data || needed > buf->capacity) {
        buf->capacity = needed + needed / 2 + 32;
        buf->data = xrealloc(buf->data, buf->capacity);
    }
    if (len)
        memcpy(buf->data + buf->len, bytes, len);
    buf->len += len;
    buf->data[buf->len] = '\0';
}

void buf_add_str(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char c)
{
    buf_add(buf, &c, 1);
}

void buf_printf(struct buf *buf, const char *fmt, ...)
{
    SCRATCH;
    va_list args;

    va_start(args, fmt);
    buf_add_str(buf, scratch_vprintf(fmt, args));
    va_end(args);
}

void buf_truncate(struct buf *buf, size_t len)
{
    if (len < buf->len) {
        buf->len = len;
        buf->data[len] = '\0';
    }
}

void buf_consume(struct buf *buf, size_t len)
{
    if (len >= buf->len) {
        buf_free(buf);
    } else if (len) {
        buf->len -= len;
        memmove(buf->data, buf->data + len, buf->len + 1);
    }
}

const char *buf_str(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_scratch(const struct buf *buf)
{
    return scratch_strndup(buf_str(buf), buf->len);
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
