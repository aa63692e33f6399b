/* Reads a log in a tenant's data folder, across the files that it was rotated into. */
#pragma once

#include "base/err.h"

#include <stdint.h>

struct log_files {
    const char *path; /* of the newest file */
    int64_t tail;     /* the number of last lines, or -1 for all */
    bool follow;
    int lifeline; /* following ends when this descriptor reaches its end; or -1 */
};

/* ERR_NOT_FOUND if the log has no file. */
bool log_files_copy(const struct log_files *log, int out, struct err *err);
