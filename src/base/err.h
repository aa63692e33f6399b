/* An error is a value that gathers context on its way up and is shown once. */
#pragma once

#include "base/alloc.h"

#include <stdbool.h>

enum err_kind {
    ERR_NONE,
    ERR_FAILED,
    ERR_USAGE,   /* a wrong command line: exit code 2 */
    ERR_INVALID, /* bad input: trying again cannot help */
    ERR_NOT_FOUND,
    ERR_RETRY, /* may pass by itself */
};

struct err {
    enum err_kind kind;
    char text[768];
};

/* All three return false, so that a failing function can `return err_set(...)`. */
bool err_set(struct err *err, enum err_kind kind, const char *fmt, ...) PRINTF_LIKE(3, 4);
/* "TEXT: strerror(errno)", of kind ERR_NOT_FOUND for ENOENT. */
bool err_errno(struct err *err, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* Puts "CONTEXT: " in front. */
bool err_wrap(struct err *err, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* As `err_set`, for a function that fails with NULL. */
#define err_null(...) ((void)err_set(__VA_ARGS__), NULL)

#ifdef __clang_analyzer__
/* The analyzer reads one file at a time, and would follow paths on which they return true. */
static inline bool err_is_false(UNUSED bool result)
{
    return false;
}
#define err_set(...) err_is_false(err_set(__VA_ARGS__))
#define err_errno(...) err_is_false(err_errno(__VA_ARGS__))
#define err_wrap(...) err_is_false(err_wrap(__VA_ARGS__))
#endif
