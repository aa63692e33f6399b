/* Where a tenant runs as a pod, its own ConfigMaps own its copies (contract/own_objects.h). Whoever
 * removes those, be it Helm, a prune or the manager, thereby has the host remove the copies. */
#pragma once

#include "sync/syncer.h"

/* Gives a new copy its owner, if the host has that. */
void owners_set(struct cluster *host, json_t *copy);
/* Adds the owner to a stored object that was made without one. True if there is anything to send.
 */
bool owners_plan(struct plan *plan, const struct syncer *syncer, struct cache *cache,
                 const json_t *stored);

/* Whether pods have lost their owner, so that the host is taking them away. */
bool owners_are_pausing(const struct syncer *syncer);
/* Whether a pod that the host lacks went with a pause or a hibernation, and has no controller to
 * replace it. */
bool owners_paused_pod(const struct syncer *syncer, const json_t *pod);
/* Has the pods planned again when their owner comes back. */
void owners_start(struct syncer *syncer);
