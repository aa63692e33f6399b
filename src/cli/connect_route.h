/* Where an exposed tenant is reached from outside the host. */
#pragma once

#include "admin/tenant_lookup.h"

/* In every tenant's certificate, unlike an address that the host hands out. */
#define ROUTE_TLS_NAME "kubernetes.default.svc"

struct route {
    const char *server;   /* NULL if it is not exposed */
    const char *tls_name; /* or NULL for the server's own */
};

/* Its external URL or Ingress name, else its load balancer, else its node port. */
bool connect_route(struct session *session, const struct tenant_lookup *found, struct route *route,
                   struct err *err);
