/* Stops the API server and the reconcilers of a tenant that has no client and no work, and starts
 * them again for a client, a change on the host or a planner's deadline
 * (docs/reference/sleep.md). */
#pragma once

#include "tenant/tenant.h"

bool sleep_start(struct tenant *tenant, struct err *err);
void sleep_stop(struct tenant *tenant);

/* Asleep, or on the way into or out of it. */
bool sleep_is_dormant(const struct tenant *tenant);
/* {state, reason, since, wakeAt, clients}, as the route /status serves it. */
json_t *sleep_status(const struct tenant *tenant);
