/* Plans a tenant's objects from its settings (lifecycle.h). */
#pragma once

#include "admin/lifecycle.h"

#define APPLY_QUOTA_IN_USE "QuotaInUse"

/* A diagnosis leaves no steps, so a name that is taken leaves nothing half-made. Only with
 * APPLY_QUOTA_IN_USE is all but the quota planned. */
void *apply_plan(struct host_survey *survey, const void *lifecycle);
