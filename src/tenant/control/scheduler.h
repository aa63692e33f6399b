/* Upstream's scheduler, which a tenant with nodes of its own needs. All four are steps. */
#pragma once

#include "tenant/tenant.h"

bool scheduler_prepare(struct tenant *tenant, struct err *err);
void scheduler_free(struct tenant *tenant);
void scheduler_start(struct tenant *tenant, tenant_done done);
void scheduler_stop(struct tenant *tenant, tenant_done done);
