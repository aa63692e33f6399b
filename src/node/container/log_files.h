/* The files of one run of a container: N.log, and N.log.TIME for each part that was rotated away.
 * All of it may wait: keep it off the loop. */
#pragma once

#include "base/json.h"

/* The paths that exist, oldest first. */
json_t *log_files_list(const char *path);
/* Moves the file aside if it has reached `max_bytes`, and keeps `max_files` in all. True if the
 * runtime has to open it anew. */
bool log_files_rotate(const char *path, int64_t max_bytes, int64_t max_files, int64_t now);
