/* Fills Secrets of the service-account-token type, and deletes those whose account is gone.
 * A task is "NAMESPACE/SECRET ACCOUNT", so that the account is known after the Secret has gone. */
#include "controllers/registry.h"
#include "kube/well_known.h"
#include "net/jwt.h"

#include <string.h>

#define ACCOUNT_NAME "kubernetes.io/service-account.name"
#define ACCOUNT_UID "kubernetes.io/service-account.uid"
#define CLAIM(name) "kubernetes.io/serviceaccount/" name

struct tokens {
    struct cache *secrets, *accounts;
    struct cache_index *by_account;
    const char *ca_pem, *key_pem, *former_key_ids;
};

/* NULL for any other Secret. */
static const char *account_key(const json_t *secret)
{
    const char *name = obj_annotation(secret, ACCOUNT_NAME);

    return name && js_is(secret, "type", TOKEN_SECRET_TYPE) ? key_join(obj_namespace(secret), name)
                                                            : NULL;
}

static void index_account(const json_t *secret, json_t *keys)
{
    js_add_str(keys, account_key(secret));
}

static const char *mint(const struct tokens *self, const json_t *secret, const json_t *account)
{
    const char *namespace = obj_namespace(account), *name = obj_name(account);

    return jwt_sign(self->key_pem,
                    json_pack("{ss ss ss ss ss ss}", "iss", "kubernetes/serviceaccount", "sub",
                              scratch_printf("system:serviceaccount:%s:%s", namespace, name),
                              CLAIM("namespace"), namespace, CLAIM("secret.name"), obj_name(secret),
                              CLAIM("service-account.name"), name, CLAIM("service-account.uid"),
                              obj_uid(account)));
}

static void plan_filling(struct plan *plan, const struct tokens *self, const json_t *secret,
                         const json_t *account)
{
    json_t *desired = js_copy(secret);

    if (js_is(secret, "data.token", "") ||
        jwt_is_stored_with_key(js_str(secret, "data.token"), self->former_key_ids)) {
        const char *token = mint(self, secret, account);

        if (!token) {
            plan_warn(plan, secret, "FailedToSign", "the tenant's service-account key is unusable");
            return;
        }
        secret_set_text(desired, "token", token);
    }
    if (js_is(secret, "data.namespace", ""))
        secret_set_text(desired, "namespace", obj_namespace(secret));
    secret_set_text(desired, "ca.crt", self->ca_pem);
    obj_set_annotation(desired, ACCOUNT_UID, obj_uid(account));
    plan_update(plan, self->secrets, secret, desired, .owned = "data metadata.annotations");
}

static void plan_unlisting(struct plan *plan, const struct tokens *self, const char *secret_key,
                           const json_t *account)
{
    json_t *desired = json_object();

    if (!js_find(js_get(account, "secrets"), "name", key_name(secret_key)))
        return;
    JS_EACH (listed, js_get(account, "secrets"))
        if (!js_is(listed, "name", key_name(secret_key)))
            js_append(desired, "secrets", listed);
    plan_confirm_gone(plan, self->secrets, secret_key, NULL);
    plan_update(plan, self->accounts, account, desired, .owned = "secrets");
}

static void plan_secret(struct plan *plan, void *context, const char *task)
{
    const struct tokens *self = context;
    const char *key = text_next(&task, ' '), *name = task + (*task == ' ');
    const char *owner = key_join(key_namespace(key), name);
    const json_t *secret = cache_get(self->secrets, key);
    const json_t *account = cache_get(self->accounts, owner);
    const char *uid = obj_annotation(secret, ACCOUNT_UID);

    if (uid && !*uid)
        uid = NULL;
    if (!secret) {
        plan_unlisting(plan, self, key, account);
    } else if (!text_eq(account_key(secret), owner) || obj_deleting(secret)) {
        return;
    } else if (account && (!uid || text_eq(uid, obj_uid(account)))) {
        plan_filling(plan, self, secret, account);
    } else {
        plan_confirm_gone(plan, self->accounts, owner, uid);
        plan_delete(plan, self->secrets, secret, .if_unchanged = true);
    }
}

static void enqueue(struct reconciler *reconciler, const char *secret_key, const char *account)
{
    if (account)
        reconciler_enqueue(reconciler, scratch_printf("%s %s", secret_key, key_name(account)));
}

static bool is_token(const void *arg UNUSED, const char *key UNUSED, struct span secret)
{
    return scan_is(secret, "type", TOKEN_SECRET_TYPE);
}

static void on_secret(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    if (is_token(NULL, event->key, event->after.len ? event->after : event->before))
        enqueue(reconciler, event->key, account_key(cache_event_object(event)));
}

static void on_account(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct tokens *self = context;

    JS_EACH (key, cache_index_keys(self->by_account, event->key))
        enqueue(reconciler, js_str(key, ""), event->key);
}

void token_secret_start(const struct controllers *controllers)
{
    struct tokens *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "serviceaccount-token-controller", plan_secret, self);

    self->secrets = cluster_sparse_cache(controllers->tenant, &RES_SECRETS, is_token, NULL);
    self->accounts = cluster_cache(controllers->tenant, &RES_SERVICE_ACCOUNTS);
    self->by_account = cache_index(self->secrets, index_account);
    self->ca_pem = controllers->ca_pem;
    self->key_pem = controllers->account_key_pem;
    self->former_key_ids = controllers->former_key_ids;
    reconciler_watch(reconciler, self->secrets, on_secret);
    reconciler_watch(reconciler, self->accounts, on_account);
}
