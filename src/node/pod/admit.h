/* The planner that admits pods, oldest first, and grants their resizes. It has one key, and its
 * context is the node. */
#pragma once

#include "node/pod/record.h"

void admit_plan(struct plan *plan, void *context, const char *key);
/* The pod fails for this {reason, message}. */
void admit_reject(struct pod_record *record, const json_t *objection);
