/* What the machine has, and has left. It reads files: keep it off the loop. */
#pragma once

#include "base/json.h"

/* `order` has `dataDir`, `imageDir`, `cgroupRoot` and `resolvConf`. The result has:
 *   signals     by name, such as "memory.available": {available, capacity}
 *   cpus, cpuMillis, time
 *   info        the part of a Node's nodeInfo that the machine knows
 *   resolvConf, hosts    the text of those files */
json_t *machine_stats_read(const json_t *order);
/* A figure of one of those signals; 0 if it is unknown. */
int64_t machine_stats_signal(const json_t *stats, const char *signal, const char *figure);
/* The address from which the default route leaves, or NULL. */
const char *machine_stats_address(void);
