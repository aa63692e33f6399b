/* Makes and keeps the objects of a VirtualCluster whose order was accepted, and reports on them. */
#pragma once

#include "manager/desired_state.h"

void upkeep_plan(struct plan *plan, const struct fleet *fleet, const struct order *order);
