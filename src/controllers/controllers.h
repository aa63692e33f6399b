/* The built-in replacement for kube-controller-manager. */
#pragma once

#include "reconcile/reconciler.h"

/* Everything in it outlives the executor. */
struct controllers {
    struct executor *executor;
    struct cluster *tenant;
    struct cluster *host;        /* where pods run: with private nodes, the tenant itself */
    struct admission *admission; /* see reconcile/admission.h */
    const json_t *config;
    const char *tenant_name;
    const char *ca_pem, *ca_key_pem;
    const char *account_key_pem;               /* signs service-account tokens */
    const char *node_ca_pem, *node_ca_key_pem; /* for private nodes' serving certificates */
};

/* The reconcilers belong to the executor. */
void controllers_start(const struct controllers *controllers);
/* Only those that kube-controller-manager lacks. */
void controllers_start_beside_upstream(const struct controllers *controllers);
/* For a tenant with private nodes: the first in place of `controllers_start`, and the second in
 * addition to either of the above. */
void controllers_start_private(const struct controllers *controllers);
void controllers_start_private_beside_upstream(const struct controllers *controllers);
