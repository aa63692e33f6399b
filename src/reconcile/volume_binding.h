/* Binds a claim to a volume of the same cluster, for the binder and for the syncer.
 *
 * A binding is four writes, any of which a crash may follow: the volume's claimRef, the claim's
 * volumeName, the volume's phase and the claim's. The first settles a race between claims. */
#pragma once

#include "reconcile/plan.h"

struct binding_caches {
    struct cache *claims, *volumes;
};

/* For a claim that has been matched with `volume`. */
void volume_binding_plan_bind(struct plan *plan, const struct binding_caches *caches,
                              const json_t *claim, const json_t *volume);
/* For one that has not. */
void volume_binding_plan_pending(struct plan *plan, const struct binding_caches *caches,
                                 const json_t *claim);
/* For one that names a volume, or has been bound. `volume` is NULL if there is none of that name.
 */
void volume_binding_plan_claim(struct plan *plan, const struct binding_caches *caches,
                               const json_t *claim, const json_t *volume);
/* Keeps the volume's phase, and undoes a binding that came to nothing. */
void volume_binding_plan_volume(struct plan *plan, const struct binding_caches *caches,
                                const json_t *volume);
