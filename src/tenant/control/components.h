/* The programs of upstream's control plane that are clients of the tenant's API server. */
#pragma once

#include "tenant/tenant.h"

/* Steps. This pair is for --controllers=upstream. */
bool controller_manager_start(struct tenant *tenant, struct err *err);
void controller_manager_stop(struct tenant *tenant);
/* These do nothing unless it is wanted: for nodes of the tenant's own, or by its configuration. */
bool scheduler_is_wanted(const struct tenant *tenant);
bool scheduler_prepare(struct tenant *tenant, struct err *err);
void scheduler_free(struct tenant *tenant);
bool scheduler_start(struct tenant *tenant, struct err *err);
void scheduler_stop(struct tenant *tenant);
