/* The programs of upstream's control plane that are clients of the tenant's API server. */
#pragma once

#include "tenant/tenant.h"

/* Steps. This pair is for --controllers=upstream. */
bool controller_manager_start(struct tenant *tenant, struct err *err);
void controller_manager_stop(struct tenant *tenant);
/* For a tenant with nodes of its own. */
bool scheduler_start(struct tenant *tenant, struct err *err);
void scheduler_stop(struct tenant *tenant);
