/* Removes pods that no kubelet will, and the oldest finished ones when there are too many. */
#include "base/int.h"
#include "controllers/lib/pods.h"
#include "controllers/registry.h"
#include "model/condition.h"
#include "model/pod.h"

#define NODE_GRACE (40 * SECOND)
/* No pod has this key. */
#define SURPLUS_TASK "surplus"

enum {
    FINISHED_PODS_KEPT = 12500
};

struct pod_collector {
    struct cache *pods, *nodes;
    struct cache_index *finished;
    int64_t started_at;
    struct map removed_nodes; /* name -> when; an entry may be dropped after NODE_GRACE */
};

static void index_finished(const json_t *pod, json_t *values)
{
    if (pod_is_finished(pod) && !obj_deleting(pod))
        js_add_str(values, "");
}

static bool is_out_of_service(struct span node)
{
    return js_find(scan_tree(node, "spec.taints"), "key", "node.kubernetes.io/out-of-service") &&
           !js_is(js_find(scan_tree(node, "status.conditions"), "type", "Ready"), "status", "True");
}

static bool is_abandoned(const struct pod_collector *self, struct span pod)
{
    const char *node = scan_str(pod, "spec.nodeName");

    if (*node && !cache_has(self->nodes, node))
        return true;
    return scan_get(pod, "metadata.deletionTimestamp").len &&
           (!*node || is_out_of_service(cache_peek(self->nodes, node)));
}

static int64_t nodeless_since(const struct pod_collector *self, const json_t *pod)
{
    const int64_t *removed_at = map_get(&self->removed_nodes, js_str(pod, "spec.nodeName"));

    return int_max(int_max(self->started_at, removed_at ? *removed_at : 0),
                   int_max(obj_created(pod),
                           js_time(condition_find(pod, "PodScheduled"), "lastTransitionTime")));
}

static void plan_removal(struct plan *plan, struct cache *pods, const json_t *pod, bool alongside)
{
    if (js_int_or(pod, "metadata.deletionGracePeriodSeconds", 1) != 0)
        plan_delete(plan, pods, pod, .delete_options = json_pack("{si}", "gracePeriodSeconds", 0),
                    .alongside = alongside);
}

static void plan_abandoned(struct plan *plan, const struct pod_collector *self, const json_t *pod)
{
    const char *node = js_str(pod, "spec.nodeName");
    json_t *desired = js_copy(pod);

    if (*node && !cache_has(self->nodes, node)) {
        if (!plan_is_due(plan, nodeless_since(self, pod) + NODE_GRACE)) {
            plan_stay_awake(plan); /* or the grace would start over */
            return;
        }
        plan_confirm_gone(plan, self->nodes, node, NULL);
        condition_set(desired, "DisruptionTarget", "True", "DeletionByPodGC",
                      "PodGC: node no longer exists");
    }
    /* A Job counts a pod only once it has ended. */
    js_set_str(desired, "status.phase", "Failed");
    if (!pod_is_finished(pod))
        plan_status(plan, self->pods, pod, desired, .shared = true);
    plan_removal(plan, self->pods, pod, false);
}

static void plan_surplus(struct plan *plan, const struct pod_collector *self)
{
    size_t count = cache_index_count(self->finished, "");
    json_t *ranked = json_array();

    if (count <= FINISHED_PODS_KEPT)
        return;
    JS_EACH (key, cache_index_keys(self->finished, "")) {
        struct span pod = cache_peek(self->pods, js_str(key, ""));
        bool evicted = scan_is(pod, "status.reason", "Evicted");

        js_add_str(ranked,
                   scratch_printf("%d%s/%s", !evicted, scan_str(pod, "metadata.creationTimestamp"),
                                  js_str(key, "")));
    }
    js_sort_by(ranked, "");
    JS_EACH (rank, ranked)
        if (rank_index < count - FINISHED_PODS_KEPT && rank_index < PODS_PER_PLAN)
            plan_removal(plan, self->pods, pods_stub(self->pods, key_name(js_str(rank, ""))),
                         rank_index > 0);
}

static void plan_pod(struct plan *plan, void *context, const char *key)
{
    const struct pod_collector *self = context;

    if (text_eq(key, SURPLUS_TASK))
        plan_surplus(plan, self);
    else if (is_abandoned(self, cache_peek(self->pods, key)))
        plan_abandoned(plan, self, cache_get(self->pods, key));
}

static void on_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct pod_collector *self = context;

    if (is_abandoned(self, event->after) || is_abandoned(self, event->before))
        reconciler_enqueue(reconciler, event->key);
    if (cache_index_count(self->finished, "") > FINISHED_PODS_KEPT &&
        cache_event_changed(event, "status.phase"))
        reconciler_enqueue(reconciler, SURPLUS_TASK);
}

static void note_removal(struct pod_collector *self, const char *node)
{
    int64_t now = clock_now();

    MAP_EACH (slot, &self->removed_nodes)
        if (now - *(int64_t *)slot->value > NODE_GRACE)
            free(map_remove(&self->removed_nodes, slot->key));
    free(map_put(&self->removed_nodes, node, NEW_WITH(int64_t, now)));
}

static void on_node(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct pod_collector *self = context;

    if (!event->after.len)
        note_removal(self, event->key);
    else if (!is_out_of_service(event->after) || is_out_of_service(event->before))
        return;
    JS_EACH (key, cache_keys(self->pods, NULL))
        if (scan_is(cache_peek(self->pods, js_str(key, "")), "spec.nodeName", event->key))
            reconciler_enqueue(reconciler, js_str(key, ""));
}

void pod_gc_start(const struct controllers *controllers)
{
    struct pod_collector *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "pod-garbage-collector", plan_pod, self);

    self->pods = cluster_cache(controllers->tenant, &RES_PODS);
    self->nodes = cluster_cache(controllers->tenant, &RES_NODES);
    self->finished = cache_index(self->pods, index_finished);
    self->started_at = clock_now();
    reconciler_watch(reconciler, self->pods, on_pod);
    reconciler_watch(reconciler, self->nodes, on_node);
    executor_own_map(controllers->executor, &self->removed_nodes, free);
}
