/* Tells the cluster of this node's CSI drivers and volumes: the CSINode, and the Node's topology
 * labels, node IDs and volumesInUse. A node that has never had a driver sends no request for it. */
#pragma once

#include "node/node.h"

bool csi_report_start(struct node *node, struct err *err);
void csi_report_enqueue(struct node *node);

/* The next `spec.drivers` of a CSINode, given `drivers` as in plugin/watcher.h. An entry cannot
 * change, so one that differs is left out, and comes back in the next round. */
json_t *csi_report_entries(const json_t *stored, const json_t *drivers);
