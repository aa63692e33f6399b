/* Takes over `--kubelet-dir`, and registers each plugin that puts a socket in its plugins_registry.
 * Device plugins are handed to devices.h.
 *
 * A CSI driver is {name, socket, node_id, max_volumes, topology.segments, capabilities}. The last
 * is a list of numbers. */
#pragma once

#include "node/node.h"

/* `on_drivers` is called when any answer below has changed. A folder that cannot be used, or that
 * another kubelet uses, leaves the node without plugins. */
void plugin_watcher_start(struct node *node, void (*on_drivers)(struct node *node));
void plugin_watcher_stop(struct node *node);

/* By name. */
json_t *plugin_watcher_drivers(const struct node *node);
/* Until each plugin that was there at the start has been asked, absence proves nothing. */
bool plugin_watcher_is_settled(const struct node *node);
