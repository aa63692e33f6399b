/* Decides what a Deployment does next: scale, roll or recreate. */
#include "controllers/lib/pods.h"
#include "controllers/registry.h"
#include "controllers/workloads/deployment/rollout.h"
#include "model/condition.h"

struct deployments {
    struct controller_ref_manager sets, pods;
};

static bool recreates(const json_t *deployment)
{
    return js_is(deployment, "spec.strategy.type", "Recreate");
}

static void read_sizes(struct rollout *rollout)
{
    const json_t *bounds = js_get(rollout->deployment, "spec.strategy.rollingUpdate");

    rollout->replicas = js_int_or(rollout->deployment, "spec.replicas", 1);
    if (recreates(rollout->deployment))
        return;
    rollout->surge = pods_share(js_get(bounds, "maxSurge"), rollout->replicas, true);
    rollout->unavailable = pods_share(js_get(bounds, "maxUnavailable"), rollout->replicas, false);
    if (!rollout->surge && !rollout->unavailable)
        rollout->unavailable = 1;
    rollout->unavailable = int_min(rollout->unavailable, rollout->replicas);
}

/* Terminating pods count: under Recreate no two versions ever run together. */
static bool has_live_pod(const struct controller_ref_manager *pods, const json_t *set)
{
    SCRATCH;

    JS_EACH (key, controller_ref_keys(pods, obj_namespace(set), obj_uid(set)))
        if (!text_among(scan_str(cache_peek(pods->children, js_str(key, "")), "status.phase"),
                        "Succeeded Failed"))
            return true;
    return false;
}

/* True once the old sets have no pods left. */
static bool clear_old_sets(struct rollout *rollout, const struct controller_ref_manager *pods)
{
    bool cleared = true;

    ROLLOUT_EACH (set, rollout) {
        if (set == rollout->current)
            continue;
        if (set->size)
            rollout_resize(rollout, set, 0);
        cleared = cleared && rollout_set_is_empty(set) && !has_live_pod(pods, set->stored);
    }
    return cleared;
}

/* False if the current set cannot be made for now. */
static bool note_current(struct rollout *rollout)
{
    const char *name = obj_name(rollout->current->desired);
    const char *refusal = rollout->current->stored ? NULL : rollout_refusal(rollout);

    if (refusal) {
        js_copy_fields(rollout->desired, rollout->deployment, "metadata.annotations");
        rollout_set_progress(rollout, "False", "ReplicaSetCreateError",
                             rollout_create_failure(rollout, refusal));
    } else if (!rollout->current->stored) {
        rollout_set_progress(rollout, "True", "NewReplicaSetCreated",
                             scratch_printf("Created new replica set \"%s\"", name));
    } else if (js_is(condition_find(rollout->desired, "Progressing"), "reason",
                     "ReplicaSetCreateError") ||
               !condition_find(rollout->desired, "Progressing")) {
        rollout_set_progress(rollout, "True", "FoundNewReplicaSet",
                             scratch_printf("Found new replica set \"%s\"", name));
    }
    return !refusal;
}

static void advance(struct rollout *rollout, const struct controller_ref_manager *pods)
{
    bool may_start = !recreates(rollout->deployment) || clear_old_sets(rollout, pods);

    if (may_start && !rollout->current && !rollout_add_current(rollout))
        return;
    if (!recreates(rollout->deployment))
        rollout_roll(rollout);
    else if (may_start && rollout->current->size != rollout->replicas)
        rollout_resize(rollout, rollout->current, rollout->replicas);
    rollout_write_sets(rollout);
    if (rollout->current && !note_current(rollout))
        return;
    if (rollout_is_complete(rollout, rollout->deployment))
        rollout_trim_history(rollout);
    rollout_count(rollout);
    rollout_judge(rollout);
}

static void plan_deployment(struct plan *plan, void *context, const char *key)
{
    const struct deployments *deployments = context;
    const json_t *deployment = cache_get(deployments->sets.owners, key);
    const json_t *keys =
        deployment ? controller_ref_claim(plan, &deployments->sets, deployment) : NULL;
    struct rollout rollout = {plan, &deployments->sets, deployment,
                              js_pick(deployment, "status metadata.annotations")};
    bool paused = js_bool(deployment, "spec.paused");

    if (!keys)
        return;
    read_sizes(&rollout);
    rollout_load(&rollout, keys);
    if (obj_deleting(deployment)) {
        rollout_count(&rollout);
        rollout_write_status(&rollout);
        return;
    }
    if (!paused && rollout_roll_back(&rollout))
        return;
    rollout_note_pause(&rollout);
    if (rollout.current)
        rollout_stamp_current(&rollout);
    if (paused || rollout_was_scaled(&rollout)) {
        rollout_scale(&rollout);
        rollout_write_sets(&rollout);
        if (paused)
            rollout_trim_history(&rollout);
        rollout_count(&rollout);
    } else {
        advance(&rollout, &deployments->pods);
    }
    rollout_write_status(&rollout);
}

static void on_set(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    controller_ref_enqueue(reconciler, &((struct deployments *)context)->sets, event);
}

/* The end of a terminating pod changes no ReplicaSet, yet Recreate waits for it. */
static void on_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct controller_ref_manager *sets = &((struct deployments *)context)->sets;

    if (!*scan_str(event->before, "metadata.deletionTimestamp") ||
        !cache_event_changed(event, "status.phase"))
        return;

    const char *namespace = key_namespace(event->key);
    struct span set = cache_peek(
        sets->children, key_join(namespace, scan_str(controller_ref_of(event->before), "name")));
    const char *key = key_join(namespace, scan_str(controller_ref_of(set), "name"));
    if (scan_is(cache_peek(sets->owners, key), "spec.strategy.type", "Recreate"))
        reconciler_enqueue(reconciler, key);
}

void deployment_start(const struct controllers *controllers)
{
    struct cluster *tenant = controllers->tenant;
    struct cache *sets = cluster_cache(tenant, &RES_REPLICA_SETS);
    struct deployments *deployments = executor_alloc(controllers->executor, sizeof *deployments);
    struct reconciler *reconciler = reconciler_new(controllers->executor, "deployment-controller",
                                                   plan_deployment, deployments);

    *deployments =
        (struct deployments){controller_ref_manager(cluster_cache(tenant, &RES_DEPLOYMENTS), sets),
                             controller_ref_manager(sets, cluster_cache(tenant, &RES_PODS))};
    reconciler_watch(reconciler, deployments->sets.owners, NULL);
    reconciler_watch(reconciler, sets, on_set);
    reconciler_watch(reconciler, deployments->pods.children, on_pod);
}
