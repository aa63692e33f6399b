#include "tenant/control/api_options.h"

#include "base/digest.h"
#include "base/file.h"
#include "proc/process.h"
#include "store/clone.h"
#include "tenant/pki/certs.h"
#include "tenant/state/storage.h"

#include <string.h>
#include <unistd.h>

#define ENCRYPTION_FILE "run/encryption.json"
#define AUDIT_POLICY_FILE "run/audit-policy.json"
#define OIDC_CA_FILE "run/oidc-ca.crt"

enum {
    KEY_BYTES = 32,
    MAX_KEY_FILE_SIZE = 1024
};

static const struct {
    const char *key, *flag;
} oidc_flags[] = {
    {"issuerURL", "issuer-url"},         {"clientID", "client-id"},
    {"usernameClaim", "username-claim"}, {"usernamePrefix", "username-prefix"},
    {"groupsClaim", "groups-claim"},     {"groupsPrefix", "groups-prefix"},
};

static bool make_key(const struct tenant *tenant, struct err *err)
{
    char key[KEY_BYTES];

    random_bytes(key, sizeof key);
    return datadir_write(&tenant->dir, "pki/" OWN_KEY_FILE, text_base64(key, sizeof key), err);
}

static const char *read_key(const char *path, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    size_t len = 0;

    if (!file_read(path, MAX_KEY_FILE_SIZE, &text, err))
        return NULL;

    const char *key = scratch_strndup(buf_str(&text), strcspn(buf_str(&text), "\r\n"));
    if (text_unbase64(key, &len) && len == KEY_BYTES)
        return key;
    err_set(err, ERR_INVALID, "%s is damaged; restore it from a snapshot", path);
    return NULL;
}

/* The first provider writes and both read, so the setting can change either way. Unlike AES-GCM,
 * secretbox does not tie a value to its key's prefix, which a restore may change. */
static bool prepare_encryption(const struct tenant *tenant, struct err *err)
{
    const char *path = certs_path(tenant, OWN_KEY_FILE);
    bool encrypts = js_bool(tenant->config, "apiServer.encryptSecrets");

    unlink(datadir_path(&tenant->dir, ENCRYPTION_FILE));
    if (access(path, F_OK) && !encrypts)
        return true;

    const char *key = !access(path, F_OK) || make_key(tenant, err) ? read_key(path, err) : NULL;
    if (!key)
        return false;

    json_t *box =
        json_pack("{s{s[{ss ss}]}}", "secretbox", "keys", "name", OWN_KEY_NAME, "secret", key);
    json_t *plain = json_pack("{s{}}", "identity");
    return datadir_write(
        &tenant->dir, ENCRYPTION_FILE,
        js_dump(json_pack("{ss ss s[{s[s] s[oo]}]}", "apiVersion", "apiserver.config.k8s.io/v1",
                          "kind", "EncryptionConfiguration", "resources", "resources", "secrets",
                          "providers", encrypts ? box : plain, encrypts ? plain : box)),
        err);
}

static bool prepare_audit(const struct tenant *tenant, struct err *err)
{
    const json_t *rules = js_get(tenant->config, "apiServer.audit.rules");

    return !json_array_size(rules) ||
           datadir_write(&tenant->dir, AUDIT_POLICY_FILE,
                         js_dump(json_pack("{ss ss s[s] so}", "apiVersion", "audit.k8s.io/v1",
                                           "kind", "Policy", "omitStages", "RequestReceived",
                                           "rules", js_copy(rules))),
                         err);
}

bool api_options_prepare(struct tenant *tenant, struct err *err)
{
    const char *ca = js_str(tenant->config, "apiServer.oidc.ca");

    return prepare_encryption(tenant, err) && prepare_audit(tenant, err) &&
           (!*ca || datadir_write(&tenant->dir, OIDC_CA_FILE, ca, err));
}

