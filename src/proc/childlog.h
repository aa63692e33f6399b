/* A child's output in a file of bounded size, and the line that best says why the child ended. */
#pragma once

#include "base/buf.h"

#include <stdbool.h>

struct childlog {
    const char *path; /* lent; the older half is in PATH.1 */
    size_t limit;     /* for each half */
    struct buf line;  /* unfinished */
    char *cause;      /* or NULL */
    bool cause_is_fatal;
};

/* What cannot be written, as on a full disk, is dropped rather than stall the child. */
void childlog_add(struct childlog *log, const char *bytes, size_t len);
/* Forgets the cause and frees its memory. The log can be used again. */
void childlog_reset(struct childlog *log);
