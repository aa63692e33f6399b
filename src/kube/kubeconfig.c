#include "kube/kubeconfig.h"

#include "base/file.h"
#include "base/yaml.h"
#include "net/url.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define SERVICE_ACCOUNT_FOLDER "/var/run/secrets/kubernetes.io/serviceaccount"

/* One named cluster, user or context. */
struct entry {
    const json_t *fields;
    const char *kind, *name, *file;
};

static const char *const kinds[] = {"cluster", "user", "context"};

static const struct {
    const char *kind;
    json_type type;
    const char *wanted, *paths;
} field_types[] = {
    {"context", JSON_STRING, "text; put it in quotes", "cluster user namespace"},
    {"cluster", JSON_STRING, "text; put it in quotes",
     "server tls-server-name proxy-url certificate-authority certificate-authority-data"},
    {"cluster", JSON_TRUE, "true or false, without quotes", "insecure-skip-tls-verify"},
    {"user", JSON_OBJECT, "a mapping", "exec as-user-extra"},
    {"user", JSON_ARRAY, "a list", "exec.args exec.env as-groups"},
    {"user", JSON_TRUE, "true or false, without quotes", "exec.provideClusterInfo"},
    {"user", JSON_STRING, "text; put it in quotes",
     "client-certificate client-certificate-data client-key client-key-data token tokenFile as "
     "as-uid as-groups[] exec.command exec.args[] exec.env[].name exec.env[].value"},
};

/* A copy, or NULL if it is empty. */
static const char *optional(const json_t *object, const char *path)
{
    const char *text = js_str(object, path);

    return *text ? scratch_strdup(text) : NULL;
}

static const char *absolute(const char *path, const char *folder)
{
    return *path == '/' ? path : scratch_printf("%s/%s", folder, path);
}

static const char *beside(const char *file, const char *path)
{
    char current[PATH_MAX];

    if (!path)
        return NULL;
    if (getcwd(current, sizeof current))
        file = absolute(file, current);
    return absolute(path, dirname(scratch_strdup(file)));
}

static bool add_entries(json_t *merged, const struct yaml_tree *tree, const char *kind,
                        const char *file, struct err *err)
{
    const char *plural = scratch_printf("%ss", kind);
    const json_t *list = js_get(tree->root, plural);
    json_t *known = js_ensure(merged, kind), *own = json_object();
    int line = yaml_key_line(tree, tree->root, plural, 1);

    if (list && !json_is_array(list))
        return err_set(err, ERR_INVALID, "%s: line %d: %s must be a list; start each with \"- \"",
                       file, line, plural);
    JS_EACH (item, list) {
        const char *name = json_string_value(js_get(item, "name"));
        json_t *fields = js_get(item, kind);
        const char *problem = !name                               ? "needs a name, as text"
                              : json_object_get(own, name)        ? "needs a name of its own"
                              : fields && !json_is_object(fields) ? "needs a mapping of settings"
                                                                  : NULL;

        if (problem)
            return err_set(err, ERR_INVALID, "%s: line %d: this %s %s", file,
                           yaml_item_line(tree, list, item_index, line), kind, problem);
        json_object_set(own, name,
                        json_pack("{sO*so}", "fields", fields, "file", json_string_nocheck(file)));
    }
    json_object_update_missing(known, own);
    return true;
}

/* As in kubectl, the first file to set a name or the current context wins. */
static bool add_file(json_t *merged, const char *file, struct err *err)
{
    struct yaml_tree tree;

    if (!yaml_read(&tree, file, err))
        return false;
    if (!json_is_null(tree.root) &&
        (!json_is_object(tree.root) ||
         (js_get(tree.root, "kind") && !js_is(tree.root, "kind", "Config"))))
        return err_set(err, ERR_INVALID,
                       "%s is not a kubeconfig; give a file with \"kind: Config\" and clusters",
                       file);
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (!add_entries(merged, &tree, kinds[i], file, err))
            return false;
    if (!js_get(merged, "current"))
        js_set_str(merged, "current", optional(tree.root, "current-context"));
    return true;
}

