/* The operator: one process of several leads, and runs the planners of caches.h. */
#pragma once

#include "manager/policy.h"
#include "net/address.h"

#define MANAGER_LEASE "sublet-manager"

struct manager_options {
    const char *kubeconfig, *context; /* or NULL, as for kubectl */
    const char *namespace;            /* of the Lease; NULL for the context's or the pod's */
    bool installs_definitions;
    struct address health_listen;
    struct policy policy;
};

/* Until SIGTERM or SIGINT. */
bool manager_run(const struct manager_options *options, struct err *err);
