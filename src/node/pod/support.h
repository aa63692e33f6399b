/* What a pod's spec asks that this node, or its runtime, cannot do. Each function returns NULL, or
 * a sentence that names it. `traits` and `handler` are as in cri/features.h. */
#pragma once

#include "base/json.h"

#define SUPPORT_ADVICE "; upstream's kubelet can run it"

const char *support_lacked_by_pod(const json_t *pod, const json_t *traits, const char *handler);
/* An ephemeral container comes after its pod was judged. */
const char *support_lacked_by_container(const json_t *pod, const json_t *container,
                                        const json_t *traits, const char *handler);