static bool blame(const struct entry *entry, struct err *err)
{
    err->kind = ERR_INVALID;
    return err_wrap(err, "%s: %s \"%s\"", entry->file, entry->kind, entry->name);
}

static bool check_types(const struct entry *entry, struct err *err)
{
    for (size_t i = 0; i < COUNT(field_types); i++) {
        const char *paths = text_eq(field_types[i].kind, entry->kind) ? field_types[i].paths : "";

        for (const char *path; (path = text_next(&paths, ' '));)
            JS_EACH (value, js_select(entry->fields, path))
                if ((json_is_false(value) ? JSON_TRUE : value->type) != field_types[i].type)
                    return err_set(err, ERR_INVALID, "%s must be %s", path, field_types[i].wanted);
    }
    return true;
}

static const char *choices(const json_t *merged, const char *kind)
{
    const char *names = js_join(js_keys(js_get(merged, kind)), ", ");

    return *names ? scratch_printf("choose from: %s", text_cut(names, 300))
                  : scratch_printf("add one with `kubectl config set-%s`",
                                   text_eq(kind, "user") ? "credentials" : kind);
}

static bool find_entry(struct entry *entry, const json_t *merged, const char *kind,
                       const char *name, struct err *err)
{
    const json_t *found = js_entry(merged, kind, name);

    *entry = (struct entry){js_get(found, "fields"), kind, name, js_str(found, "file")};
    if (!found)
        return err_set(err, ERR_INVALID, "%s: no %s is named \"%s\"; %s", js_str(merged, "files"),
                       kind, name, choices(merged, kind));
    return check_types(entry, err) || blame(entry, err);
}

static bool read_path(const struct entry *entry, const char *key, const char **path,
                      struct err *err)
{
    *path = beside(entry->file, optional(entry->fields, key));
    if (*path && access(*path, R_OK)) {
        err_errno(err, "%s: read %s", key, *path);
        return err_set(err, ERR_INVALID,
                       "%s; correct the path, which is relative to the kubeconfig", err->text);
    }
    return true;
}

/* From KEY-data or from the file that KEY names. */
static bool read_pem(const struct entry *entry, const char *key, const char **pem,
                     const char **path, struct err *err)
{
    const char *data = optional(entry->fields, scratch_printf("%s-data", key));

    if (!data)
        return read_path(entry, key, path, err);
    if (optional(entry->fields, key))
        return err_set(err, ERR_INVALID, "both %s and %s-data are set; keep one", key, key);
    if (text_among(data, "REDACTED DATA+OMITTED"))
        return err_set(err, ERR_INVALID,
                       "%s-data was left out on export; use `kubectl config view --raw`", key);
    *pem = text_unbase64(data, NULL);
    if (!*pem || !strstr(*pem, "-----BEGIN "))
        return err_set(err, ERR_INVALID, "%s-data is not a PEM file in base64; copy it again", key);
    return true;
}

static bool read_cluster(struct kubeconfig *config, const struct entry *cluster, struct err *err)
{
    const char *server = optional(cluster->fields, "server");
    struct url url;

    if (!server)
        return err_set(err, ERR_INVALID, "has no server; set it to https://HOST:PORT");
    config->server = strstr(server, "://") ? server : scratch_printf("https://%s", server);
    if (!url_parse(config->server, &url) || !text_among(url.scheme, "https http"))
        return err_set(err, ERR_INVALID, "server is not a valid URL; write https://HOST:PORT");
    config->server = scratch_printf("%s://%s%s", url.scheme, url.authority, url.path);

    config->proxy_url = optional(cluster->fields, "proxy-url");
    if (config->proxy_url && (!url_parse(config->proxy_url, &url) ||
                              !text_among(url.scheme, "http https socks5 socks5h")))
        return err_set(
            err, ERR_INVALID,
            "proxy-url is not a valid URL; start it with http://, https:// or socks5://");

    config->tls_server_name = optional(cluster->fields, "tls-server-name");
    config->insecure = js_bool(cluster->fields, "insecure-skip-tls-verify");
    config->exec_extension = js_copy(js_get(
        js_find(js_get(cluster->fields, "extensions"), "name", "client.authentication.k8s.io/exec"),
        "extension"));
    if (!read_pem(cluster, "certificate-authority", &config->ca_pem, &config->ca_file, err))
        return false;
    if (config->insecure && (config->ca_pem || config->ca_file))
        return err_set(
            err, ERR_INVALID,
            "both insecure-skip-tls-verify and a certificate authority are set; keep one");
    return true;
}

