/* Installs Kubernetes programs: from a mirror, with micromamba, or from the release site. */
#pragma once

#include "base/err.h"
#include "model/kube_version.h"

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

/* The version for a new tenant, as far as this machine's usual source has it. */
int install_default_minor(void);
/* Puts the space-separated `names` of an exact `version` into `folder`, each whole or not at all,
 * so that several processes may do so at once. It waits: keep it off the loop. The error is
 * ERR_NOT_FOUND if a site lacks the version. */
bool install_programs(struct kube_version version, const char *names, const char *folder,
                      const atomic_bool *cancelled, struct err *err);
