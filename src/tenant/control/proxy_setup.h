/* Puts the proxy of gate/proxy.h behind a tenant's gate, and tells it what the tenant's settings,
 * audit policy and admission allow. */
#pragma once

#include "gate/proxy.h"
#include "tenant/tenant.h"

/* Steps. The first comes once the certificates are there, the second before each start of the API
 * server, and the others between the workers' start and the opening of the gate. */
bool proxy_setup_start(struct tenant *tenant, struct err *err);
void proxy_setup_stop(struct tenant *tenant);
bool proxy_setup_read_audit_policy(struct tenant *tenant, struct err *err);
bool proxy_setup_follow(struct tenant *tenant, struct err *err);
void proxy_setup_unfollow(struct tenant *tenant);
bool proxy_setup_await(struct tenant *tenant, struct err *err);

/* NULL if the gate only relays bytes. */
struct proxy *proxy_setup_proxy(const struct tenant *tenant);
/* After a renewal of certificates. */
void proxy_setup_reload(const struct tenant *tenant);

struct proxy_listener {
    void (*wake)(struct tenant *tenant);
    void (*on_user)(struct tenant *tenant, const char *ip);
};

/* Takes the proxy's calls of those names. A zeroed one ends that. */
void proxy_setup_listen(struct tenant *tenant, struct proxy_listener listener);
