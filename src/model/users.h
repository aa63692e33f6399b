/* The users that a pod's containers run as. */
#pragma once

#include "base/json.h"

/* The `runAsUser` that every container has, or -1. A kubelet gives the pod's tokens to that user.
 */
int64_t pod_common_user(const json_t *pod);
