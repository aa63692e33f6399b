/* Has CSI drivers stage and publish the volumes that pods use, and take them down again. What
 * stands in the way is shown as a FailedMount or FailedUnmount Event. */
#pragma once

#include "node/node.h"

/* `on_pod` is called when an answer about that pod has changed, and `on_attached` when that of
 * `csi_volumes_attached` may have. */
bool csi_mounts_start(struct node *node, void (*on_pod)(struct node *node, const char *uid),
                      void (*on_attached)(struct node *node), struct err *err);
void csi_mounts_stop(struct node *node);
/* For a change of the drivers. */
void csi_mounts_retry(struct node *node);

/* `use` is as in requests.h. Asking again changes nothing. */
void csi_mounts_want(struct node *node, const char *uid, const json_t *use);
/* {path, needsGroup} once it is published, else NULL. */
json_t *csi_mounts_published(const struct node *node, const char *uid, const json_t *use);
/* Once nothing of the pod runs, or is bound from its volumes. */
void csi_mounts_release(struct node *node, const char *uid);
/* The UIDs of the pods for which a driver may have something mounted, or soon will. */
json_t *csi_mounts_users(const struct node *node);
