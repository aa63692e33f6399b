/* The files of --manifests and --manifests-once, as settings. */
#pragma once

#include "base/json.h"

/* Adds each of the comma-separated `files` to the merge patch `given`, under the file's name. An
 * empty list removes all. `files` may be NULL. */
bool manifest_flags_take(const char *files, const char *policy, json_t *given, struct err *err);
