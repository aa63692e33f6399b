#include "manager/planners.h"

#include "manager/api.h"
#include "reconcile/crd.h"

static struct cache *cache_of(struct cluster *host, const char *name)
{
    return cluster_cache_with(host, &RES_CRDS, (struct cache_options){.name = name});
}

static void plan_definition(struct plan *plan, void *host, const char *name)
{
    const json_t *wanted = js_find(api_definitions(), "metadata.name", name);
    struct cache *cache = cache_of(host, name);

    /* It takes over whichever definition it finds. */
    if (wanted)
        crd_install(plan, cache, cache_get(cache, name), wanted, .without_null = true);
}

void definitions_start(struct executor *executor, struct cluster *host)
{
    struct reconciler *reconciler = reconciler_new(executor, "sublet-crds", plan_definition, host);

    JS_EACH (definition, api_definitions()) {
        reconciler_watch(reconciler, cache_of(host, obj_name(definition)), NULL);
        reconciler_enqueue(reconciler, obj_name(definition));
    }
}
