/* The tenant's reconcilers, and the caches and the executor that they share. */
#pragma once

#include "net/loop.h"
#include "sync/syncer.h"
#include "tenant/tenant.h"

struct workers {
    /* These last through sleep. */
    struct cluster *host;
    char *store;
    void (*on_host_change)(struct tenant *tenant);

    /* The rest is zero while the tenant sleeps. */
    struct kube_client *client;
    struct syncer syncer; /* holds the executor and the tenant's cluster */
    struct timer check;
    tenant_done done;
};

/* Two steps. The first starts to watch the host; the second lasts while the tenant is awake. */
bool workers_prepare(struct tenant *tenant, struct err *err);
void workers_free(struct tenant *tenant);
void workers_start(struct tenant *tenant, tenant_done done);
void workers_stop(struct tenant *tenant);

/* In place of the second, for a tenant with private nodes. Such a tenant is its own host, and its
 * syncer only holds what the parts share. */
void workers_start_private(struct tenant *tenant, tenant_done done);
void workers_stop_private(struct tenant *tenant);

/* Calls `notify` once, when the host next changes in a way that concerns the tenant. */
void workers_watch_host(struct tenant *tenant, void (*notify)(struct tenant *tenant));
/* The key of the tenant's pod that has this address, or NULL. */
const char *workers_pod_at(const struct tenant *tenant, const char *ip);
