/* Makes and keeps the objects of a VirtualCluster whose settings were accepted, and reports on
 * them. */
#pragma once

#include "manager/desired_state.h"

void upkeep_plan(struct plan *plan, const struct caches *caches, const struct desired_state *state);
