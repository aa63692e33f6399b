/* A tenant's backups, from its data folder: what `serve` runs in a child process on its schedule.
 */
#pragma once

#include "base/json.h"

/* Takes one, deletes those that have expired, and records the outcome in the folder. Returns the
 * backup (catalog.h), which is the last one with `skipped` if nothing has changed since. */
json_t *job_take(const char *data_dir, bool only_if_changed, struct err *err);
json_t *job_list(const char *data_dir, struct err *err);
