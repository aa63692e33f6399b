/* Short-lived credentials for a role of the tenant's: a token of an account that has only that. */
#pragma once

#include "kube/session.h"

struct role_request {
    const char *role;      /* a ClusterRole */
    const char *namespace; /* the one in which it holds, or NULL for all */
    int64_t lifetime;
};

/* `tenant` is the administrator's session. Returns a kubeconfig's user. */
json_t *role_token_request(struct session *tenant, const struct role_request *request,
                           struct err *err);