static void add_audit_args(const struct tenant *tenant, const json_t *audit, json_t *command)
{
    const char *path = js_str(audit, "path");

    process_add_arg(command, "--audit-policy-file=%s",
                    datadir_path(&tenant->dir, AUDIT_POLICY_FILE));
    process_add_arg(command, "--audit-log-path=%s",
                    *path ? path : datadir_path(&tenant->dir, "log/audit.log"));
    process_add_arg(command, "--audit-log-maxsize=%s", js_dump(js_get(audit, "megabytes")));
    process_add_arg(command, "--audit-log-maxbackup=%s", js_dump(js_get(audit, "olderFiles")));
}

static void add_oidc_args(const struct tenant *tenant, const json_t *oidc, json_t *command)
{
    for (size_t i = 0; i < COUNT(oidc_flags); i++)
        if (js_get(oidc, oidc_flags[i].key))
            process_add_arg(command, "--oidc-%s=%s", oidc_flags[i].flag,
                            js_str(oidc, oidc_flags[i].key));
    JS_EACH (algorithm, js_get(oidc, "signingAlgorithms"))
        process_add_arg(command, "--oidc-signing-algs=%s", js_str(algorithm, ""));
    JS_EACH_KEY (claim, value, js_get(oidc, "requiredClaims"))
        process_add_arg(command, "--oidc-required-claim=%s=%s", claim, js_str(value, ""));
    if (*js_str(oidc, "ca"))
        process_add_arg(command, "--oidc-ca-file=%s", datadir_path(&tenant->dir, OIDC_CA_FILE));
}

void api_options_add_args(const struct tenant *tenant, json_t *command)
{
    const json_t *options = js_get(tenant->config, "apiServer");
    const char *encryption = datadir_path(&tenant->dir, ENCRYPTION_FILE);

    if (!access(encryption, F_OK))
        process_add_arg(command, "--encryption-provider-config=%s", encryption);
    if (js_len(options, "audit.rules"))
        add_audit_args(tenant, js_get(options, "audit"), command);
    add_oidc_args(tenant, js_get(options, "oidc"), command);
}

const char *api_options_issuer(const struct tenant *tenant)
{
    return scratch_printf("https://kubernetes.default.svc.%s", tenant->dns_zone);
}

/* The API server reads "_" in a flag's name as "-". */
static bool mentions(const struct tenant *tenant, const char *words)
{
    const char *args =
        text_replace(js_join(js_get(tenant->config, "apiServer.extraArgs"), " "), "_", "-");

    for (const char *word; (word = text_next(&words, ' '));)
        if (strstr(args, word))
            return true;
    return false;
}

const char *api_options_audit_policy(const struct tenant *tenant)
{
    const char *own = js_len(tenant->config, "apiServer.audit.rules")
                          ? datadir_path(&tenant->dir, AUDIT_POLICY_FILE)
                          : NULL;
    const char *log = storage_extra_arg(tenant->config, "--audit-log-path", own);

    if (!(log && *log) && !mentions(tenant, "--audit-webhook-config-file"))
        return NULL;
    return storage_extra_arg(tenant->config, "--audit-policy-file", own);
}

const char *api_options_never_sleeps_because(const struct tenant *tenant)
{
    if (tenant->options.mode == MODE_PRIVATE)
        return "it has nodes of its own";
    if (tenant->options.replicated)
        return "it is one of several replicas";
    if (!tenant->options.sleep_after)
        return "--sleep-after is 0";
    return tenant->options.controllers == CONTROLLERS_UPSTREAM ? "it runs upstream's controllers"
                                                               : NULL;
}

bool api_options_has_proxy(const struct tenant *tenant)
{
    return !api_options_never_sleeps_because(tenant) &&
           !mentions(tenant, "--tls- --client-ca-file --requestheader- --proxy-client- "
                             "--emulated-version RemoteRequestHeaderUID UserUIDFromCert AllBeta");
}

bool api_options_allow_precedents(const struct tenant *tenant)
{
    return !mentions(tenant, "--authorization- --authentication- --token-auth-file "
                             "--enable-bootstrap-token-auth --service-account-key-file "
                             "--service-account-signing- --admission-control --etcd-servers "
                             "--watch-cache MutatingAdmissionPolicy AllAlpha");
}
