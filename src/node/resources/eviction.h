/* Evicts pods when the machine runs short, or when they pass a limit on their use of the disk. */
#pragma once

#include "node/node.h"

bool eviction_start(struct node *node, struct err *err);
void eviction_stop(struct node *node);
/* After each reading of the machine's stats. */
void eviction_check(struct node *node);

/* `condition` is MemoryPressure, DiskPressure or PIDPressure. Each lingers after its cause. */
bool eviction_pressure(const struct node *node, const char *condition);
/* NULL, or the message of a pod that is to end at once as Evicted. It is queued when chosen. */
const char *eviction_message(const struct node *node, const char *uid);
