/* Ends a node's pods, the least important first, before the machine shuts down.
 *
 * `options.shutdown_stages` is a list of {priority, period}, by rising priority. A pod belongs to
 * the last stage whose priority it reaches, or else to the first. With no stage, nothing is done.
 */
#pragma once

#include "node/node.h"

/* As upstream's shutdownGracePeriod and shutdownGracePeriodCriticalPods, in milliseconds. */
json_t *shutdown_stages_of(int64_t period, int64_t critical_part);
/* From such as "0=30s,1000=10s"; NULL if malformed. */
json_t *shutdown_stages_parse(const char *text);

/* `on_change` follows each change of `node->is_shutting_down`. */
bool shutdown_start(struct node *node, void (*on_change)(struct node *node), struct err *err);
void shutdown_stop(struct node *node);
