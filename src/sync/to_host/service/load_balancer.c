#include "sync/to_host/service/load_balancer.h"

#include "sync/marks.h"

#define ADDRESSES "status.loadBalancer.ingress"

struct reflection {
    struct cache *cache;
    const json_t *original, *copy;
    struct action_options options;
};

static void reflect(struct plan *plan, const struct reflection *it)
{
    plan_update_with(plan, it->cache, it->original, it->copy, &it->options);
}

static void on_read(struct plan *plan, void *reflection, json_t *whole)
{
    JS_EACH (writer, js_get(whole, "metadata.managedFields"))
        if (js_get(writer, "fieldsV1.f:status.f:loadBalancer.f:ingress") &&
            !js_is(writer, "manager", FIELD_MANAGER))
            return;
    reflect(plan, reflection);
}

void load_balancer_plan_status(struct plan *plan, struct cache *cache, const json_t *original,
                               const json_t *copy, struct action_options options)
{
    struct reflection *it = SCRATCH_NEW(struct reflection, cache, original, copy, options);

    it->options.subresource = "status";
    if (js_len(copy, ADDRESSES) || !js_len(original, ADDRESSES)) {
        reflect(plan, it);
        return;
    }
    /* The host may have withdrawn it. Caches lack the managedFields that say who wrote it. */
    plan_request(
        plan, cache_cluster(cache), "GET",
        resource_path(cache_resource(cache), obj_namespace(original), obj_name(original), NULL),
        NULL, .then = on_read, .arg = it, .optional = true, .silent = true);
}
