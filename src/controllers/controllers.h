/* The built-in replacement for kube-controller-manager. */
#pragma once

#include "reconcile/reconciler.h"

/* Everything in it outlives the executor. */
struct controllers {
    struct executor *executor;
    struct cluster *tenant;
    struct cluster *host;        /* for what only the host knows, such as usage */
    struct admission *admission; /* see reconcile/admission.h */
    const json_t *config;
    const char *tenant_name;
    const char *ca_pem, *ca_key_pem;
    const char *account_key_pem; /* signs service-account tokens */
};

/* The reconcilers belong to the executor. */
void controllers_start(const struct controllers *controllers);
/* Only those that kube-controller-manager lacks. */
void controllers_start_beside_upstream(const struct controllers *controllers);
