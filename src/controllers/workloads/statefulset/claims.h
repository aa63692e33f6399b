/* The claims that a StatefulSet's pods get from its volumeClaimTemplates. */
#pragma once

#include "reconcile/plan.h"

/* One ordinal of a set, whether or not it has a pod. */
struct claimant {
    struct plan *plan;
    struct cache *claims;
    const json_t *set;
    const char *pod_name;
};

/* The first word of an Event, such as "create", as the tenant's version spells it. */
const char *claims_event_verb(const struct cache *cache, const char *verb);
/* "TEMPLATE-OWNER". */
const char *claims_name(const json_t *template, const char *owner_name);
/* Puts a volume for each claim into `pod`. */
void claims_mount(const json_t *set, json_t *pod);

/* Whether a new pod must wait for claims that are on their way out. */
bool claims_are_leaving(const struct claimant *claimant);
/* Plans the missing claims, and returns how many. */
size_t claims_create(const struct claimant *claimant);
/* Gives the claims the owner that the retention policy asks for, and returns how many change.
 * `surplus_pod` is the ordinal's pod if it is being scaled away, else NULL. */
size_t claims_retain(const struct claimant *claimant, const json_t *surplus_pod);
