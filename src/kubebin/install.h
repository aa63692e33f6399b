/* Installs Kubernetes programs: with micromamba where it exists, else from the release site. */
#pragma once

#include "base/err.h"

#include <stdatomic.h>

/* As Kubernetes and container images name it. */
#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__powerpc64__)
#define ARCHITECTURE "ppc64le"
#elif defined(__s390x__)
#define ARCHITECTURE "s390x"
#else
#define ARCHITECTURE "unsupported"
#endif

/* Puts the space-separated `names` of an exact `version` into `folder`, each whole or not at all,
 * so that several processes may do so at once. It waits: keep it off the loop. */
bool install_programs(const char *version, const char *names, const char *folder,
                      const atomic_bool *cancelled, struct err *err);
