/* What a pod, Service, volume claim or ResourceClaim costs a ResourceQuota. Objects that cost the
 * same have equal charges:
 * {"usage": {NAME: QUANTITY}, "scopes": {SCOPE: [VALUE]}}, and for a terminating pod "until", the
 * time from which only its count is left. */
#pragma once

#include "base/json.h"

json_t *charge_of(const json_t *object);
/* Where a DeviceClass stands for an extended resource, its claims count as requests for that too.
 * `sums` is the total of a namespace's usage. */
void charge_add_extended(json_t *sums, const json_t *device_class);
/* Whether the quota's scopes take it in. */
bool charge_is_in_scope(const json_t *charge, const json_t *quota);
/* Whether charges are what a key of `spec.hard` counts. */
bool charge_covers(const char *name);
