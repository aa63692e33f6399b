/* In a ConfigMap: the tenant's API server would enforce a ResourceQuota on the namespace that it is
 * in, and the tenant's controller would count its usage anew. */
#include "sync/from_host/quota.h"

#include "base/yaml.h"
#include "kube/well_known.h"
#include "sync/from_host/object.h"

#define HOME KUBE_PUBLIC
#define KEY HOME "/sublet-quota"

struct quota_view {
    const struct syncer *syncer;
    struct cache *quotas;
    struct from_host_target target;
};

static const char *describe(const json_t *quota)
{
    json_t *resources = json_object();

    JS_EACH (name, js_keys(js_get(quota, "spec.hard"))) {
        const char *resource = js_str(name, "");

        json_object_set(resources, resource,
                        json_pack("{sO sO*}", "hard", js_entry(quota, "spec.hard", resource),
                                  "used", js_entry(quota, "status.used", resource)));
    }
    return yaml_dump(resources);
}

static void plan_view(struct plan *plan, void *context, const char *key)
{
    const struct quota_view *self = context;
    json_t *wanted = from_host_new(&self->target, key, RES_RESOURCE_QUOTAS.plural);

    JS_EACH (quota, cache_list(self->quotas, NULL))
        json_object_set(js_ensure(wanted, "data"), obj_name(quota), js_string(describe(quota)));
    from_host_plan(plan, self->syncer, &self->target, key, js_get(wanted, "data") ? wanted : NULL);
}

static void on_change(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (event->cache == ((struct quota_view *)context)->quotas ||
        text_among(event->key, HOME " " KEY))
        reconciler_enqueue(reconciler, KEY);
}

static bool is_view(const void *arg UNUSED, const char *key, struct span object UNUSED)
{
    return text_eq(key, KEY);
}

void quota_view_start(struct syncer *syncer)
{
    struct quota_view *self = executor_alloc(syncer->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(syncer->executor, "sublet/quota-view", plan_view, self);

    *self = (struct quota_view){
        syncer,
        cluster_cache(syncer->host, &RES_RESOURCE_QUOTAS),
        {cluster_sparse_cache(syncer->tenant, &RES_CONFIG_MAPS, is_view, NULL), "quota"}};
    reconciler_watch_optional(reconciler, self->quotas, on_change);
    reconciler_watch(reconciler, self->target.cache, on_change);
    reconciler_watch(reconciler, syncer->namespaces, on_change);
}
