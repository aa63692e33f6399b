/* One planner for every kind whose spec goes down to the host and whose status comes back up. */
#pragma once

#include "sync/to_host/translation.h"

struct to_host *to_host_start(struct syncer *syncer, struct to_host_kind kind);
void to_host_plan_create(struct plan *plan, const struct translation *translation);
/* Copies the Secrets and ConfigMaps that `references` finds (see mounted.h), before their users.
 * It is given `to_host`. */
void to_host_add_references(struct to_host *to_host, cache_index_with_fn *references);
