/* The caches and the executor that a tenant's parts share. workers.h starts and stops them. */
#pragma once

#include "net/loop.h"
#include "sync/syncer.h"
#include "tenant/tenant.h"

struct workers {
    /* These last through sleep. */
    struct cluster *host;
    const char *store;
    bool is_hibernating;
    int64_t hibernated_until;
    struct usage_alarms *usage_alarms;
    bool awaits_nodes; /* as of when it fell asleep */
    void (*on_host_change)(struct tenant *tenant);
    struct timer class_change;
    struct manifests_state {
        bool have_started;
        uint64_t problem_hash; /* or 0 */
        int64_t problem_since;
    } manifests;

    /* The rest is zero while the tenant sleeps. */
    struct kube_client *client;
    struct syncer syncer; /* holds the executor and the tenant's cluster */
    bool is_bootstrapped; /* with private nodes */
};
