/* The tenant's reconcilers, and the caches and the executor that they share. */
#pragma once

#include "net/loop.h"
#include "sync/syncer.h"
#include "tenant/tenant.h"

struct workers {
    struct kube_client *client;
    struct syncer syncer; /* holds the executor and both clusters */
    struct cache *namespaces, *host_pods;
    struct timer check;
    tenant_done done;
};

void workers_start(struct tenant *tenant, tenant_done done);
void workers_stop(struct tenant *tenant);
