/* What `serve` and the commands agree on about access to a tenant (docs/internals/keys.md). */
#pragma once

#include "base/digest.h"
#include "contract/names.h"
#include "kube/well_known.h"

/* In the tenant: the groups of the administrator's certificate, and of the host's users. */
#define GROUP_ADMINS "sublet:admins"
#define GROUP_HOST_USERS "sublet:host-users"
/* So that no name on the host means one of the tenant's own accounts. */
#define HOST_USER_PREFIX "host:"

/* The accounts of `connect --role`, by the value of this label. */
#define ROLE_ACCOUNTS_NAMESPACE KUBE_SYSTEM
#define ROLE_ACCOUNTS_LABEL "app.kubernetes.io/managed-by"
#define ROLE_ACCOUNTS_MANAGER "sublet-connect"

/* A ConfigMap on the host. Each key is a request, whose value is the name of a user. */
#define LOGIN_REQUESTS "sublet-logins"
/* The key of POD_STATUS that changes when the credentials are rotated. */
#define LOGIN_AUTHORITY "clientAuthority"
#define LOGIN_PREFIX "sublet-login-"

/* The Secret with the answer: `ca.crt`, `tls.crt`, `tls.key` and `expires`. The name is made from
 * the user's, so no binding that is left from one user's request opens another's answer. */
static inline const char *login_secret_name(const char *request, const char *user)
{
    return scratch_printf(LOGIN_PREFIX "%s", digest_text(32, request, user, NULL));
}
