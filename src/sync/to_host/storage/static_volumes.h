/* PersistentVolumes that are made in the tenant. They never reach the host, and neither does a
 * claim that binds to one. Only a claim without a copy can, so they decide nothing about the
 * host's. */
#pragma once

#include "sync/to_host/kind.h"

/* On a claim that the host has bound: the tenant's name. A clone has another, and its claims start
 * afresh, as its pods do. */
#define ANNOTATION_BOUND_IN NAMES_DOMAIN "/bound-in"

/* Call it once `claims` has stand-ins. */
void static_volumes_start(struct to_host *claims);

/* These two are for a claim that has no copy. Whether it has, had or is to get such a volume. */
bool static_volumes_serve(const struct to_host *claims, const json_t *claim);
void static_volumes_plan_claim(struct plan *plan, const struct to_host *claims,
                               const json_t *claim);

/* The one that the tenant's claim at `key` is bound to, or NULL. */
json_t *static_volumes_of_claim(const struct syncer *syncer, const char *key);
/* Why no pod can mount it, or NULL. */
const char *static_volumes_obstacle(const json_t *config, const json_t *volume);
/* In the copy of `pod`, puts the source of each one that it can mount in place of the claim. */
void static_volumes_mount(const struct syncer *syncer, json_t *copy, const json_t *pod);
