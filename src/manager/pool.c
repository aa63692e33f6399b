/* Keeps each template's number of spares. Deleting one is safe at any time, since the namespace
 * decides whether its tenant goes too (handover.h). */
#include "manager/planners.h"

#include "manager/spare.h"

static int by_worth(const json_t *a, const json_t *b, void *arg UNUSED)
{
    return js_is(b, "status.phase", "Running") - js_is(a, "status.phase", "Running");
}

/* A key is the name of a template, which may be gone. */
static void plan_pool(struct plan *plan, void *context, const char *template)
{
    const struct caches *caches = context;
    const json_t *model = spare_new(caches->policy, template);
    int64_t missing = js_int(json_object_get(caches->policy->templates, template), "pool");
    json_t *spares = spare_of_pool(caches, template);

    js_sort(spares, by_worth, NULL);
    JS_EACH (spare, spares) {
        if (missing && spare_is_like(spare, model))
            missing--;
        else if (!obj_deleting(spare))
            plan_delete(plan, caches->clusters, spare);
    }
    if (missing) {
        plan_remaining(plan, (size_t)missing);
        plan_create(plan, caches->clusters, model);
    }
}

static void on_cluster(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct policy *policy = ((const struct caches *)context)->policy;

    if (!text_eq(key_namespace(event->key), policy->namespace))
        return;

    const json_t *const states[] = {cache_event_before(event), cache_event_after(event)};
    for (size_t i = 0; i < COUNT(states); i++)
        if (spare_is_one(policy, states[i]))
            reconciler_enqueue(reconciler, obj_label(states[i], LABEL_POOL));
}

void pools_start(struct caches *caches)
{
    struct reconciler *reconciler =
        reconciler_new(caches->executor, "sublet-pool", plan_pool, caches);

    reconciler_watch(reconciler, caches->clusters, on_cluster);
    JS_EACH_KEY (name, template, caches->policy->templates)
        if (js_int(template, "pool"))
            reconciler_enqueue(reconciler, name);
}
