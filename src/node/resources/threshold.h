/* Eviction thresholds: a map from a signal, such as "memory.available", to "100Mi" or "10%". */
#pragma once

#include "base/json.h"

#define THRESHOLDS_USUAL                                                                           \
    "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,"      \
    "imagefs.inodesFree<5%"

/* From text like the above. NULL if it is malformed. */
json_t *thresholds_parse(const char *text);
/* In bytes, inodes or processes; 0 if the signal has none. */
int64_t threshold_level(const json_t *thresholds, const json_t *stats, const char *signal);
