/* What a new container needs beyond its spec: variables, mounts, and the files behind them. */
#pragma once

#include "node/node.h"

/* In scratch memory, as the fields of cri.proto's ContainerConfig. */
struct container_setup {
    json_t *grant; /* its devices, as in plugin/device_choice.h */
    json_t *envs;
    json_t *command, *args; /* NULL if unset */
    json_t *mounts;         /* as the spec asks: configs.c adds what depends on the runtime */
};

enum setup_state {
    SETUP_READY,
    SETUP_PENDING, /* the pod is queued when that ends */
    SETUP_FAILED,  /* a CreateContainerConfigError; the pod is queued when it is worth a retry */
};

bool setup_start(struct node *node, struct err *err);
void setup_stop(struct node *node);

enum setup_state setup_container(struct node *node, const json_t *pod, const json_t *container,
                                 const json_t *pod_ips, int64_t restart_count,
                                 struct container_setup *setup, struct err *err);
/* Its path on the machine. */
const char *setup_termination_log(const struct node *node, const char *uid, const char *container,
                                  int64_t restart_count);
/* False while it is still at work in the pod's folder. */
bool setup_forget(struct node *node, const char *uid);
