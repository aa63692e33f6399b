/* A short-lived certificate for a tenant that runs as a pod, in the name that the host knows its
 * user by. tenant/pki/logins.h is the other side. */
#pragma once

#include "kube/session.h"

/* In scratch memory. */
struct login {
    const char *ca_pem, *cert_pem, *key_pem;
    int64_t expires;
    /* After a failure: the host or the tenant offers this user none. */
    bool is_withheld;
};

/* The user's cache folder keeps it until it is near its end, or the credentials are rotated. */
bool login_obtain(struct session *host, const char *namespace, struct login *login,
                  struct err *err);
/* False for a pipe, such as a shell's <(...), which no other process can read again. */
bool login_plugin_can_read(const char *kubeconfig);
/* A kubeconfig's user that runs `sublet credential`. `kubeconfig` and `context` lead to the host,
 * and may be NULL as for `kubeconfig_load`. */
json_t *login_plugin_user(const char *name, const char *namespace, const char *kubeconfig,
                          const char *context);
/* What that command prints. */
json_t *login_exec_credential(const struct login *login);
