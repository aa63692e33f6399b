/* The status of PodDisruptionBudgets, from which the API server grants evictions. */
#include "controllers/lib/controller_ref.h"
#include "controllers/lib/pods.h"
#include "controllers/lib/scale.h"
#include "controllers/lib/selected.h"
#include "controllers/registry.h"
#include "kube/selector.h"
#include "model/condition.h"

/* How long a granted eviction counts against the budget if its pod does not go. */
#define DELETION_TIMEOUT (2 * MINUTE)
/* Only after a failure: that a custom kind was scaled shows in its pods. */
#define SCALE_RETRY (30 * SECOND)

struct budgets {
    struct cluster *tenant;
    struct cache *budgets, *pods;
};

struct count {
    const struct budgets *self;
    const json_t *budget;
    json_t *owners; /* {reference, pod} for each controller of the pods */
    size_t owners_read;
    json_t *disrupted, *overdue;
    int64_t healthy, expected;
    bool has_unmanaged;
};

static void set_condition(json_t *desired, bool allowed, const char *reason, const char *message)
{
    json_t *condition =
        condition_set(desired, "DisruptionAllowed", allowed ? "True" : "False", reason, NULL);

    js_set_str(condition, "message", message);
    js_set(condition, "observedGeneration", js_get(desired, "status.observedGeneration"));
}

/* Evictions write the same fields, and after a conflict all is counted again. */
static bool plan_budget_status(struct plan *plan, const struct count *count, const json_t *desired)
{
    return plan_status(plan, count->self->budgets, count->budget, desired, .shared = true);
}

static void plan_fail_safe(struct plan *plan, const struct count *count, const char *error)
{
    json_t *desired = js_copy(count->budget);

    js_set_int(desired, "status.disruptionsAllowed", 0);
    set_condition(desired, false, "SyncFailed", error);
    plan_budget_status(plan, count, desired);
    plan_warn(plan, count->budget, "CalculateExpectedPodCountFailed",
              "Failed to calculate the number of expected pods: %s", error);
}

static void plan_counted(struct plan *plan, const struct count *count)
{
    const json_t *most_down = js_get(count->budget, "spec.maxUnavailable");
    int64_t needed =
        most_down ? count->expected - pods_share(most_down, count->expected, true)
                  : pods_share(js_get(count->budget, "spec.minAvailable"), count->expected, true);
    json_t *desired = js_copy(count->budget);

    needed = int_max(needed, 0);

    int64_t allowed = count->expected > 0 ? int_max(count->healthy - needed, 0) : 0;
    js_set_int(desired, "status.currentHealthy", count->healthy);
    js_set_int(desired, "status.desiredHealthy", needed);
    js_set_int(desired, "status.expectedPods", count->expected);
    js_set_int(desired, "status.disruptionsAllowed", allowed);
    js_set(desired, "status.observedGeneration", js_get(count->budget, "metadata.generation"));
    js_set(desired, "status.disruptedPods",
           json_object_size(count->disrupted) ? count->disrupted : NULL);
    set_condition(desired, allowed, allowed ? "SufficientPods" : "InsufficientPods", "");
    if (plan_budget_status(plan, count, desired))
        JS_EACH (pod, count->overdue)
            plan_event(plan, pod, "Warning", "NotDeleted",
                       "Pod was expected by PDB %s to be deleted but it wasn't",
                       obj_key(count->budget));
    if (count->has_unmanaged)
        plan_warn(plan, count->budget, "UnmanagedPods",
                  "Pods selected by this PodDisruptionBudget have no controller, so its status "
                  "cannot count them. Set .spec.minAvailable to an integer to account for them");
}

static void read_next_owner(struct plan *plan, struct count *count);

static void on_scale(struct plan *plan, void *arg, const struct scale *scale)
{
    struct count *count = arg;
    const json_t *owner = json_array_get(count->owners, count->owners_read++);

    if (scale->may_pass)
        plan_again_at(plan, plan->now + SCALE_RETRY);
    if (scale->error && !scale->is_missing) {
        plan_fail_safe(plan, count, scale->error);
    } else if (scale->error || !js_is(owner, "reference.uid", scale->uid)) {
        plan_fail_safe(plan, count,
                       scratch_printf("found no controllers for pod \"%s\"", js_str(owner, "pod")));
    } else {
        count->expected += scale->replicas;
        read_next_owner(plan, count);
    }
}

static void read_next_owner(struct plan *plan, struct count *count)
{
    const char *namespace = obj_namespace(count->budget);
    const json_t *reference;

    /* A loop for those that are at hand, so that many owners do not make a deep stack. */
    for (; (reference = js_get(json_array_get(count->owners, count->owners_read), "reference"));
         count->owners_read++) {
        const struct cache *cache = scale_cache(count->self->tenant, reference);
        const json_t *owner =
            cache ? cache_get_fields(cache, key_join(namespace, js_str(reference, "name")),
                                     "metadata.uid spec.replicas")
                  : NULL;

        if (!owner || !js_is(reference, "uid", obj_uid(owner))) {
            scale_read(plan, count->self->tenant, namespace, reference, on_scale, count);
            return;
        }
        count->expected += js_int(owner, "spec.replicas");
    }
    plan_counted(plan, count);
}

