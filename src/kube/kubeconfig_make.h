/* Making kubeconfigs. */
#pragma once

#include "base/json.h"

#define KUBECONFIG_PLUGIN_API "client.authentication.k8s.io/v1"

/* One whose cluster, user and current context are all called `name`. */
json_t *kubeconfig_of_one(const char *name, const char *server, const char *ca_pem, json_t *user);
json_t *kubeconfig_certificate_user(const char *cert_pem, const char *key_pem);
json_t *kubeconfig_plugin_user(const char *command, json_t *args, const char *interactive_mode);
