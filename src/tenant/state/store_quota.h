/* How much a tenant may store, given the limits of the place where it runs. */
#pragma once

#include "base/json.h"

/* In bytes; 0 is unknown. */
struct capacity {
    int64_t memory, disk, claim;
};

/* The default of `store.quota`, in bytes. */
int64_t store_quota_default(struct capacity capacity);
/* This process's. `settings` are the pod's, or NULL. */
struct capacity store_quota_capacity(const char *data_dir, const json_t *settings);
