/* How a spare's tenant passes to a new VirtualCluster. Two writes decide, each conditional on the
 * version that was read, so that crashes, stale caches and a second manager change nothing:
 *
 * 1. With its finalizer, the VirtualCluster gets a *wish*: the namespace of one spare, or none. The
 *    wish changes only once that namespace is lost for good. So it gets at most one tenant.
 * 2. The namespace's mark moves from the spare to the VirtualCluster, or the namespace is *retired*
 *    before the spare removes anything. Neither is ever undone. So a tenant has at most one taker.
 *
 * The marks of the tenant's objects then follow, and the spare goes without touching them.
 *
 * Both functions take a state with its first three fields. They return true if the plan is
 * complete, and otherwise the VirtualCluster is planned as usual. */
#pragma once

#include "manager/desired_state.h"

/* For a VirtualCluster that is no spare. It also adds the finalizer. */
bool handover_plan_taker(struct plan *plan, const struct caches *caches,
                         const struct desired_state *state);
bool handover_plan_spare(struct plan *plan, const struct caches *caches,
                         const struct desired_state *state);
/* The namespace that a VirtualCluster wishes for, or NULL. */
const char *handover_wish(const json_t *cluster);
