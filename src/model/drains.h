/* What keeps a tenant from pinning a host's node (isolation.drains). */
#pragma once

#include "base/json.h"

/* `seconds`, or isolation.drains.maxGracePeriod if that is less. */
int64_t drains_cap_grace(const json_t *config, int64_t seconds);
/* Caps the grace periods of a pod and its probes, and the sleeps that must fit in them. True if
 * that changed anything. */
bool drains_cap_pod(const json_t *config, json_t *pod);
/* The host's minAvailable for a budget that wants `wanted` of `expected` pods (0: unknown). */
int64_t drains_min_available(const json_t *config, int64_t wanted, int64_t expected);
/* Whether a node is cordoned, or tainted by an autoscaler that is about to empty it. */
bool drains_is_cordoned(const json_t *node);
