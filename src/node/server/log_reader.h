/* Turns a runtime's log files back into what the container wrote, across rotations.
 * Reading may wait: keep it off the loop. */
#pragma once

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

struct log_query {
    int64_t tail_lines, limit_bytes; /* -1 for all */
    int64_t since;
    bool timestamps;
};

enum log_progress {
    LOG_HAS_MORE,
    LOG_CAUGHT_UP,
    LOG_AT_LIMIT,
    LOG_MISSING, /* no file could be opened */
};

struct log_reader;

struct log_reader *log_reader_new(const char *path, const struct log_query *query);
void log_reader_free(struct log_reader *reader);
/* Appends the next part, of some hundred KiB at most. */
enum log_progress log_reader_read(struct log_reader *reader, struct buf *out);
