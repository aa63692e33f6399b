#include "kube/kubeconfig_make.h"

#include <string.h>

static const char *base64(const char *text)
{
    return text_base64(text, strlen(text));
}

static json_t *list_of_one(const char *name, const char *kind, json_t *fields)
{
    return json_pack("[{ss so}]", "name", name, kind, fields);
}

json_t *kubeconfig_of_one(const char *name, const char *server, const char *ca_pem, json_t *user)
{
    json_t *context = json_pack("{ss ss}", "cluster", name, "user", name);
    json_t *cluster =
        json_pack("{ss ss}", "server", server, "certificate-authority-data", base64(ca_pem));

    return json_pack("{ss ss ss so so so}", "apiVersion", "v1", "kind", "Config", "current-context",
                     name, "contexts", list_of_one(name, "context", context), "clusters",
                     list_of_one(name, "cluster", cluster), "users",
                     list_of_one(name, "user", user));
}

json_t *kubeconfig_certificate_user(const char *cert_pem, const char *key_pem)
{
    return json_pack("{ss ss}", "client-certificate-data", base64(cert_pem), "client-key-data",
                     base64(key_pem));
}

json_t *kubeconfig_plugin_user(const char *command, json_t *args, const char *interactive_mode)
{
    return json_pack("{s{ss so so ss}}", "exec", "apiVersion", KUBECONFIG_PLUGIN_API, "command",
                     js_string(command), "args", args, "interactiveMode", interactive_mode);
}
