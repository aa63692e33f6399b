/* A copy that may hold data is deleted only when its original was seen being deleted. A finalizer
 * keeps that in the tenant's store until the host has been told. */
#pragma once

#include "sync/to_host/kind.h"

#define FINALIZER_HOST_COPY NAMES_DOMAIN "/host-copy"

/* Gives an original the finalizer. A refusal holds nothing up. */
void deletion_plan_finalizer(struct plan *plan, const struct to_host *to_host,
                             const json_t *original);
/* For the trigger of the originals. It remembers a deletion whose finalizer someone removed. */
void deletion_note(struct to_host *to_host, const struct cache_event *event);
/* Whether it is being deleted, and only that finalizer is left. */
bool deletion_is_due(const json_t *original);
/* Whether the original of `copy` was seen being deleted, and nothing but sublet still holds it. */
bool deletion_was_seen(const struct to_host *to_host, const json_t *copy);
/* Lets an object that is being deleted go, and leaves the host as it is. `object` may be NULL. */
void deletion_plan_without_host(struct plan *plan, struct cache *cache, const json_t *object);
