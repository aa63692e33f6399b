#include "sync/from_host/gateways.h"

#include "contract/gateway_api.h"
#include "sync/from_host/mirror.h"

static const json_t *granted(const struct syncer *syncer)
{
    return js_get(syncer->config, "isolation.gateways");
}

/* It is about the host's load balancers, and may hold their settings. */
static void drop_infrastructure(json_t *shown)
{
    js_del(shown, "spec.infrastructure");
}

static void plan_namespace(struct plan *plan, void *context, const char *name)
{
    const struct syncer *syncer = context;

    if (!cache_has(syncer->namespaces, name))
        plan_create(plan, syncer->namespaces, obj_new(&RES_NAMESPACES, NULL, name));
}

static void on_namespace(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    JS_EACH (key, granted(context))
        if (text_eq(key_namespace(js_str(key, "")), event->key))
            reconciler_enqueue(reconciler, event->key);
}

static struct mirror_source source_of(const struct syncer *syncer, const char *key)
{
    SCRATCH_IN(executor_arena(syncer->executor));
    const char *namespace = key_namespace(key), *name = key_name(key);

    return (struct mirror_source){namespace, name, namespace, name};
}

void gateways_start(struct syncer *syncer)
{
    struct mirror *mirror =
        mirror_start(syncer, (struct mirror_kind){&RES_GATEWAYS, .has_status = true,
                                                  .adapt = drop_infrastructure});
    struct reconciler *namespaces =
        reconciler_new(syncer->executor, "sublet/gateways", plan_namespace, syncer);

    reconciler_watch(namespaces, syncer->namespaces, on_namespace);
    JS_EACH (key, granted(syncer)) {
        const struct mirror_source source = source_of(syncer, js_str(key, ""));

        mirror_add(mirror, source);
        reconciler_enqueue(namespaces, source.to_namespace);
    }
}

bool gateways_is_tenants(const struct syncer *syncer, const char *key)
{
    const json_t *gateway =
        cache_get_fields(cluster_cache(syncer->tenant, &RES_GATEWAYS), key, "metadata");

    return gateway && !from_host_source(gateway, FROM_HOST_MIRROR);
}
