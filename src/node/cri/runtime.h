/* What the container runtime holds, by pod UID. It is listed each second, and a pod whose part of
 * the list has changed is read again and queued. Trees are in scratch memory. */
#pragma once

#include "node/node.h"

enum {
    RUNTIME_DRIVER_SYSTEMD = 0 /* as `linux.cgroup_driver` in the traits */
};

struct runtime_listener {
    void (*on_pod)(struct node *node, const char *uid); /* it has been read */
    void (*on_all)(struct node *node); /* the runtime can be listed, at last or again */
};

bool runtime_start(struct node *node, struct err *err);
/* Once, before the loop runs. */
void runtime_subscribe(struct node *node, struct runtime_listener listener);
void runtime_stop(struct node *node);

/* Why the runtime cannot be listed, or NULL. What was last seen stays readable. */
const char *runtime_problem(const struct node *node);
/* Whether it has been listed, and this pod has been read since it last changed. */
bool runtime_knows(const struct node *node, const char *uid);
bool runtime_is_listed(const struct node *node);
/* The replies to "Status", "Version" and "RuntimeConfig", merged, from when the runtime last came
 * up. */
json_t *runtime_traits(const struct node *node);

json_t *runtime_uids(const struct node *node);
/* Newest first: each a SandboxStatusReply.Status of cri.proto. */
json_t *runtime_sandboxes(const struct node *node, const char *uid);
/* By name, then newest first: each a ContainerStatusReply.Status, with `sandbox_id`. Of its
 * `mounts`, only images and recursively read-only ones are kept. The `message` of one that has
 * exited includes its termination message. */
json_t *runtime_containers(const struct node *node, const char *uid);
/* Likewise of every pod. */
json_t *runtime_all_containers(const struct node *node);

/* After a call that changed the pod: `runtime_knows` is false until it has been read again. */
void runtime_refresh(struct node *node, const char *uid);
