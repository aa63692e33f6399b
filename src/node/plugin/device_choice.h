/* Which devices a container gets, and what they add to it. Nothing here does I/O.
 *
 * An allocation is {pod, resource, isInit, ids, grant}: one container's devices of one resource.
 * `isInit` says that it ends before the pod's later containers start. */
#pragma once

#include "base/json.h"

/* What a container of pod `uid` may have: {available, required, count}. Those that only the pod's
 * init containers hold are required, so that it takes no more than was counted for it. NULL if too
 * few are available. `allocations` is an object of them. */
json_t *device_offer(const json_t *allocations, const char *uid, const char *resource,
                     const json_t *healthy, int64_t count);
/* As many IDs as the offer counts: the required, the preferred that are available, and the rest. */
json_t *device_pick(const json_t *offer, const json_t *preferred);

/* Adds a plugin's grant to a ContainerConfig, or to another grant. What that has already wins. */
void device_grant_add(json_t *config, const json_t *grant);
