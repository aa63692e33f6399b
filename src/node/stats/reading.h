/* Adds the kernel's figures to an inventory (inventory.h). It reads files: keep it off the loop.
 *
 * Each tier, pod, sandbox and container gets its `id`, and `use` as in cgroup_stats.h if its cgroup
 * is there. So do two new entries: `root`, and `self` for the node's own process. The root and each
 * sandbox get `interfaces`: a list of {name, rx, tx}, where both have bytes, packets, errors and
 * dropped. `machine` is as in machine_stats.h, with `use` and `booted`. */
#pragma once

#include "base/json.h"

void reading_take(json_t *inventory);
/* Likewise, and each `use` also gets `cpu.rate`, in nanocores. `before` is what the last call
 * returned, or NULL. If that is too old or too recent to give a rate, it waits for half a second.
 */
json_t *reading_take_with_rates(json_t *inventory, const json_t *before);

/* The root, the tiers, the pods, the sandboxes and the containers; not copied. */
json_t *reading_cgroups(const json_t *inventory);
/* From the text of /proc/PID/net/dev. */
json_t *reading_interfaces(const char *text);
