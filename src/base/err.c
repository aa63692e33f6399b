#include "base/err.h"

#include "base/arena.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

bool(err_set)(struct err *err, enum err_kind kind, const char *fmt, ...)
{
    SCRATCH;
    va_list args;

    va_start(args, fmt);
    snprintf(err->text, sizeof err->text, "%s", scratch_vprintf(fmt, args));
    va_end(args);
    err->kind = kind;
    return false;
}

bool(err_errno)(struct err *err, const char *fmt, ...)
{
    int cause = errno;
    SCRATCH;
    va_list args;

    va_start(args, fmt);
    const char *context = scratch_vprintf(fmt, args);
    va_end(args);
    return err_set(err, cause == ENOENT ? ERR_NOT_FOUND : ERR_FAILED, "%s: %s", context,
                   strerror(cause));
}

bool(err_wrap)(struct err *err, const char *fmt, ...)
{
    SCRATCH;
    va_list args;

    va_start(args, fmt);
    const char *context = scratch_vprintf(fmt, args);
    va_end(args);
    return err_set(err, err->kind, "%s: %s", context, err->text);
}
