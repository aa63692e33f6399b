/* Amounts, which are maps from resources' names to quantities, and what a pod needs of them. */
#pragma once

#include "base/json.h"
#include "kube/quantity.h"

/* For these three, absent or malformed reads as zero. */
struct quantity amounts_get(const json_t *amounts, const char *name);
/* Both are rounded up, and capped above any machine's size so that a thousand can be added. */
int64_t amounts_millis(const json_t *amounts, const char *name);
int64_t amounts_units(const json_t *amounts, const char *name);

void amounts_set(json_t *amounts, const char *name, struct quantity quantity);
/* Adds `times` each quantity of `amounts` to `sums`. */
void amounts_add(json_t *sums, const json_t *amounts, int64_t times);
/* Raises each of `highest` to that of `amounts`. */
void amounts_raise(json_t *highest, const json_t *amounts);

/* The most that the pod needs at any one time. `which` is "requests" or "limits". */
json_t *pod_amounts(const json_t *pod, const char *which);
/* BestEffort, Burstable or Guaranteed, by its spec. */
const char *pod_qos(const json_t *pod);
