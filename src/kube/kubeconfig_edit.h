/* Adds a context to the user's kubeconfig, and takes it out again. All else stays as it is: the
 * current context, comments, the file's mode, and a symbolic link to it. These calls wait. */
#pragma once

#include "base/json.h"

/* `one` is from `kubeconfig_of_one`. It goes to `path`, or else where kubectl would put it. Entries
 * of its name are replaced only if they were added for the same `origin`, which may be any text.
 * Returns the file. */
const char *kubeconfig_add(const char *path, const json_t *one, const char *origin,
                           struct err *err);
/* Unless its server has changed since. */
bool kubeconfig_remove(const char *file, const json_t *one, struct err *err);
