/* Installs Kubernetes programs: with micromamba where it exists, else from the release site. */
#pragma once

#include "base/err.h"

#include <stdatomic.h>

/* Puts the space-separated `names` of an exact `version` into `folder`, each whole or not at all,
 * so that several processes may do so at once. It waits: keep it off the loop. */
bool install_programs(const char *version, const char *names, const char *folder,
                      const atomic_bool *cancelled, struct err *err);
