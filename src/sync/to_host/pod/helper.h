/* The init container that puts a pod's full name in /etc/hosts. The tenant never sees it. */
#pragma once

#include "sync/syncer.h"

/* The sidecar of overhead.h, which is hidden and reported alike. */
#define HELPER_FOR_OVERHEAD "sublet-overhead"

/* A container without privileges for `copy`, or NULL if there is no image that can run there. The
 * first command is for sublet's own image, and the second for any other, which has a shell. */
json_t *helper_new(const struct syncer *syncer, const json_t *copy, const char *name,
                   json_t *own_command, json_t *shell_command);
/* The least CPU and memory with which such a container starts. */
json_t *helper_least_limits(void);

/* Adds it, if there is an image for it, with the user and the size that every host admits. `copy`
 * has the host's names. */
void helper_add(const struct syncer *syncer, json_t *copy, const char *hostname, const char *fqdn);

/* Before a create: gives the helper of `copy`, if there is one, the user and the size that suit the
 * pod best and that the host admits. Then it plans on with `then`. `arg` may be scratch memory. */
void helper_plan_fit(struct plan *plan, const struct syncer *syncer, json_t *copy,
                     const json_t *pod, void (*then)(struct plan *plan, void *arg), void *arg);

/* Makes `result`, which has the status for `pod`, read as if there were no helper. If the helper
 * cannot run, the containers that wait for it say why. */
void helper_hide(json_t *result, const json_t *copy, const json_t *pod);
