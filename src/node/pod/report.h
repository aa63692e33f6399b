/* The planners that tell the API server about pods. Their context is the node. */
#pragma once

#include "reconcile/plan.h"

/* By UID: writes a pod's status, and ends its deletion once nothing is left of it. */
void report_plan(struct plan *plan, void *context, const char *uid);
/* By a pod's key: keeps the mirror of the static pod with that name, and removes any other. */
void report_plan_mirror(struct plan *plan, void *context, const char *key);
