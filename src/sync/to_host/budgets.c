/* Each side computes its own status. */
#include "sync/to_host/budgets.h"

#include "model/drains.h"
#include "sync/kinds.h"
#include "sync/to_host/selectors.h"

/* Host pods have no controllers to give a scale, so the tenant's arithmetic is sent. */
static bool needs_status(const json_t *budget)
{
    return js_get(budget, "spec.maxUnavailable") ||
           json_is_string(js_get(budget, "spec.minAvailable"));
}

json_t *budget_to_host(const struct syncer *syncer, const json_t *budget, bool *is_loosened)
{
    json_t *spec = js_get(budget, "spec") ? js_copy(js_get(budget, "spec")) : json_object();
    bool by_status = needs_status(budget);
    int64_t size = by_status ? js_int(budget, "status.expectedPods") : budget_size(syncer, budget);
    /* A budget with neither number allows no eviction. */
    int64_t wanted =
        by_status ? js_int(budget, "status.desiredHealthy") : js_int_or(spec, "minAvailable", size);
    int64_t granted = drains_min_available(syncer->config, wanted, size);

    js_set(spec, "selector",
           selector_to_host(syncer, js_get(spec, "selector"), obj_namespace(budget)));
    js_del(spec, "maxUnavailable");
    if (by_status || size)
        js_set_int(spec, "minAvailable", granted);
    *is_loosened = granted != wanted;
    return spec;
}

static void translate(struct translation *translation)
{
    const struct syncer *syncer = translation->syncer;
    const json_t *budget = translation->original;
    bool is_stale = needs_status(budget) && js_int(budget, "status.observedGeneration") <
                                                js_int(budget, "metadata.generation");
    bool is_loosened;

    js_set(translation->copy, "spec", budget_to_host(syncer, budget, &is_loosened));
    translation->waits = is_stale || !budget_expiry_is_known(syncer->budget_expiry);
    if (is_loosened)
        translation->notice = "It could never allow an eviction, so on the host it allows one at a "
                              "time, while isolation.drains.blockingBudgets is off";
    if (budget_has_expired(syncer->budget_expiry, obj_key(budget)))
        translation_refuse(
            translation, "spec",
            "it has kept a pod from eviction for isolation.drains.maxHold (%s), so it "
            "has no effect on the host until it allows one again or that pod is gone",
            js_str(syncer->config, "isolation.drains.maxHold"));
}

bool budgets_mind_node(const struct cluster *host, struct cache_event *event)
{
    const struct cache *budgets = cluster_find_cache(host, &RES_DISRUPTION_BUDGETS);

    if (!budgets || !cache_event_changed(event, "spec"))
        return false;

    bool is_cordoned = drains_is_cordoned(cache_event_after(event));
    /* A budget that has expired for that node has no copy. */
    return is_cordoned != drains_is_cordoned(cache_event_before(event)) &&
           (is_cordoned ? cache_count(budgets, NULL) > 0 : budget_expiry_has_record(host));
}

static void on_size(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct to_host *budgets = context;
    const char *namespace = key_namespace(event->key);
    const char *paths = "metadata.uid metadata.labels metadata.ownerReferences status.phase "
                        "spec.replicas spec.template.metadata.labels";

    if (!cache_count(budgets->pair.tenant, namespace))
        return;
    for (const char *path; (path = text_next(&paths, ' '));)
        if (cache_event_changed(event, path)) {
            reconciler_enqueue_all(reconciler, cache_keys(budgets->pair.tenant, namespace));
            return;
        }
}

void budgets_start(struct syncer *syncer)
{
    const struct to_host *budgets =
        to_host_start(syncer, (struct to_host_kind){&RES_DISRUPTION_BUDGETS, translate});

    budget_size_watch(syncer, budgets->reconciler, on_size);
    budget_expiry_start(budgets);
}
