/* The planner that runs a pod, by UID. It gathers the pod's view, and plans the steps that follow
 * from it. Its context is the node. */
#pragma once

#include "reconcile/plan.h"

void worker_plan(struct plan *plan, void *context, const char *uid);
