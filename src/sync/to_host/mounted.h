/* ConfigMaps and Secrets: each has a copy on the host for as long as something refers to it.
 * The tenant's cache holds the content of those, and of the host's objects that are shown. */
#pragma once

#include "sync/syncer.h"

struct mounted *mounted_start(struct syncer *syncer, const struct resource *resource);

/* Makes the objects in `caches` count as references. `references` gives, for one of them on either
 * side, a `references_key` for each object that it names. */
void mounted_add_users(struct mounted *mounted, struct pair caches, cache_index_with_fn *references,
                       const void *arg);

/* Goes on once the copy of the object at `key` is current, or there is nothing to copy. */
void mounted_await(struct plan *plan, const struct mounted *mounted, const char *key,
                   const json_t *subject);
