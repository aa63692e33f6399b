/* Gives containers their devices. An allocation is on disk before its container starts, and lasts
 * as long as its pod. */
#pragma once

#include "node/node.h"

bool allocations_start(struct node *node, struct err *err);
void allocations_stop(struct node *node);

/* What its devices add to the container (device_choice.h). NULL with ERR_RETRY while that is under
 * way. After any NULL, the pod is queued when the answer may have changed. */
json_t *allocations_grant(struct node *node, const json_t *pod, const json_t *container,
                          int64_t restart_count, struct err *err);
/* Once none of its containers runs. */
void allocations_release(struct node *node, const char *uid);
/* Queues the pods that use devices. */
void allocations_enqueue(struct node *node);
