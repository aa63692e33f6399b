/* `kubectl drain` stops at a pod without a controller. So the copy of a pod that has one gets one.
 *
 * A tenant inside the host has an owner for its pods already (sync/owners.h). Otherwise the copy is
 * given two: the Service in front of sublet, and the ConfigMap of its service links. The host
 * removes a pod once all its owners are gone, so losing either does no harm. */
#pragma once

#include "sync/syncer.h"

/* Brings the owners of `copy`, new or stored, in line with `pod`. */
void drain_owners_set(const struct syncer *syncer, json_t *copy, const json_t *pod);
/* False while a new copy would need a second write to get them. The pod is then planned again. */
bool drain_owners_are_ready(const struct syncer *syncer, const json_t *pod);
void drain_owners_start(struct syncer *syncer);
