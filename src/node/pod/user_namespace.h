/* The machine's user and group IDs that stand behind those of a pod with `hostUsers: false`. The
 * runtime remembers them with each sandbox, so the node stores nothing. */
#pragma once

#include "node/pod/job.h"

/* Before a new sandbox: notes IDs that no other pod has. ERR_RETRY until all pods have been read.
 */
bool user_namespace_claim(struct pod_record *record, struct err *err);
/* As a UserNamespace of cri.proto; NULL for a pod that has the machine's users. */
json_t *user_namespace_of(const struct pod_context *context);
