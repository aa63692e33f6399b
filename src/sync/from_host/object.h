/* Objects that sublet makes in the tenant to show something of the host's. */
#pragma once

#include "sync/syncer.h"

struct from_host_target {
    struct cache *cache; /* the tenant's */
    const char *role;    /* tells the planners of one kind apart */
    const char *fixed;   /* paths that cannot change, so that a change replaces the object */
    bool has_status;     /* as a subresource */
};

/* An empty object at `key` that says what it is. `source` says what it shows. */
json_t *from_host_new(const struct from_host_target *target, const char *key, const char *source);
/* Likewise with the labels, annotations and other fields of `object`, a host's. */
json_t *from_host_copy(const struct from_host_target *target, const char *key,
                       const json_t *object);

/* The source of an object that was shown in this role, else NULL. A user's copy of one is not. */
const char *from_host_source(const json_t *object, const char *role);
/* Whether either side of a change is marked as shown, without parsing. */
bool from_host_in_event(const struct cache_event *event);

/* Makes, updates or, if `wanted` is NULL, removes the object at `key`. One that the tenant made
 * is left alone, and a missing namespace is waited for. */
void from_host_plan(struct plan *plan, const struct syncer *syncer,
                    const struct from_host_target *target, const char *key, json_t *wanted);

/* The top-level fields of `object` but for its type, metadata and status, separated by spaces. */
const char *from_host_content(const json_t *object);

#define FROM_HOST_MIRROR "mirror"
#define FROM_HOST_ENDPOINTS "endpoints"
#define FROM_HOST_ISSUED "answer"
