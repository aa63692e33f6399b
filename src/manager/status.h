/* A VirtualCluster's status. */
#pragma once

#include "manager/desired_state.h"

#define VERDICT_PHASES "Pending Running Updating Paused Error Deleting"

struct verdict {
    const char *phase, *reason, *message;
};

/* Pending at first, and Updating once the tenant has run. */
struct verdict verdict_progress(const struct order *order, const char *reason, const char *message);
/* How a tenant whose objects are all in place is doing. `obstacle` is why its pod cannot be made,
 * or NULL. */
struct verdict verdict_judge(const struct fleet *fleet, const struct order *order,
                             const char *obstacle);
void verdict_plan(struct plan *plan, const struct fleet *fleet, const struct order *order,
                  struct verdict verdict);
