/* One address for the APIs of a host's tenants. It only reads the host. */
#pragma once

#include "base/json.h"
#include "net/address.h"

struct router_options {
    const char *kubeconfig, *context; /* or NULL */
    const char *domain;
    struct address listen, health_listen;
    int64_t max_per_tenant;
    int64_t shutdown_delay;
};

/* Until it is told to stop. */
bool router_run(const struct router_options *options, struct err *err);
/* Where a tenant's own Service, which may be NULL, leads. False unless it asks for this router. */
bool router_target(const json_t *service, const char *domain, struct address *target);
