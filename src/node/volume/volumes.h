/* Keeps each pod's volumes on disk, and up to date. Whenever an answer here changes, the pod is
 * queued. What stands in a volume's way is shown as a FailedMount Event. */
#pragma once

#include "node/node.h"
#include "node/volume/desired.h"

/* `vacate` is asked before a pod's folder is cleared: false while other work goes on in it. */
bool volumes_start(struct node *node, bool (*vacate)(struct node *node, const char *uid),
                   struct err *err);
void volumes_stop(struct node *node);

void volumes_enqueue(struct node *node, const char *uid);
/* For each plan of a pod that should run. */
void volumes_prepare(struct node *node, const json_t *pod);
/* True once all are in place, and from then on. */
bool volumes_are_ready(const struct node *node, const char *uid);
/* NULL, or why the pod can never run here: a claim turned out to need what this node lacks. */
const char *volumes_rejection(const struct node *node, const char *uid);
/* Once none of its containers runs. */
void volumes_release(struct node *node, const char *uid);
/* True when nothing of it is mounted. */
bool volumes_are_released(const struct node *node, const char *uid);
/* Removes the folder and the logs of each of these pods, and of those met here, that is gone. */
void volumes_purge_gone(struct node *node, const json_t *uids_on_disk);

const char *volumes_folder(const struct node *node, const char *uid);
/* By name, {isOwn, relabel, readOnly} of those that are in place, with a `path` or a `device`. */
json_t *volumes_made(const struct node *node, const char *uid);
/* Adds a container's raw block volumes to the `devices` of `config`. */
bool volumes_add_devices(const struct node *node, const char *uid, const json_t *container,
                         json_t *config, struct err *err);
