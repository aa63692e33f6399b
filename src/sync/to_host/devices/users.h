/* Pods that use ResourceClaims. */
#pragma once

#include "sync/syncer.h"

/* After claims.h has started. */
void device_users_start(struct syncer *syncer);

/* Has `copy` name the claims that were made from templates. Before references are renamed. */
void device_users_translate(const struct syncer *syncer, json_t *copy, const json_t *pod);
/* Whether the host has all of the pod's claims. If one will not come, an Event says why. */
bool device_users_await(struct plan *plan, const struct syncer *syncer, const json_t *pod);
/* Deletes a copy that waits for a claim which has been made again under another name. True if so.
 */
bool device_users_replace(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                          const json_t *copy);
