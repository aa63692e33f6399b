/* The series under upstream's names that dashboards expect of a kubelet itself. */
#pragma once

#include "base/buf.h"
#include "node/node.h"

/* For /metrics. From an inventory (inventory.h), and `disks` as in disk_usage.h. */
void kubelet_metrics_write(const struct node *node, const json_t *inventory, struct buf *out);
/* /metrics/probes. */
void kubelet_metrics_write_probes(const struct node *node, struct buf *out);
