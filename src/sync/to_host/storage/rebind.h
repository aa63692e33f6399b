/* The copy of a claim or a snapshot can outlive its original and pass to another. It keeps its name
 * on the host, so the name of an original does not say which copy is its own. */
#pragma once

#include "sync/to_host/kind.h"

/* On a copy: when it passed to its present original. */
#define ANNOTATION_REBOUND_AT NAMES_DOMAIN "/rebound-at"

/* Call it once `to_host` has stand-ins. */
void rebind_start(struct to_host *to_host);

/* The stand-in that `original` would take over, or NULL. */
json_t *rebind_choose(const struct to_host *to_host, const json_t *original);
/* Gives `original` the copy behind that stand-in. False if there is none. `own` is the copy that it
 * has, or NULL. */
bool rebind_plan(struct plan *plan, const struct to_host *to_host, const json_t *original,
                 const json_t *own);

/* An empty copy for `original`: under the name of `stored` or, without one, a name that is free. */
json_t *rebind_new_copy(const struct to_host *to_host, const json_t *original,
                        const json_t *stored);
/* The name by which the host's objects reach the tenant's claim or snapshot at `key`. NULL while
 * that is unknown, or while the usual name leads to another's data. */
const char *rebind_host_name(const struct syncer *syncer, const struct resource *resource,
                             const char *key);
/* Likewise for the name at `path` in a new copy, which waits until its source has a copy. */
void rebind_rename_source(struct translation *translation, const char *path,
                          const struct resource *resource);
