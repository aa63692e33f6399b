/* What a node's volumes, logs and containers take on disk. Walking folders can take long, and a
 * network volume can hang, so this is measured apart from all else, and kept for a while.
 *
 * The result has `node` and `images`, `folders` by path, and `layers` by container ID. Each is a
 * FsStats of the Summary API. The first two also have `device`, and a folder that lies on the
 * node's own disk has `isLocal`. */
#pragma once

#include "node/node.h"

/* `on_measured` follows each measurement, in a scratch scope. */
struct disk_usage *disk_usage_new(struct node *node, void (*on_measured)(void *arg), void *arg);
void disk_usage_free(struct disk_usage *usage);

/* Starts to measure the folders of an inventory (inventory.h), unless the last result is recent.
 * Returns how much longer a new result is worth waiting for, or 0. */
int64_t disk_usage_refresh(struct disk_usage *usage, const json_t *inventory);
/* In scratch memory, or NULL. */
json_t *disk_usage_last(const struct disk_usage *usage);

/* Such as "/dev/sda" for "8:0", or else the numbers. It reads a file. */
const char *disk_usage_device(const char *numbers);
