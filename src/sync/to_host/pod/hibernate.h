/* While a tenant hibernates, the copies of its lasting pods are deleted, and its own pods stay as
 * they are. Afterwards they fare as after a pause (sync/owners.h). */
#pragma once

#include "sync/syncer.h"

/* True if nothing else is to be planned for the pod. Either object may be NULL. */
bool hibernate_plan(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                    const json_t *copy);
/* Whether that is why the copy went. */
bool hibernate_took(const json_t *copy);
