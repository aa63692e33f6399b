/* The ConfigMap in each namespace from which pods learn the API server's authority. */
#include "controllers/registry.h"

#define NAME "kube-root-ca.crt"
#define DESCRIPTION_KEY "kubernetes.io/description"
/* As on any cluster. Upstream's publisher would rewrite a ConfigMap that had none. */
#define DESCRIPTION                                                                                \
    "Contains a CA bundle that can be used to verify the kube-apiserver when using internal "      \
    "endpoints such as the internal service IP or kubernetes.default.svc. No other usage is "      \
    "guaranteed across distributions of Kubernetes clusters."

struct publisher {
    struct cache *namespaces, *config_maps;
    const char *ca_pem;
};

static void plan_root_ca(struct plan *plan, void *context, const char *name)
{
    const struct publisher *self = context;
    const json_t *namespace = cache_get(self->namespaces, name);

    if (!namespace || obj_deleting(namespace))
        return;

    const json_t *current = cache_get(self->config_maps, key_join(name, NAME));
    json_t *desired = current ? js_copy(current) : obj_new(&RES_CONFIG_MAPS, name, NAME);
    const char *description = obj_annotation(current, DESCRIPTION_KEY);

    js_set(desired, "data", json_pack("{ss}", "ca.crt", self->ca_pem));
    if (!description || !*description)
        obj_set_annotation(desired, DESCRIPTION_KEY, DESCRIPTION);
    if (current)
        plan_update(plan, self->config_maps, current, desired,
                    .owned = "data metadata.annotations");
    else
        plan_create(plan, self->config_maps, desired, .owned = "data");
}

static bool is_root_ca(const void *arg UNUSED, const char *key, struct span object UNUSED)
{
    return text_eq(key_name(key), NAME);
}

static void on_config_map(struct reconciler *reconciler, void *context UNUSED,
                          struct cache_event *event)
{
    if (text_eq(key_name(event->key), NAME))
        reconciler_enqueue(reconciler, key_namespace(event->key));
}

void root_ca_start(const struct controllers *controllers)
{
    struct publisher *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "root-ca-cert-publisher", plan_root_ca, self);

    *self = (struct publisher){
        cluster_cache(controllers->tenant, &RES_NAMESPACES),
        cluster_sparse_cache(controllers->tenant, &RES_CONFIG_MAPS, is_root_ca, NULL),
        controllers->ca_pem};
    reconciler_watch(reconciler, self->namespaces, NULL);
    reconciler_watch(reconciler, self->config_maps, on_config_map);
}
