/* The planner that lowers the requests of the tenant's own pod while it sleeps, and raises them
 * when it wakes. Nothing waits for either. */
#pragma once

#include "reconcile/reconciler.h"

/* All of it outlives the executor. */
struct own_requests {
    struct cluster *host;
    const char *pod, *pod_uid;
    const json_t *awake, *asleep; /* the requests for each state */

    bool is_asleep;
    struct reconciler *reconciler; /* set by `own_requests_start` */
};

void own_requests_start(struct own_requests *self, struct executor *executor);
void own_requests_set_asleep(struct own_requests *self, bool is_asleep);
