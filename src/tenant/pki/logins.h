/* The planner that gives the host's users certificates under their own names. Anybody may ask in
 * any name, but the host's RBAC shows the answer only to that user (docs/internals/keys.md). */
#pragma once

#include "reconcile/reconciler.h"
#include "tenant/pki/pki.h"

/* It and its strings outlive the executor. */
struct logins {
    struct cluster *host;
    const char *name;
    const json_t *const *config;
    struct pki_pair authority;
    const char *ca_pem; /* of the server */
};

void logins_start(struct logins *logins, struct executor *executor);
