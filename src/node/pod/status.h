/* A pod's status, from its view. */
#pragma once

#include "node/pod/view.h"

/* The fields and conditions that the node owns, without transition times. */
json_t *pod_status_of(const struct pod_view *view);
/* `stored` with that status laid over it. What other programs wrote stays. */
json_t *pod_status_merge(const json_t *stored, const json_t *status);
/* How long a failed pull is shown as such, before it is shown as a back-off. */
#define PULL_ERROR_SHOWN 5000
