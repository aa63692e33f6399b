/* `status.loadBalancer`, which a controller on either side may write for a Service or an Ingress.
 */
#pragma once

#include "reconcile/plan.h"

/* As `plan_update_with`, from the status of `copy` to that of `original`. But if the host has no
 * address, one that a controller in the tenant wrote stays. */
void load_balancer_plan_status(struct plan *plan, struct cache *cache, const json_t *original,
                               const json_t *copy, struct action_options options);