static bool read_exec(struct kubeconfig *config, const struct entry *user, struct err *err)
{
    json_t *exec = js_copy(js_get(user->fields, "exec"));
    const char *command = optional(exec, "command");

    if (!exec)
        return true;
    if (!command)
        return err_set(err, ERR_INVALID, "exec has no command; name the plugin's program");
    if (!text_among(js_str(exec, "apiVersion"),
                    "client.authentication.k8s.io/v1 client.authentication.k8s.io/v1beta1"))
        return err_set(err, ERR_INVALID,
                       "exec.apiVersion must be client.authentication.k8s.io/v1 or v1beta1; "
                       "make the kubeconfig again with a current version of your provider's tool");
    if (js_is(exec, "interactiveMode", "Always"))
        return err_set(err, ERR_INVALID,
                       "the exec plugin demands a terminal, which sublet does not give it; log in "
                       "with kubectl first and set interactiveMode to IfAvailable");
    JS_EACH (variable, js_get(exec, "env"))
        if (!optional(variable, "name"))
            return err_set(err, ERR_INVALID, "each item of exec.env needs a name and a value");
    if (strchr(command, '/'))
        json_object_set(exec, "command", json_string_nocheck(beside(user->file, command)));
    config->exec = exec;
    return true;
}

static void add_header(json_t *headers, const char *name, const json_t *value)
{
    if (*js_str(value, ""))
        json_array_append(headers, js_string(scratch_printf("Impersonate-%s: %s", name,
                                                            text_one_line(js_str(value, "")))));
}

static json_t *impersonation(const json_t *user)
{
    json_t *headers = json_array();

    add_header(headers, "User", js_get(user, "as"));
    add_header(headers, "Uid", js_get(user, "as-uid"));
    JS_EACH (group, js_get(user, "as-groups"))
        add_header(headers, "Group", group);
    JS_EACH_KEY (key, values, js_get(user, "as-user-extra"))
        JS_EACH (value, values)
            add_header(headers, scratch_printf("Extra-%s", text_url_escape(key)), value);
    return json_array_size(headers) ? headers : NULL;
}

static bool read_user(struct kubeconfig *config, const struct entry *user, struct err *err)
{
    if (!read_pem(user, "client-certificate", &config->cert_pem, &config->cert_file, err) ||
        !read_pem(user, "client-key", &config->key_pem, &config->key_file, err) ||
        !read_path(user, "tokenFile", &config->token_file, err) || !read_exec(config, user, err))
        return false;
    config->token = optional(user->fields, "token");
    config->impersonation = impersonation(user->fields);

    bool has_cert = config->cert_pem || config->cert_file;
    if (has_cert != (config->key_pem || config->key_file))
        return err_set(err, ERR_INVALID, "client-certificate and client-key go together; set both");
    if (text_eq(config->token, "REDACTED"))
        return err_set(err, ERR_INVALID,
                       "token was left out on export; use `kubectl config view --raw`");
    if (has_cert || config->token || config->token_file || config->exec)
        return true;
    if (js_get(user->fields, "auth-provider"))
        return err_set(err, ERR_INVALID,
                       "auth-provider is not supported; use your provider's exec "
                       "plugin (kubelogin, gke-gcloud-auth-plugin)");
    if (optional(user->fields, "username"))
        return err_set(err, ERR_INVALID,
                       "Kubernetes takes no passwords; use a token, a client "
                       "certificate or an exec plugin");
    return true;
}

/* Only what is chosen is copied to the arena: other clusters' secrets do not stay in it. */
static bool read_context(struct kubeconfig *config, const json_t *merged, const char *name,
                         struct err *err)
{
    SCRATCH_IN(&config->arena);
    struct entry context, cluster, user;

