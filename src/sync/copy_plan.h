/* The whole plan for a copy that has no status to bring back. */
#pragma once

#include "sync/syncer.h"

/* Makes, updates or, if `wanted` is NULL, removes a copy whose `owned` paths are all the
 * tenant's, as are the keys of its metadata that sublet sets. `copy` and `subject` may be NULL. */
void copy_plan(struct plan *plan, const struct syncer *syncer, struct cache *cache,
               const json_t *copy, json_t *wanted, const char *owned, const json_t *subject);
