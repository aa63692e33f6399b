/* Passes on the changes that a running pod allows. The host may have rewritten or added to the
 * copy's spec, so a change is told by comparing the pod with a record of what was last sent. */
#pragma once

#include "sync/to_host/pod/status.h"

void pod_record_sent(json_t *copy, const json_t *pod);

/* Sets `spec_is_applied` and `resize_problem`. Nothing that it plans holds up later actions. */
void pod_plan_update(struct plan *plan, const struct syncer *syncer, struct pod_facts *facts);