    if (!name || !*name)
        name = js_str(merged, "current");
    if (!*name)
        return err_set(err, ERR_INVALID, "%s: no current-context is set; %s",
                       js_str(merged, "files"), choices(merged, "context"));
    if (!find_entry(&context, merged, "context", name, err) ||
        !find_entry(&cluster, merged, "cluster", js_str(context.fields, "cluster"), err))
        return false;
    if (!read_cluster(config, &cluster, err))
        return blame(&cluster, err);
    config->namespace = optional(context.fields, "namespace");
    if (!*js_str(context.fields, "user"))
        return true;
    return find_entry(&user, merged, "user", js_str(context.fields, "user"), err) &&
           (read_user(config, &user, err) || blame(&user, err));
}

static bool finish(struct kubeconfig *config, bool loaded, struct err *err)
{
    if (loaded)
        return true;
    kubeconfig_free(config);
    return err_set(err, err->kind, "kubeconfig: %s", text_one_line(err->text));
}

static bool read_service_account(struct kubeconfig *config, const char *folder, struct err *err)
{
    SCRATCH_IN(&config->arena);
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    const char *namespace = file_text(absolute("namespace", folder), 1024);

    if (!host || !*host)
        return err_set(err, ERR_NOT_FOUND, "KUBERNETES_SERVICE_HOST is not set; name a kubeconfig");
    config->server =
        scratch_printf("https://%s", url_host_port(host, port && *port ? port : "443"));
    config->ca_file = absolute("ca.crt", folder);
    config->token_file = absolute("token", folder);
    if (access(config->token_file, R_OK))
        return err_set(err, ERR_NOT_FOUND,
                       "there is none, and this pod cannot read a token at %s; name a kubeconfig "
                       "or set automountServiceAccountToken",
                       config->token_file);
    if (*namespace)
        config->namespace = scratch_strndup(namespace, strcspn(namespace, " \r\n"));
    return true;
}

bool kubeconfig_load_in_cluster(struct kubeconfig *config, const char *folder, struct err *err)
{
    SCRATCH;

    *config = (struct kubeconfig){0};
    return finish(config, read_service_account(config, folder, err), err);
}

static bool load_named(struct kubeconfig *config, const char *path, const char *context,
                       struct err *err)
{
    json_t *merged = json_pack("{so}", "files", js_string(path));

    if (add_file(merged, path, err))
        return read_context(config, merged, context, err);
    return err->kind != ERR_INVALID && err_set(err, err->kind, "%s; check the path", err->text);
}

const char *kubeconfig_usual_files(void)
{
    const char *list = getenv("KUBECONFIG"), *home = getenv("HOME");

    return list && *list ? list : absolute(".kube/config", home ? home : "");
}

static bool load_usual(struct kubeconfig *config, const char *context, struct err *err)
{
    const char *list = kubeconfig_usual_files();
    bool found = false;
    json_t *merged = json_pack("{so}", "files", js_string(list));
    for (const char *rest = list, *file; (file = text_next(&rest, ':'));) {
        if (add_file(merged, file, err))
            found = true;
        else if (err->kind != ERR_NOT_FOUND)
            return false;
    }
    if (found)
        return read_context(config, merged, context, err);
    if (getenv("KUBERNETES_SERVICE_HOST") && !(context && *context))
        return read_service_account(config, SERVICE_ACCOUNT_FOLDER, err);
    return err_set(err, ERR_NOT_FOUND, "there is none at %s; name one, or set KUBECONFIG", list);
}

bool kubeconfig_load(struct kubeconfig *config, const char *path, const char *context,
                     struct err *err)
{
    SCRATCH;

    *config = (struct kubeconfig){0};
    return finish(config,
                  path && *path ? load_named(config, path, context, err)
                                : load_usual(config, context, err),
                  err);
}

void kubeconfig_free(struct kubeconfig *config)
{
    arena_free(&config->arena);
    *config = (struct kubeconfig){0};
}
