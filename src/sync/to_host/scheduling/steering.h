/* The host's scheduler cannot see the labels, taints and cordons that a tenant gives its Nodes. So
 * a copy says the same in a node affinity that names nodes. That only ever narrows what the host
 * allows. */
#pragma once

#include "sync/syncer.h"

/* On a copy that the tenant steers or has bound: a digest of what that comes to. */
#define ANNOTATION_PLACEMENT NAMES_DOMAIN "/placement"

void steering_start(struct syncer *syncer);

/* Rewrites the node selector and node affinity of `copy`, if anything of the tenant's bears on it.
 */
void steering_translate(const struct syncer *syncer, json_t *copy, const json_t *pod);
/* A copy's affinity cannot change. So this deletes a copy that has no node yet and would now be
 * made differently. True if it is such a copy. */
bool steering_replace(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                      const json_t *copy);
/* Whether the toleration covers a taint that the tenant has put on a Node. */
bool steering_uses_toleration(const struct syncer *syncer, const json_t *toleration);
