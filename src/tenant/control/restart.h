/* Replaces the reconcilers and the tenant's caches, while the API server and the streams go on. */
#pragma once

#include "tenant/tenant.h"

/* False while the tenant starts, stops, or is on its way into or out of sleep. */
bool restart_is_possible(const struct tenant *tenant);
/* Calls `change` while there are no workers. Those of a sleeping tenant stay stopped. */
void restart_workers(struct tenant *tenant, void (*change)(struct tenant *tenant, const void *arg),
                     const void *arg);
