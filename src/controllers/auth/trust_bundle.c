/* Publishes the API server's CA as a ClusterTrustBundle, where the tenant serves that kind. */
#include "base/digest.h"
#include "controllers/lib/all_caches.h"
#include "controllers/registry.h"

#define BUNDLES "clustertrustbundles.certificates.k8s.io"
#define SIGNER "kubernetes.io/kube-apiserver-serving"

struct publisher {
    struct all_caches *caches;
    struct reconciler *reconciler;
    const char *ca_pem;
};

static void plan_bundle(struct plan *plan, void *context, const char *key UNUSED)
{
    const struct publisher *self = context;
    struct cache *bundles = all_caches_synced(self->caches, BUNDLES);

    if (!bundles)
        return;

    const char *name =
        scratch_printf("%s:%.24s", text_replace(SIGNER, "/", ":"), digest_sha256(self->ca_pem));
    const json_t *current = cache_get(bundles, name);
    json_t *desired = obj_new(cache_resource(bundles), NULL, name);

    js_set(desired, "spec",
           json_pack("{ss ss}", "signerName", SIGNER, "trustBundle", self->ca_pem));
    if (current)
        plan_update(plan, bundles, current, desired, .owned = "spec.trustBundle");
    else
        plan_create(plan, bundles, desired, .owned = "spec.trustBundle");
    JS_EACH (other, js_filter(cache_list(bundles, NULL), "spec.signerName", SIGNER))
        if (!text_eq(obj_name(other), name) && !obj_deleting(other))
            plan_delete(plan, bundles, other);
}

static void on_kinds(void *arg)
{
    const struct publisher *self = arg;

    if (all_caches_get(self->caches, BUNDLES))
        reconciler_enqueue(self->reconciler, "serving");
}

static void on_object(void *arg, const struct kind_cache *kind_cache,
                      struct cache_event *event UNUSED)
{
    if (text_eq(kind_cache->id, BUNDLES))
        on_kinds(arg);
}

void trust_bundle_start(const struct controllers *controllers)
{
    struct publisher *self = executor_alloc(controllers->executor, sizeof *self);

    *self = (struct publisher){
        controllers->caches,
        reconciler_new(controllers->executor, "clustertrustbundle-publisher", plan_bundle, self),
        controllers->ca_pem};
    all_caches_join(controllers->caches,
                    (struct all_caches_user){self->reconciler, on_object, on_kinds, self});
}
