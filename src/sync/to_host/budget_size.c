#include "kube/selector.h"
#include "sync/to_host/budgets.h"

static const struct resource *const workloads[] = {&RES_DEPLOYMENTS, &RES_STATEFUL_SETS,
                                                   &RES_REPLICA_SETS, &RES_REPLICATION_CONTROLLERS};

/* The replicas of the workloads whose pods the budget selects. Adds their UIDs to `counted`. */
static int64_t count_replicas(const struct cache *cache, const json_t *budget, json_t *counted)
{
    int64_t replicas = 0;

    JS_EACH (key, cache_keys(cache, obj_namespace(budget))) {
        const json_t *workload = cache_get_fields(
            cache, js_str(key, ""),
            "metadata.uid metadata.ownerReferences spec.replicas spec.template.metadata.labels");
        const json_t *owner = obj_controller(workload);

        if (!selector_matches(js_get(budget, "spec.selector"),
                              js_get(workload, "spec.template.metadata.labels")))
            continue;
        /* A ReplicaSet's size is a step of its owner's rollout. */
        bool is_step = owner && js_is(workload, "kind", "ReplicaSet");
        if (!is_step || json_object_get(counted, js_str(owner, "uid")))
            json_object_set(counted, obj_uid(workload), json_true());
        if (!is_step)
            replicas += js_int(workload, "spec.replicas");
    }
    return replicas;
}

/* 1 for a pod that nothing would replace, 0 for one that is counted or does not count, else -1. */
static int count_pod(struct span bytes, const json_t *budget, const json_t *counted)
{
    SCRATCH;

    if (!selector_matches(js_get(budget, "spec.selector"), scan_tree(bytes, "metadata.labels")) ||
        text_among(scan_str(bytes, "status.phase"), "Succeeded Failed"))
        return 0;

    const json_t *owner = obj_controller(json_pack("{s{so*}}", "metadata", "ownerReferences",
                                                   scan_tree(bytes, "metadata.ownerReferences")));
    if (!owner)
        return 1;
    return json_object_get(counted, js_str(owner, "uid")) ? 0 : -1;
}

int64_t budget_size(const struct syncer *syncer, const json_t *budget)
{
    json_t *counted = json_object();
    int64_t size = 0;

    for (size_t i = 0; i < COUNT(workloads); i++)
        size += count_replicas(cluster_cache(syncer->tenant, workloads[i]), budget, counted);
    JS_EACH (key, cache_keys(syncer->pods.tenant, obj_namespace(budget))) {
        int count = count_pod(cache_peek(syncer->pods.tenant, js_str(key, "")), budget, counted);

        if (count < 0)
            return 0;
        size += count;
    }
    return size;
}

void budget_size_watch(const struct syncer *syncer, struct reconciler *reconciler,
                       trigger_fn *trigger)
{
    reconciler_watch(reconciler, syncer->pods.tenant, trigger);
    for (size_t i = 0; i < COUNT(workloads); i++)
        reconciler_watch(reconciler, cluster_cache(syncer->tenant, workloads[i]), trigger);
}
