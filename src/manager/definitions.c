#include "manager/definitions.h"

#include "manager/api.h"

static struct cache *cache_of(struct cluster *host, const char *name)
{
    return cluster_cache_with(host, &RES_CRDS, (struct cache_options){.name = name});
}

static void plan_definition(struct plan *plan, void *host, const char *name)
{
    const json_t *wanted = js_find(api_definitions(), "metadata.name", name);
    const json_t *current = cache_get(cache_of(host, name), name);

    if (wanted && current)
        plan_update(plan, cache_of(host, name), current, wanted,
                    .owned = "spec.names spec.versions", .without_null = true);
    else if (wanted)
        plan_create(plan, cache_of(host, name), wanted);
}

void definitions_start(struct executor *executor, struct cluster *host)
{
    struct reconciler *reconciler = reconciler_new(executor, "sublet-crds", plan_definition, host);

    JS_EACH (definition, api_definitions()) {
        reconciler_watch(reconciler, cache_of(host, obj_name(definition)), NULL);
        reconciler_enqueue(reconciler, obj_name(definition));
    }
}
