/* How pods reach the host's copies of their claims, whose names can change (rebind.h). */
#pragma once

#include "sync/syncer.h"

void claim_users_start(struct syncer *syncer, struct pair claims);

/* For the copy of a pod that names the claim at `key`. */
const char *claim_users_host_name(const struct syncer *syncer, const char *key);
/* False, with a new plan due, while the copy of `pod` would mount the data of another claim. */
bool claim_users_await(struct plan *plan, const struct syncer *syncer, const json_t *pod);
/* Deletes, for it to be made again, a copy that has no node yet and names a host claim that is not
 * the pod's any more. True if `copy` is such a one. */
bool claim_users_replace(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                         const json_t *copy);