/* What decides the number of a ReplicaSet's pods is the ReplicaSet's own controller, if it is a
 * Deployment. */
static struct span sizing_owner(const struct count *count, struct span owner)
{
    if (!scan_is(owner, "kind", RES_REPLICA_SETS.kind))
        return owner;

    struct span set = cache_peek(cluster_cache(count->self->tenant, &RES_REPLICA_SETS),
                                 key_join(obj_namespace(count->budget), scan_str(owner, "name")));
    struct span above = controller_ref_of(set);
    bool is_deployed = scan_is(set, "metadata.uid", scan_str(owner, "uid")) &&
                       scan_is(above, "kind", RES_DEPLOYMENTS.kind);

    return is_deployed ? above : owner;
}

static void find_owners(struct count *count, const json_t *pod_keys)
{
    json_t *seen = json_object();

    JS_EACH (key, pod_keys) {
        struct span owner = controller_ref_of(cache_peek(count->self->pods, js_str(key, "")));

        count->has_unmanaged |= !owner.len;
        if (!owner.len || json_object_get(seen, scan_str(owner, "uid")))
            continue;

        struct span sizing = sizing_owner(count, owner);
        if (!json_object_get(seen, scan_str(sizing, "uid")))
            json_array_append(count->owners,
                              json_pack("{so ss}", "reference", scan_tree(sizing, ""), "pod",
                                        key_name(js_str(key, ""))));
        json_object_set(seen, scan_str(owner, "uid"), json_true());
        json_object_set(seen, scan_str(sizing, "uid"), json_true());
    }
}

static void count_healthy(struct plan *plan, struct count *count, const json_t *pod_keys)
{
    const struct pod_brief *pods = pods_brief(count->self->pods, pod_keys);
    const json_t *granted = js_get(count->budget, "status.disruptedPods");

    for (const struct pod_brief *pod = pods; pod < pods + json_array_size(pod_keys); pod++) {
        json_t *since = json_object_get(granted, key_name(pod->key));
        int64_t expiry = js_time(since, "") + DELETION_TIMEOUT;

        if (pod->deleting)
            continue;
        if (since && !plan_is_due(plan, expiry)) {
            json_object_set(count->disrupted, key_name(pod->key), since);
            continue;
        }
        if (since)
            json_array_append(count->overdue, pods_stub(count->self->pods, pod->key));
        count->healthy += pod->ready;
    }
}

static void plan_budget(struct plan *plan, void *context, const char *key)
{
    const struct budgets *self = context;
    const json_t *budget = cache_get(self->budgets, key);
    const json_t *least_up = js_get(budget, "spec.minAvailable");

    if (!budget)
        return;

    const json_t *keys =
        selected_keys(self->pods, obj_namespace(budget), js_get(budget, "spec.selector"));
    struct count *count =
        SCRATCH_NEW(struct count, self, budget, json_array(), 0, json_object(), json_array());
    if (!json_array_size(keys))
        plan_inform(plan, budget, "NoPods", "No matching pods found");
    count_healthy(plan, count, keys);
    if (js_get(budget, "spec.maxUnavailable") || json_is_string(least_up))
        find_owners(count, keys);
    else if (least_up)
        count->expected = (int64_t)json_array_size(keys);
    read_next_owner(plan, count);
}

static void index_budget(const json_t *budget, json_t *places)
{
    js_add_str(places,
               selected_selector_place(obj_namespace(budget), js_get(budget, "spec.selector")));
}

static void enqueue_covering(struct reconciler *reconciler, const struct budgets *self,
                             const char *namespace, struct span pod)
{
    const struct cache_index *index = cache_index(self->budgets, index_budget);
    const json_t *labels = scan_tree(pod, "metadata.labels");

    JS_EACH (key, pod.len ? selected_indexed(index, namespace, labels) : NULL)
        if (selector_matches(scan_tree(cache_peek(self->budgets, js_str(key, "")), "spec.selector"),
                             labels))
            reconciler_enqueue(reconciler, js_str(key, ""));
}

static void on_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct budgets *self = context;
    const char *namespace = key_namespace(event->key);

    if (!cache_count(self->budgets, namespace))
        return;
    enqueue_covering(reconciler, self, namespace, event->after);
    if (!event->after.len || cache_event_changed(event, "metadata.labels"))
        enqueue_covering(reconciler, self, namespace, event->before);
}

static void on_owner(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct budgets *self = context;

    if (cache_event_changed_any(event, "spec.replicas metadata.uid metadata.ownerReferences"))
        reconciler_enqueue_all(reconciler, cache_keys(self->budgets, key_namespace(event->key)));
}

void disruption_start(const struct controllers *controllers)
{
    struct budgets *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "controllermanager", plan_budget, self);

    *self = (struct budgets){controllers->tenant,
                             cluster_cache(controllers->tenant, &RES_DISRUPTION_BUDGETS),
                             cluster_cache(controllers->tenant, &RES_PODS)};
    reconciler_watch(reconciler, self->budgets, NULL);
    reconciler_watch(reconciler, self->pods, on_pod);
    scale_watch(reconciler, self->tenant, on_owner);
}
