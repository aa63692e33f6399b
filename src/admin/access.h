/* The administrator's way into a tenant that runs as a pod. Its steps come in this order. */
#pragma once

#include "admin/tenant_lookup.h"
#include "kube/streams/forwarder.h"

struct route {
    const char *server;   /* NULL if it is not exposed */
    const char *tls_name; /* or NULL for the server's own */
};

struct admin {
    struct session host; /* opened by the caller */
    /* Set by the caller, for a certificate in its own name. Cleared if it is offered none. */
    bool is_personal;
    struct session tenant;
    struct tenant_lookup found;
    struct route route;
    struct forwarder *forwarder;
    const char *ca_pem, *cert_pem, *key_pem;
};

/* Waits until the tenant is ready, and gets credentials. */
bool admin_find(struct admin *admin, const char *name, struct err *err);
/* Makes the route the URL of its settings, else its load balancer, else its node port. */
bool admin_route(struct admin *admin, struct err *err);
/* Makes the route a port-forward. Port 0 in `local` becomes the one that was chosen. */
bool admin_forward(struct admin *admin, struct address *local, struct err *err);
/* Opens `tenant`. That may wake it, which may take longer than a client waits. */
bool admin_reach(struct admin *admin, struct err *err);
void admin_close(struct admin *admin);
