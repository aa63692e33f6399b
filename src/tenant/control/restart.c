#include "tenant/control/restart.h"

#include "tenant/control/proxy_setup.h"
#include "tenant/control/workers.h"
#include "tenant/control/workers_state.h"
#include "tenant/egress/backends.h"
#include "tenant/ha/shared_keys.h"
#include "tenant/lifecycle.h"
#include "tenant/network/dns.h"

bool restart_is_possible(const struct tenant *tenant)
{
    return !tenant->stopping && (tenant->started || !tenant->workers->syncer.executor);
}

/* All in one turn of the loop, so that no request finds the workers missing. */
void restart_workers(struct tenant *tenant, void (*change)(struct tenant *tenant, const void *arg),
                     const void *arg)
{
    struct err err = {0};

    if (!tenant->workers->syncer.executor) {
        change(tenant, arg);
        return;
    }
    backends_detach(tenant);
    proxy_setup_unfollow(tenant);
    tenant_dns_unfollow(tenant);
    workers_stop(tenant);
    change(tenant, arg);
    if (!workers_start(tenant, &err) ||
        (tenant->options.replicated && !shared_keys_keep(tenant, &err)) ||
        !tenant_dns_follow(tenant, &err) || !proxy_setup_follow(tenant, &err)) {
        tenant_fail(tenant, "restart the reconcilers: %s", err.text);
        return;
    }
    backends_attach(tenant);
}
