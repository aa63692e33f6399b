/* What the host's administrator hands to a tenant's pods: an account, priorities, tolerations,
 * nodes and plain labels. What a pod asks for beyond that is left out, so that charts still work.
 */
#pragma once

#include "sync/syncer.h"

void pod_apply_grants(const json_t *config, json_t *copy, const json_t *pod);
/* Says, once, what was left out of the pod's copy. */
void pod_warn_of_omissions(struct plan *plan, const struct syncer *syncer, const json_t *pod);
