/* What a tenant may use, given the limits of the place where it runs. */
#pragma once

#include "base/cgroup_limits.h"
#include "base/json.h"

/* "NAME=VALUE" for each of Go's settings that a Kubernetes program should have, unless the
 * environment has it already. `cpus` is how many the process may run on. */
json_t *budget_go_settings(struct cgroup_limits limits, int64_t cpus);
/* Likewise for this process. */
json_t *budget_own_go_settings(void);

/* In bytes; 0 is unknown. */
struct capacity {
    int64_t memory, disk, claim;
};

/* The default of `store.quota`, in bytes. */
int64_t budget_store_quota(struct capacity capacity);
/* This process's. `settings` are the pod's, or NULL. */
struct capacity budget_capacity(const char *data_dir, const json_t *settings);
