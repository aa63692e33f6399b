#include "admin/login.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/yaml.h"
#include "contract/access.h"
#include "contract/own_objects.h"
#include "contract/pod_contract.h"
#include "kube/kubeconfig_make.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ANSWER_TIMEOUT (30 * SECOND)
/* For clocks that differ. */
#define MARGIN MINUTE

enum {
    MAX_CACHED = 1 << 20
};

static const struct resource reviews = {"authentication.k8s.io/v1", "SelfSubjectReview",
                                        "selfsubjectreviews"};

static const char *decoded(const json_t *data, const char *key)
{
    const char *text = text_unbase64(js_str(js_entry(data, "", key), ""), NULL);

    return text ? text : "";
}

static struct login login_of(const json_t *data)
{
    return (struct login){decoded(data, "ca.crt"), decoded(data, "tls.crt"),
                          decoded(data, "tls.key"), clock_parse(decoded(data, "expires"))};
}

static const char *cache_folder(void)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

    if (cache && *cache)
        return scratch_printf("%s/sublet/logins", cache);
    return home && *home ? scratch_printf("%s/.cache/sublet/logins", home) : NULL;
}

static bool set_request(struct session *host, const char *namespace, const char *request,
                        json_t *user, struct err *err)
{
    return session_patch(host, &RES_CONFIG_MAPS, namespace, LOGIN_REQUESTS,
                         json_pack("{s{so}}", "data", request, user), err);
}

static bool is_paused(struct session *host, const char *namespace)
{
    const json_t *own = session_get(host, &RES_CONFIG_MAPS, namespace, OWN_NAME, &(struct err){0});

    return js_bool(js_parse_text(js_str(js_entry(own, "data", OWN_SETTINGS_KEY), "")), "paused");
}

/* The host forbids reading the answer until it is there. None comes if the quota of Secrets is
 * full.
 */
static json_t *await_answer(struct session *host, const char *namespace, const char *request,
                            const char *user, struct login *login, struct err *err)
{
    const struct poll poll = {session_poll(host).since, ANSWER_TIMEOUT};

    while (session_pause(&poll)) {
        const json_t *secret =
            session_get(host, &RES_SECRETS, namespace, login_secret_name(request, user), err);

        if (secret || !session_was_withheld(host))
            return js_get(secret, "data");
    }
    set_request(host, namespace, request, json_null(), err);
    login->is_withheld = true;
    return err_null(err, ERR_FAILED,
                    "the tenant has issued no certificate for %s; see kubectl -n %s logs " OWN_POD,
                    text_one_line(user), namespace);
}

bool login_obtain(struct session *host, const char *namespace, struct login *login, struct err *err)
{
    const json_t *status = session_get(host, &RES_CONFIG_MAPS, namespace, POD_STATUS, err);
    const char *authority = js_str(status, "data." LOGIN_AUTHORITY);

    *login = (struct login){.is_withheld = status || session_was_withheld(host)};
    if (!*authority)
        return status && err_set(err, ERR_FAILED,
                                 "the tenant's sublet issues no personal certificates; upgrade it");

    const json_t *review = session_create(
        host, &reviews,
        json_pack("{ss ss}", "apiVersion", reviews.api_version, "kind", reviews.kind), err);
    login->is_withheld = session_was_withheld(host);
    if (!review)
        return false;

    const char *user = js_str(review, "status.userInfo.username"), *folder = cache_folder();
    const char *path = folder ? scratch_printf("%s/%s.json", folder,
                                               digest_text(32, host->server, namespace, user, NULL))
                              : "";
    json_t *data = js_parse_text(file_text(path, MAX_CACHED));
    *login = login_of(data);
    if (js_is(data, "authority", authority) && login->expires > clock_now() + 2 * MARGIN)
        return true;
    if (is_paused(host, namespace))
        return err_set(err, ERR_FAILED, "it is paused; run sublet resume");

    const char *request = scratch_printf("%016llx", (unsigned long long)random_below(UINT64_MAX));
    if (!set_request(host, namespace, request, js_string(user), err)) {
        login->is_withheld = session_was_withheld(host);
        return false;
    }
    if (!(data = await_answer(host, namespace, request, user, login, err)))
        return false;
    *login = login_of(data);
    js_set_str(data, "authority", authority);

    /* Without a cache, each command only takes longer. */
    const char *text = js_dump(data);
    if (folder && file_make_dirs(folder, 0700, &(struct err){0}))
        file_replace(path, text, strlen(text), 0600, &(struct err){0});
    return true;
}

static const char *resolved(const char *path)
{
    const char *real = realpath(path, scratch_alloc(PATH_MAX));

    return real ? real : path;
}

bool login_plugin_can_read(const char *kubeconfig)
{
    const char *files = kubeconfig ? kubeconfig : kubeconfig_usual_files();

    for (const char *file; (file = text_next(&files, ':'));)
        if (!access(file, F_OK) && !realpath(file, scratch_alloc(PATH_MAX)))
            return false;
    return true;
}

/* The plugin may run in any folder, and when the current context is the tenant's own. */
json_t *login_plugin_user(const char *name, const char *namespace, const char *kubeconfig,
                          const char *context)
{
    json_t *args = json_pack("[ssss]", "credential", name, "--namespace", namespace);
    json_t *files = json_array();
    const char *usual = kubeconfig ? NULL : kubeconfig_usual_files();

    js_add_str(files, kubeconfig ? resolved(kubeconfig) : NULL);
    for (const char *file; (file = text_next(&usual, ':'));)
        js_add_str(files, resolved(file));
    JS_EACH (file, files) {
        struct yaml_tree tree;

        if ((!context || !*context) && yaml_read(&tree, js_str(file, ""), &(struct err){0}))
            context = js_str(tree.root, "current-context");
    }
    if (context && *context)
        js_add_str(args, scratch_printf("--context=%s", context));

    json_t *user = kubeconfig_plugin_user(resolved("/proc/self/exe"), args, "Never");
    if (kubeconfig)
        js_add_str(args, scratch_printf("--kubeconfig=%s", resolved(kubeconfig)));
    else
        js_append(
            user, "exec.env",
            json_pack("{ss so}", "name", "KUBECONFIG", "value", js_string(js_join(files, ":"))));
    return user;
}

json_t *login_exec_credential(const struct login *login)
{
    return json_pack("{ss ss s{so so ss}}", "apiVersion", KUBECONFIG_PLUGIN_API, "kind",
                     "ExecCredential", "status", "clientCertificateData",
                     js_string(login->cert_pem), "clientKeyData", js_string(login->key_pem),
                     "expirationTimestamp", clock_format(login->expires - MARGIN));
}
