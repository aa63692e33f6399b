#include "kube/auth/plugin.h"

#include "base/yaml.h"
#include "proc/process.h"

#include <string.h>

static const char *exec_info(const struct kubeconfig *config, const char *ca_pem)
{
    json_t *info = json_pack("{sssss{sb}}", "apiVersion", js_str(config->exec, "apiVersion"),
                             "kind", "ExecCredential", "spec", "interactive", false);

    if (js_bool(config->exec, "provideClusterInfo")) {
        json_t *cluster = js_ensure(info, "spec.cluster");

        js_set_str(cluster, "server", config->server);
        js_set_str(cluster, "tls-server-name", config->tls_server_name);
        js_set_str(cluster, "proxy-url", config->proxy_url);
        js_set_str(cluster, "certificate-authority-data",
                   *ca_pem ? text_base64(ca_pem, strlen(ca_pem)) : NULL);
        js_set(cluster, "insecure-skip-tls-verify", config->insecure ? json_true() : NULL);
        js_set(cluster, "config", js_copy(config->exec_extension));
    }
    return js_dump(info);
}

static char **environment(const struct kubeconfig *config, const char *ca_pem)
{
    json_t *added = json_object();

    JS_EACH (variable, js_get(config->exec, "env"))
        json_object_set(added, js_str(variable, "name"), js_string(js_str(variable, "value")));
    js_set_str(added, "KUBERNETES_EXEC_INFO", exec_info(config, ca_pem));
    return process_environment(added);
}

struct command *plugin_start(const struct kubeconfig *config, const char *ca_pem,
                             struct command_spec spec, struct err *err)
{
    const char *hint = js_str(config->exec, "installHint");
    json_t *words = COMMAND(js_str(config->exec, "command"));

    json_array_extend(words, js_get(config->exec, "args"));
    spec.words = words;
    spec.env = environment(config, ca_pem);

    struct command *command = command_start(&spec, err);
    if (!command && err->kind == ERR_NOT_FOUND)
        err_set(err, ERR_NOT_FOUND, "not found; %s",
                *hint ? text_one_line(text_replace(hint, "\n", " "))
                      : "install it, or add its folder to PATH");
    return command;
}

bool plugin_read_answer(const struct kubeconfig *config, const char *output,
                        struct plugin_answer *answer, struct err *err)
{
    const char *version = js_str(config->exec, "apiVersion");
    struct yaml_tree tree;

    if (!yaml_parse(&tree, output, strlen(output), err) ||
        !js_is(tree.root, "kind", "ExecCredential"))
        return err_set(err, ERR_INVALID,
                       "its output is not an ExecCredential; run it by hand to see why");
    if (!js_is(tree.root, "apiVersion", version))
        return err_set(err, ERR_INVALID,
                       "it does not answer in %s; correct exec.apiVersion in the kubeconfig",
                       version);

    const json_t *status = js_get(tree.root, "status");
    *answer = (struct plugin_answer){
        js_str(status, "token"), js_str(status, "clientCertificateData"),
        js_str(status, "clientKeyData"), js_time(status, "expirationTimestamp")};
    if (!*answer->token && !*answer->cert_pem)
        return err_set(err, ERR_INVALID, "it gave no token and no certificate; log in again");
    return true;
}
