/* The cgroups above containers: kubepods, one for each lower class of service, and one for each
 * pod. The runtime makes the containers' own. Sizes are as in sizing.h. */
#pragma once

#include "node/node.h"

/* systemd has answered about this pod's cgroup, or with NULL about one of those above. */
typedef void cgroups_result_fn(struct node *node, const char *uid);

void cgroups_start(struct node *node, cgroups_result_fn *on_result);
void cgroups_stop(struct node *node);

/* The path of --cgroup-root in each hierarchy. It needs no `cgroups_start`. */
const char *cgroups_root(const struct node *node);
/* The paths of kubepods, and of its two lower classes. */
json_t *cgroups_tiers(const struct node *node);
/* As the runtime takes it. */
const char *cgroups_pod_parent(const struct node *node, const json_t *pod);
/* Adds to a container's sizes that it gets no swap, and on cgroup v2 that an OOM kill ends all of
 * its processes. The pod must have its sandbox. */
void cgroups_confine_container(const struct node *node, const json_t *pod, json_t *sizes);

/* These three are true once the change has taken effect. While systemd is at work they fail with
 * ERR_RETRY: call again after `on_result`. After any other failure, a call is a new try. */

/* Makes it if need be. */
bool cgroups_set_pod(struct node *node, const json_t *pod, const json_t *sizes, struct err *err);
bool cgroups_remove_pod(struct node *node, const char *uid, struct err *err);
/* Bounds all pods together, and weighs the classes by what the `active` pods request. */
bool cgroups_balance(struct node *node, const json_t *capacity, const json_t *allocatable,
                     const json_t *active, struct err *err);
