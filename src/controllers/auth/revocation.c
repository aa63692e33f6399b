/* Removes from the tenant what would keep revoked credentials working. */
#include "base/buf.h"
#include "contract/access.h"
#include "controllers/registry.h"
#include "net/certificate.h"

#include <string.h>

/* Aggregated API servers trust what it lists, and the API server only ever adds to it. */
#define AUTHORITIES "kube-system/extension-apiserver-authentication"
#define BEGIN "-----BEGIN CERTIFICATE"

struct revocation {
    struct cache *accounts, *config_maps;
    const char *trusted_pem;
    int64_t before;
};

static void plan_account(struct plan *plan, void *context, const char *key)
{
    const struct revocation *self = context;
    const json_t *account = cache_get(self->accounts, key);

    if (text_eq(obj_label(account, ROLE_ACCOUNTS_LABEL), ROLE_ACCOUNTS_MANAGER) &&
        obj_created(account) < self->before && !obj_deleting(account))
        plan_delete(plan, self->accounts, account);
}

static void on_account(struct reconciler *reconciler, void *context UNUSED,
                       struct cache_event *event)
{
    if (text_eq(key_namespace(event->key), ROLE_ACCOUNTS_NAMESPACE))
        reconciler_enqueue(reconciler, event->key);
}

static const char *without_ended(const struct revocation *self, const char *bundle)
{
    AUTO_BUF struct buf kept = {0};

    for (const char *at = bundle; (at = strstr(at, BEGIN)); at++) {
        AUTO_IDENTITY struct identity each = identity_parse(at, NULL);

        if (!each.cert)
            return bundle;

        const json_t *name = json_array_get(certificate_subject(each.cert, NID_commonName), 0);
        const char *pem = certificate_pem(each.cert);
        if (!text_starts(js_str(name, ""), "sublet-") || strstr(self->trusted_pem, pem))
            buf_add_str(&kept, pem);
    }
    return kept.len ? buf_scratch(&kept) : bundle;
}

static void plan_authorities(struct plan *plan, void *context, const char *key)
{
    const struct revocation *self = context;
    const json_t *stored = cache_get(self->config_maps, key);
    json_t *desired = js_copy(stored);

    JS_EACH_KEY (name, bundle, js_get(stored, "data"))
        if (text_ends(name, "client-ca-file"))
            js_set_entry(desired, "data", name, js_string(without_ended(self, js_str(bundle, ""))));
    if (stored)
        plan_update(plan, self->config_maps, stored, desired, .owned = "data");
}

static bool lists_authorities(const void *arg UNUSED, const char *key, struct span object UNUSED)
{
    return text_eq(key, AUTHORITIES);
}

static void on_config_map(struct reconciler *reconciler, void *context UNUSED,
                          struct cache_event *event)
{
    if (text_eq(event->key, AUTHORITIES))
        reconciler_enqueue(reconciler, event->key);
}

void revocation_start(const struct controllers *controllers)
{
    if (!controllers->revoked_before)
        return;

    struct executor *executor = controllers->executor;
    struct revocation *self = executor_alloc(executor, sizeof *self);
    *self = (struct revocation){
        cluster_cache(controllers->tenant, &RES_SERVICE_ACCOUNTS),
        cluster_sparse_cache(controllers->tenant, &RES_CONFIG_MAPS, lists_authorities, NULL),
        controllers->trusted_pem, controllers->revoked_before};
    reconciler_watch(reconciler_new(executor, "sublet/revoked-accounts", plan_account, self),
                     self->accounts, on_account);
    reconciler_watch(reconciler_new(executor, "sublet/revoked-authorities", plan_authorities, self),
                     self->config_maps, on_config_map);
}
