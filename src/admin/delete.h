/* Plans how a tenant leaves the host (lifecycle.h), in steps that any later plan can carry on from.
 */
#pragma once

#include "admin/lifecycle.h"

/* Only its own pods, and then its workloads: a pause. */
void *delete_plan_pods(struct host_survey *survey, const void *lifecycle);
/* All of it. A namespace that was made for it goes too, unless it holds others' objects. */
void *delete_plan(struct host_survey *survey, const void *lifecycle);
