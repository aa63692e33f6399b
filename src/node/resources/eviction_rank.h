/* Which pod to evict, and in what words. Nothing here does I/O.
 *
 * `usage` has, by pod UID: `containers`, by name {memory, disk}, and `volumes`, by name the bytes
 * of an emptyDir on disk. */
#pragma once

#include "base/json.h"

/* Whether any of the pod's use of the disk has a limit. */
bool eviction_rank_has_disk_limit(const json_t *pod);
/* NULL, or the message for a pod that has passed such a limit. */
const char *eviction_rank_over_limit(const json_t *pod, const json_t *usage);

/* The first of `pods` to go for lack of "memory", "ephemeral-storage" or anything else: one that
 * uses more than it requested, then the lowest priority, then the largest excess. Or NULL. */
const json_t *eviction_rank_first(const json_t *pods, const json_t *usage, const char *resource);
const char *eviction_rank_message(const json_t *pod, const json_t *usage, const char *resource,
                                  int64_t threshold, int64_t available);
