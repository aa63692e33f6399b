/* The host gives a copy the overhead of its own RuntimeClass, and refuses any other. What the pod's
 * overhead has beyond that is requested by an idle sidecar, which the tenant never sees. */
#pragma once

#include "sync/syncer.h"

/* Before a create. `on_host` is the overhead of the copy's class, or NULL. */
void overhead_reserve(struct plan *plan, const struct syncer *syncer, json_t *copy,
                      const json_t *pod, const json_t *on_host);
