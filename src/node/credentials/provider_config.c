#include "node/credentials/provider_config.h"

#include "base/file.h"
#include "config/config.h"
#include "node/volume/tree.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERSIONS(group) group "/v1 " group "/v1beta1 " group "/v1alpha1"
#define PROTOCOL "credentialprovider.kubelet.k8s.io"
#define TOKEN "providers[].tokenAttributes"

static const char *check_filled(const json_t *list)
{
    return json_array_size(list) ? NULL : "a list with at least one item";
}

static const char *check_name(const json_t *name)
{
    return tree_is_name(js_str(name, "")) ? NULL : "the name of a program, without its folder";
}

static const char *check_pattern(const json_t *pattern)
{
    const char *text = js_str(pattern, "");

    return *text && !strstr(text, "://") && !strchr(text, ' ')
               ? NULL
               : "such as *.example.com or example.com:5000/team";
}

static const char *check_audience(const json_t *audience)
{
    return *js_str(audience, "") ? NULL : "set";
}

static const char *check_token(const json_t *token)
{
    return js_len(token, "requiredServiceAccountAnnotationKeys") &&
                   !js_bool(token, "requireServiceAccount")
               ? "without requiredServiceAccountAnnotationKeys, unless requireServiceAccount is "
                 "true"
               : NULL;
}

static const char *check_provider(const json_t *provider)
{
    return js_get(provider, "tokenAttributes") && !js_is(provider, "apiVersion", PROTOCOL "/v1")
               ? "of the apiVersion " PROTOCOL "/v1, since it has tokenAttributes"
               : NULL;
}

static const struct config_row *schema(void)
{
    AUTO_BUF struct buf rows = {0};

#define ROW(...) CONFIG_ADD(&rows, __VA_ARGS__)
    ROW("apiVersion", CONFIG_STRING, .allowed = VERSIONS("kubelet.config.k8s.io"),
        .required = true);
    ROW("kind", CONFIG_STRING, .allowed = "CredentialProviderConfig", .required = true);
    ROW("providers", CONFIG_LIST, .required = true);
    ROW("providers[]", CONFIG_OBJECT, .check = check_provider);
    ROW("providers[].name", CONFIG_STRING, .check = check_name, .required = true);
    ROW("providers[].apiVersion", CONFIG_STRING, .allowed = VERSIONS(PROTOCOL), .required = true);
    ROW("providers[].matchImages", CONFIG_LIST, .check = check_filled, .required = true);
    ROW("providers[].matchImages[]", CONFIG_STRING, .check = check_pattern);
    ROW("providers[].defaultCacheDuration", CONFIG_DURATION, .required = true);
    ROW("providers[].args[]", CONFIG_STRING);
    ROW("providers[].env[].name", CONFIG_STRING, .required = true);
    ROW("providers[].env[].value", CONFIG_STRING);
    ROW(TOKEN, CONFIG_OBJECT, .check = check_token);
    ROW(TOKEN ".serviceAccountTokenAudience", CONFIG_STRING, .check = check_audience,
        .required = true);
    ROW(TOKEN ".cacheType", CONFIG_STRING, .allowed = "Token ServiceAccount", .required = true);
    ROW(TOKEN ".requireServiceAccount", CONFIG_BOOL, .required = true);
    ROW(TOKEN ".requiredServiceAccountAnnotationKeys[]", CONFIG_STRING);
    ROW(TOKEN ".optionalServiceAccountAnnotationKeys[]", CONFIG_STRING);
    return config_table(&rows);
}

static bool add_file(json_t *providers, const char *path, const char *program_folder,
                     struct err *err)
{
    const json_t *config = config_read_with(schema(), path, err);

    JS_EACH (provider, js_get(config, "providers")) {
        const char *name = js_str(provider, "name");
        const char *program = scratch_printf("%s/%s", program_folder, name);

        if (js_find(providers, "name", name))
            return err_set(err, ERR_INVALID, "%s: there is another provider named %s", path, name);
        if (access(program, X_OK))
            return err_errno(err, "%s: cannot run %s", path, program);
        js_set_str(provider, "program", program);
        json_array_append(providers, provider);
    }
    return config;
}

static bool add_folder(json_t *providers, const char *folder, const char *program_folder,
                       struct err *err)
{
    const char **name = file_list(folder, err);

    for (; name && *name; name++)
        if ((text_ends(*name, ".json") || text_ends(*name, ".yaml") || text_ends(*name, ".yml")) &&
            !add_file(providers, scratch_printf("%s/%s", folder, *name), program_folder, err))
            return false;
    return name;
}

json_t *provider_config_load(const char *path, const char *program_folder, struct err *err)
{
    json_t *providers = json_array();
    struct stat status;
    bool is_folder = !stat(path, &status) && S_ISDIR(status.st_mode);

    if (!(is_folder ? add_folder : add_file)(providers, path, program_folder, err))
        return NULL;
    return json_array_size(providers)
               ? providers
               : err_null(err, ERR_INVALID, "%s names no credential provider", path);
}
