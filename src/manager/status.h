/* A VirtualCluster's status. */
#pragma once

#include "admin/lifecycle.h"
#include "manager/desired_state.h"

struct vc_status {
    const char *phase, *reason, *message;
};

/* Pending at first, and Updating once the tenant has run. */
struct vc_status vc_status_progress(const struct desired_state *state, const char *reason,
                                    const char *message);
/* How a tenant whose objects are all in place is doing. */
struct vc_status vc_status_judge(const struct caches *caches, const struct desired_state *state,
                                 const struct lifecycle_plan *plan);
void vc_status_plan(struct plan *plan, const struct caches *caches,
                    const struct desired_state *state, struct vc_status vc_status);

/* Sets the gauges of VirtualClusters by phase. NULL sets them to 0. */
void vc_status_measure(const struct caches *caches);
