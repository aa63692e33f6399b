/* What each controller is given. registry.h lists them. */
#pragma once

#include "reconcile/reconciler.h"

/* Everything in it outlives the executor. */
struct controllers {
    struct executor *executor;
    struct cluster *tenant;
    struct cluster *host;        /* where pods run: with private nodes, the tenant itself */
    struct admission *admission; /* see admission/admission.h */
    bool is_hibernating;         /* no pod can start */
    const json_t *config;
    const char *tenant_name;
    const char *ca_pem, *ca_key_pem;
    const char *account_key_pem;               /* signs service-account tokens */
    const char *node_ca_pem, *node_ca_key_pem; /* for private nodes' serving certificates */
    /* NULL or 0 until there has been a rotation. */
    const char *former_key_ids; /* of earlier service-account keys, space-separated */
    const char *trusted_pem;    /* every authority of clients that still counts */
    int64_t revoked_before;
    struct usage_alarms *usage_alarms; /* may be NULL */

    /* Shared among them, and set by `controllers_start`. */
    struct usage *usage;
    struct all_caches *caches; /* with MODE_BUILT_IN only */
};
