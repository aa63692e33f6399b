/* The size and selector of any kind that can be scaled. Built-in kinds come from their caches,
 * others from their scale subresource. A `reference` has apiVersion, kind and name. */
#pragma once

#include "reconcile/reconciler.h"

struct scale {
    const char *error; /* if set, nothing from `path` on is */
    bool is_missing;   /* the error is that there is no such object */
    bool may_pass;     /* or that a request failed, so that it is worth trying again */
    const char *path, *uid, *version;
    int64_t replicas, current_replicas;
    const char *selector_text;
    const json_t *selector; /* NULL if the text is empty or malformed */
};

/* Call it once for a reconciler that reads scales. `trigger` may be NULL; it sees the changes of
 * the built-in kinds. */
void scale_watch(struct reconciler *reconciler, struct cluster *cluster, trigger_fn *trigger);
/* The cache of a built-in kind, or NULL. */
struct cache *scale_cache(struct cluster *cluster, const json_t *reference);

/* Both call `then` once, at once or later in the plan. */
typedef void scale_fn(struct plan *plan, void *arg, const struct scale *scale);
void scale_read(struct plan *plan, struct cluster *cluster, const char *namespace,
                const json_t *reference, scale_fn *then, void *arg);

/* One of `resource` and `error` is NULL. */
typedef void scale_kind_fn(struct plan *plan, void *arg, const struct resource *resource,
                           const char *error, bool may_pass);
void scale_find_kind(struct plan *plan, struct cluster *cluster, const json_t *reference,
                     scale_kind_fn *then, void *arg);
/* Such as "deployments.apps". */
const char *scale_kind_id(const struct resource *resource);
