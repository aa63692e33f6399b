/* Fills a volume so that a reader sees the old files or the new, never a mixture: each top-level
 * name is a link through `..data`, which is a link to the folder that holds them. */
#pragma once

#include "base/json.h"

/* `files` maps each path to {data (base 64), mode, and perhaps user}. `group` is an fsGroup, or -1.
 * Content that is there already is not written again. It waits for the disk. */
bool atomic_write(const char *folder, const json_t *files, int64_t group, struct err *err);
