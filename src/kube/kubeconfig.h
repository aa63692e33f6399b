/* Where an API server is and how to prove who we are, from kubeconfigs or from inside a pod. */
#pragma once

#include "base/json.h"

/* Its strings and trees live in `arena`; those that are not set are NULL. Paths are absolute. */
struct kubeconfig {
    struct arena arena;
    const char *server;
    const char *namespace;
    const char *tls_server_name;
    const char *proxy_url;
    bool insecure;
    const char *ca_pem, *ca_file;
    const char *cert_pem, *cert_file;
    const char *key_pem, *key_file;
    const char *token, *token_file;
    const json_t *exec;
    const json_t *exec_extension; /* the cluster's settings for `exec` */
    const json_t *impersonation;  /* header lines */
};

/* With no `path`: the KUBECONFIG list, then ~/.kube/config, then the pod's service account. With no
 * `context`: the current one. On failure there is nothing to free. */
bool kubeconfig_load(struct kubeconfig *config, const char *path, const char *context,
                     struct err *err);
/* KUBECONFIG, or else ~/.kube/config: paths with colons between. */
const char *kubeconfig_usual_files(void);
/* From a service account's `folder` and the KUBERNETES_SERVICE_ variables. */
bool kubeconfig_load_in_cluster(struct kubeconfig *config, const char *folder, struct err *err);
void kubeconfig_free(struct kubeconfig *config);
