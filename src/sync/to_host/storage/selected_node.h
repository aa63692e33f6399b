/* A scheduler names a node on a claim that waits for its first consumer, and binds the pod only
 * once the claim is bound. The host's provisioner must hear that choice from a scheduler in the
 * tenant. */
#pragma once

#include "sync/to_host/kind.h"

/* `desired` is the tenant's claim with the annotations of its copy. */
void selected_node_plan(struct plan *plan, const struct translation *translation, json_t *desired);
