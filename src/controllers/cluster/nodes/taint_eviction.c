/* What a node's trouble means for its pods: they stop being ready, and NoExecute taints that they
 * do not tolerate, or no longer, evict them. The host sees to its own nodes' trouble, so on a
 * stand-in only the tenant's own taints count. */
#include "base/int.h"
#include "controllers/cluster/nodes/health.h"
#include "model/condition.h"
#include "model/node_fields.h"
#include "model/pod.h"

#define NEVER INT64_MAX
#define LONGEST_TOLERATION (INT64_MAX / 4 / SECOND)

struct evictor {
    struct cache *pods, *nodes;
    struct cache_index *pods_by_node;
    /* Of the taints that carry no time, as kubectl's: "NODE KEY" -> int64_t, when first seen. */
    struct map seen;
};

static json_t *evicting_taints(struct span node)
{
    json_t *taints = js_filter(scan_tree(node, "spec.taints"), "effect", "NoExecute");

    if (!json_array_size(taints))
        return taints;
    return node_own_taints(json_pack("{s{so*} s{so}}", "metadata", "annotations",
                                     scan_tree(node, "metadata.annotations"), "spec", "taints",
                                     taints));
}

static const char *seen_key(const char *node, const json_t *taint)
{
    return scratch_printf("%s %s", node, js_str(taint, "key"));
}

/* The first toleration that fits decides. */
static int64_t tolerated_until(const json_t *pod, const json_t *taint, int64_t since)
{
    JS_EACH (toleration, js_get(pod, "spec.tolerations")) {
        int64_t seconds = js_int_or(toleration, "tolerationSeconds", NEVER);

        if (pod_tolerates(json_pack("[O]", toleration), taint))
            return seconds > LONGEST_TOLERATION ? NEVER : since + int_max(seconds, 0) * SECOND;
    }
    return 0;
}

static int64_t eviction_time(struct plan *plan, const struct evictor *self, const json_t *pod)
{
    const char *node = js_str(pod, "spec.nodeName");
    int64_t arrived = int_max(obj_created(pod),
                              js_time(condition_find(pod, "PodScheduled"), "lastTransitionTime"));
    int64_t due = NEVER;

    JS_EACH (taint, evicting_taints(cache_peek(self->nodes, node))) {
        const int64_t *seen = map_get(&self->seen, seen_key(node, taint));
        int64_t since = int_max(arrived, seen ? *seen : js_time(taint, "timeAdded"));
        int64_t until = tolerated_until(pod, taint, since);

        if (seen && until != NEVER)
            plan_stay_awake(plan); /* or the time would start over */
        due = int_min(due, until);
    }
    return due;
}

static void plan_eviction(struct plan *plan, void *context, const char *key)
{
    const struct evictor *self = context;
    const json_t *pod = cache_get(self->pods, key);

    if (!pod || obj_deleting(pod) || !plan_is_due(plan, eviction_time(plan, self, pod)))
        return;

    json_t *desired = js_copy(pod);
    condition_set(desired, "DisruptionTarget", "True", "DeletionByTaintManager",
                  "Taint manager: deleting due to NoExecute taint");
    plan_confirm_current(plan, self->nodes, cache_get(self->nodes, js_str(pod, "spec.nodeName")));
    if (!pod_is_finished(pod))
        plan_update(plan, self->pods, pod, desired, .subresource = "status",
                    .owned = "status.conditions", .shared = true);
    plan_delete(plan, self->pods, pod);
    plan_event(plan, pod, "Normal", "TaintManagerEviction", "Marking for deletion Pod %s", key);
}

static void on_tainted_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct evictor *self = context;
    struct span node = cache_peek(self->nodes, scan_str(event->after, "spec.nodeName"));

    if (!event->after.len || json_array_size(evicting_taints(node)))
        reconciler_enqueue(reconciler, event->key);
}

static void note_taints(struct evictor *self, const char *node, const json_t *before,
                        const json_t *after)
{
    JS_EACH (taint, before)
        if (!js_find(after, "key", js_str(taint, "key")))
            free(map_remove(&self->seen, seen_key(node, taint)));
    JS_EACH (taint, after)
        if (!js_get(taint, "timeAdded") && !map_get(&self->seen, seen_key(node, taint)))
            map_put(&self->seen, seen_key(node, taint), NEW_WITH(int64_t, clock_now()));
}

static void on_taints(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct evictor *self = context;
    const json_t *before = evicting_taints(event->before), *after = evicting_taints(event->after);

    if (json_equal(before, after))
        return;
    note_taints(self, event->key, before, after);
    reconciler_enqueue_all(reconciler, cache_index_keys(self->pods_by_node, event->key));
}

static bool is_not_ready(struct span node)
{
    const json_t *ready = js_find(scan_tree(node, "status.conditions"), "type", "Ready");

    return ready && !js_is(ready, "status", "True");
}

static void plan_readiness(struct plan *plan, void *context, const char *key)
{
    const struct evictor *self = context;
    const json_t *pod = cache_get(self->pods, key);
    json_t *desired = js_copy(pod);

    if (!pod_is_ready(pod) || !is_not_ready(cache_peek(self->nodes, js_str(pod, "spec.nodeName"))))
        return;
    js_set_str(condition_find(desired, "Ready"), "status", "False");
    if (plan_update(plan, self->pods, pod, desired, .subresource = "status",
                    .owned = "status.conditions", .shared = true))
        plan_event(plan, pod, "Warning", "NodeNotReady", "Node is not ready");
}

/* Not at every change of a pod: a kubelet that is alive has the last word. */
static void on_placed_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct evictor *self = context;

    if (cache_event_changed(event, "spec.nodeName") &&
        is_not_ready(cache_peek(self->nodes, scan_str(event->after, "spec.nodeName"))))
        reconciler_enqueue(reconciler, event->key);
}

static void on_readiness(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct evictor *self = context;

    if (is_not_ready(event->after) && !text_eq(node_health_readiness(cache_event_before(event)),
                                               node_health_readiness(cache_event_after(event))))
        reconciler_enqueue_all(reconciler, cache_index_keys(self->pods_by_node, event->key));
}

static void index_by_node(const json_t *pod, json_t *values)
{
    if (*js_str(pod, "spec.nodeName"))
        json_array_append(values, js_get(pod, "spec.nodeName"));
}

static struct evictor *start_eviction(const struct controllers *controllers)
{
    struct executor *executor = controllers->executor;
    struct evictor *self = executor_alloc(executor, sizeof *self);
    struct reconciler *eviction =
        reconciler_new(executor, "taint-eviction-controller", plan_eviction, self);

    self->pods = cluster_cache(controllers->tenant, &RES_PODS);
    self->nodes = cluster_cache(controllers->tenant, &RES_NODES);
    self->pods_by_node = cache_index(self->pods, index_by_node);
    reconciler_watch(eviction, self->pods, on_tainted_pod);
    reconciler_watch(eviction, self->nodes, on_taints);
    executor_own_map(executor, &self->seen, free);
    return self;
}

void stand_in_eviction_start(const struct controllers *controllers)
{
    start_eviction(controllers);
}

void taint_eviction_start(const struct controllers *controllers)
{
    struct evictor *self = start_eviction(controllers);
    struct reconciler *readiness =
        reconciler_new(controllers->executor, "node-controller", plan_readiness, self);

    reconciler_watch(readiness, self->pods, on_placed_pod);
    reconciler_watch(readiness, self->nodes, on_readiness);
}
