/* What all host copies of a tenant's objects have in common. The tenant's is the "original". */
#pragma once

#include "sync/syncer.h"

/* Set outside the planners, which leave them as they are (tenant/owner/ownership.h). The first is
 * on copies, and the second on the front Service. */
#define ANNOTATION_REVISION NAMES_DOMAIN "/revision"
#define ANNOTATION_SERVED_BY NAMES_DOMAIN "/served-by"

/* An empty copy that says whose it is. */
json_t *copy_new(const struct syncer *syncer, const struct resource *resource,
                 const json_t *original);
/* Likewise for an object that sublet makes up, in some `role`, for the tenant's object at `key`. */
json_t *copy_new_generated(const struct syncer *syncer, const struct resource *resource,
                           const char *key, const char *role);
/* Adds the original's labels, under keys that mean nothing to the host. */
void copy_add_labels(json_t *copy, const json_t *original);

/* The key of the original, if this is a copy that the syncer made; else NULL. */
const char *copy_origin(const struct syncer *syncer, const json_t *copy);
/* Whether it is of this very object, not of an earlier namesake. */
bool copy_is_of(const json_t *copy, const json_t *original);
/* For a host cache's trigger: queues the key of the original. */
void copy_enqueue_origin(struct reconciler *reconciler, const struct syncer *syncer,
                         struct cache_event *event);

/* Before a create: records which keys outside sublet's own domain `wanted` carries. */
void copy_record_keys(json_t *wanted);
/* Gives `desired`, which starts as the stored object, the labels and annotations of `wanted`. Keys
 * that sublet set before and `wanted` lacks are removed; other programs' keys stay. */
void copy_merge_metadata(json_t *desired, json_t *wanted);
#define COPY_METADATA "metadata.labels metadata.annotations"

/* True, with a warning on `original` if there is one, when `copy` is not the syncer's to touch. */
bool copy_is_foreign(struct plan *plan, const struct syncer *syncer, const json_t *copy,
                     const json_t *original);
/* Whether it was made from this datastore. Others are never deleted: an empty datastore, which
 * lacks every original, must not take pods and volumes with it. */
bool copy_may_delete(const struct syncer *syncer, const json_t *copy);
