/* Spreads endpoints over EndpointSlices. An endpoint stays in its slice and in its place, so that
 * one change rewrites one slice. */
#pragma once

#include "controllers/controllers.h"

/* The caller fills in the first part; it all lasts for one plan. */
struct slices {
    struct cache *cache;
    const char *manager; /* the value of the managed-by label */
    size_t capacity;
    const json_t *owner, *labels;
    const json_t *annotations; /* NULL leaves them alone */
    int64_t changed_at;        /* 0: not recorded */

    struct arena *arena;
    json_t *groups;
};

void slices_begin(struct slices *slices);
/* Both copy what they need, so they may be called in an inner scratch scope. The second asks for an
 * empty slice if the family has no endpoint. */
void slices_add(struct slices *slices, const char *family, const json_t *ports,
                const json_t *endpoint);
void slices_add_placeholder(struct slices *slices, const char *family);
/* Makes the manager's slices of the Service at `key` hold just what was added. */
void slices_plan(struct plan *plan, const struct slices *slices, const char *key);

/* Indexes the cache. */
struct cache *slices_cache(struct cluster *tenant);
/* A trigger on it, whose argument is a manager: queues the Service of one of its slices. */
trigger_fn slices_enqueue;
