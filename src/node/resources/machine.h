/* The machine and its runtime as they were last seen. Each `check_period` they are looked at again.
 * Trees are in scratch memory. */
#pragma once

#include "node/node.h"

struct machine_listener {
    void (*on_stats)(struct node *node);
    void (*on_runtime_problem)(struct node *node); /* it has changed */
    void (*on_runtime_lost)(struct node *node);
};

bool machine_start(struct node *node, struct machine_listener listener, struct err *err);
void machine_stop(struct node *node);

/* As machine_stats.h describes them. */
json_t *machine_last_stats(const struct node *node);
/* {cpu, memory, ephemeral-storage, pods} and the devices, as quantities. */
json_t *machine_capacity(const struct node *node);
json_t *machine_allocatable(const struct node *node);
/* A list of IP addresses, never empty. */
json_t *machine_addresses(const struct node *node);

/* NULL until the runtime has been asked. Then "" if pods can run, or else why not. */
const char *machine_runtime_problem(const struct node *node);
/* Such as "containerd://1.7.0", or "". */
const char *machine_runtime_version(const struct node *node);
