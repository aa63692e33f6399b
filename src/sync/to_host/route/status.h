/* A route's status has an entry for each parent. Those for the tenant's own Gateways belong to its
 * own controllers. The others are the host's, or say why the host does not get the route. */
#pragma once

#include "sync/to_host/kind.h"

void route_plan_status(struct plan *plan, const struct translation *translation);
