/* Which nodes a DaemonSet's pods belong on, and how a pod is tied to one. */
#pragma once

#include "base/json.h"
#include "base/jsonscan.h"

enum placement {
    PLACEMENT_NEVER,
    PLACEMENT_KEEP, /* a pod that is there may stay, but none is added */
    PLACEMENT_WANTED
};

/* A copy of a pod's `spec` with the tolerations that every daemon gets. */
json_t *placement_spec(const json_t *spec);
enum placement placement_on(const json_t *spec, struct span node);

void placement_pin(json_t *pod, const char *node);
/* The node that an unscheduled pod is pinned to, or "". */
const char *placement_pinned(struct span pod);
