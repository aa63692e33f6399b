/* A copy's marks are the labels and annotations that say whose it is. This puts back those that
 * somebody removed, if the host's `managedFields` show that sublet wrote the object. A mark that
 * has another value is never overwritten. */
#pragma once

#include "sync/syncer.h"

/* What an API server makes of sublet's User-Agent. */
#define FIELD_MANAGER "sublet"

struct marks_repair {
    const struct syncer *syncer;
    struct cache *cache;
    const json_t *copy;    /* or NULL */
    const json_t *model;   /* a new copy of the same original; with NULL, only the tenant's label */
    const json_t *subject; /* or NULL */
    /* Plans on if the marks cannot be put back after all. By default, warns on `subject`. */
    void (*otherwise)(struct plan *plan, const struct marks_repair *repair);
};

/* Whether a host object lacks a mark that it would need to count as a copy. */
bool marks_are_missing(const struct resource *resource, struct span object);
/* The object of a change, as it was before if the change took marks away. */
const json_t *marks_last_seen(struct cache_event *event);
/* Whether `copy` was made for `original`, not for an earlier namesake, as far as one can tell. */
bool marks_fit(const json_t *copy, const json_t *original);

/* True if it plans anything, which is then all that the plan should do. */
bool marks_plan_repair(struct plan *plan, struct marks_repair repair);
/* The usual case: the copy of `original`, which may be NULL. */
bool marks_plan_repair_of(struct plan *plan, const struct syncer *syncer, struct cache *cache,
                          const json_t *copy, const json_t *original);

/* Reads `object` from the host, and goes on with `then`. `arg` may be scratch memory. */
void marks_ask_maker(struct plan *plan, struct cache *cache, const json_t *object,
                     void (*then)(struct plan *plan, void *arg, bool by_sublet), void *arg);
