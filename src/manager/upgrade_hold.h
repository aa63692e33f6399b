/* Holds back the move of a VirtualCluster to another image while that would withdraw something. */
#pragma once

#include "manager/desired_state.h"

/* Applies a desired state that was accepted, unless its upgrade is held. */
void upgrade_hold_plan(struct plan *plan, const struct caches *caches,
                       const struct desired_state *state);
