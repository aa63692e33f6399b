/* Holds back the move of a VirtualCluster to another image while that would withdraw something. */
#pragma once

#include "manager/desired_state.h"

/* Plans the upkeep of an accepted order, unless it is held. */
void hold_or_keep(struct plan *plan, const struct fleet *fleet, const struct order *order);
