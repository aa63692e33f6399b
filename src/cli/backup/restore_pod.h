/* `restore` for a tenant that runs as a pod. */
#pragma once

#include "cli/backup/transfer.h"

/* From `file`, or if that is NULL from `kept`. */
bool restore_pod(const struct args *args, const char *file, struct kept_snapshot kept,
                 struct err *err);
