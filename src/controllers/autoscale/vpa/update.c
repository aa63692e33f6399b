/* Brings running pods to their recommendation: in place, or by eviction. */
#include "base/int.h"
#include "controllers/autoscale/vpa/internal.h"
#include "controllers/lib/pods.h"
#include "kube/client.h"
#include "model/condition.h"

#define LONG_LIFE (12 * HOUR)
#define EARLY_LIFE (10 * MINUTE)
#define DEFERRAL_TIMEOUT (5 * MINUTE)
#define RESIZE_TIMEOUT HOUR

enum {
    UPDATES_PER_ROUND = 10,
    DEFAULT_MIN_REPLICAS = 2
};

struct updater {
    const struct vpa_round *round;
    bool in_place;
    int64_t disruptions_left;
};

struct update {
    struct updater *updater;
    const json_t *pod;
    bool may_evict;
};

enum method {
    LEAVE,
    RESIZE,
    EVICT
};

static int64_t request_of(const json_t *pod, size_t container, enum vpa_resource resource)
{
    return vpa_amount(
        js_get(json_array_get(js_get(pod, "spec.containers"), container), "resources.requests"),
        resource);
}

static bool was_killed_early(const json_t *pod, const char *container)
{
    const json_t *end = js_get(js_find(js_get(pod, "status.containerStatuses"), "name", container),
                               "lastState.terminated");

    return js_is(end, "reason", "OOMKilled") &&
           js_time(end, "finishedAt") - js_time(end, "startedAt") < EARLY_LIFE;
}

static bool is_worth_it(const struct vpa_round *round, const json_t *pod, const json_t *wanted)
{
    int64_t started = js_time(pod, "status.startTime");
    bool is_old = started && round->now - started >= LONG_LIFE;

    JS_EACH (container, js_get(pod, "spec.containers")) {
        const char *name = js_str(container, "name");
        const json_t *figures = vpa_recommendation(round->desired, name);

        for (enum vpa_resource resource = VPA_CPU; resource < VPA_RESOURCES; resource++) {
            int64_t has = request_of(pod, container_index, resource);
            int64_t gets = request_of(wanted, container_index, resource);
            int64_t upper = vpa_amount(js_get(figures, "upperBound"), resource);
            bool is_outside = !has || has < vpa_amount(js_get(figures, "lowerBound"), resource) ||
                              (upper && has > upper);

            if (has != gets && (is_outside || (gets > has && was_killed_early(pod, name)) ||
                                (is_old && llabs(gets - has) * 10 >= has)))
                return true;
        }
    }
    return false;
}

static bool meets_requirement(const json_t *requirement, const json_t *pod, const json_t *wanted)
{
    int direction = js_is(requirement, "changeRequirement", "TargetHigherThanRequests") ? 1 : -1;

    for (size_t i = 0; i < js_len(pod, "spec.containers"); i++)
        for (enum vpa_resource resource = VPA_CPU; resource < VPA_RESOURCES; resource++)
            if (js_contains(requirement, "resources", vpa_resource_names[resource]) &&
                int_compare(request_of(wanted, i, resource), request_of(pod, i, resource)) ==
                    direction)
                return true;
    return false;
}

static bool meets_requirements(const json_t *autoscaler, const json_t *pod, const json_t *wanted)
{
    JS_EACH (requirement, js_get(autoscaler, "spec.updatePolicy.evictionRequirements"))
        if (!meets_requirement(requirement, pod, wanted))
            return false;
    return true;
}

static bool is_resize_stuck(const json_t *pod, int64_t now)
{
    const json_t *pending = condition_find(pod, "PodResizePending");
    const json_t *running = condition_find(pod, "PodResizeInProgress");

    if (js_is(pending, "status", "True"))
        return js_is(pending, "reason", "Infeasible") ||
               now - js_time(pending, "lastTransitionTime") > DEFERRAL_TIMEOUT;
    return js_is(running, "status", "True") &&
           (js_is(running, "reason", "Error") ||
            now - js_time(running, "lastTransitionTime") > RESIZE_TIMEOUT);
}

static enum method method_for(const struct updater *updater, const char *key)
{
    SCRATCH;
    const struct vpa_round *round = updater->round;
    const json_t *pod = cache_get(round->self->pods, key);
    json_t *wanted = js_copy(pod);

    if (!text_eq(obj_uid(vpa_in_charge(round->self, key_namespace(key), pod)),
                 obj_uid(round->autoscaler)))
        return LEAVE;
    if (updater->in_place && is_resize_stuck(pod, round->now))
        return EVICT;
    if (!vpa_apply(round->self, round->desired, wanted) || !is_worth_it(round, pod, wanted))
        return LEAVE;
    if (updater->in_place && js_is(pod, "status.phase", "Running"))
        return RESIZE;
    /* This one was admitted under the same advice, so its replacement would fare no better. */
    if (obj_created(pod) > round->memory->advised_at + SECOND)
        return LEAVE;
    return meets_requirements(round->autoscaler, pod, wanted) ? EVICT : LEAVE;
}

static void report_evicted(struct plan *plan, void *pod, json_t *reply UNUSED)
{
    plan_event(plan, pod, "Normal", "EvictedByVPA",
               "Pod was evicted by VPA Updater to apply resource recommendation.");
}

static bool take_disruption(struct updater *updater, const json_t *pod)
{
    /* A pod that has not started serves nobody. */
    return js_is(pod, "status.phase", "Pending") || updater->disruptions_left-- > 0;
}

static bool evict(struct plan *plan, struct updater *updater, const json_t *pod)
{
    json_t *eviction =
        obj_new(&(struct resource){"policy/v1", "Eviction"}, obj_namespace(pod), obj_name(pod));

    if (!take_disruption(updater, pod))
        return false;
    js_set_str(eviction, "deleteOptions.preconditions.uid", obj_uid(pod));
    plan_post(plan, updater->round->self->pods, pod, eviction, .subresource = "eviction",
              .optional = true, .silent = true, .then = report_evicted, .arg = (void *)pod);
    return true;
}

static void on_resized(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct update *update = arg;

    if (kube_ok(reply))
        plan_event(plan, update->pod, "Normal", "InPlaceResizedByVPA",
                   "Pod was resized in place by VPA Updater.");
    else if (update->may_evict && reply->status == 422) /* such as a change of its QoS class */
        evict(plan, update->updater, update->pod);
    else if (reply->status == 403)
        plan_warn(plan, update->pod, "FailedResize", "%s", reply->message);
}

static bool resize(struct plan *plan, struct updater *updater, const json_t *pod)
{
    const struct vpa_round *round = updater->round;
    const json_t *policies = js_select(pod, "spec.containers[].resizePolicy[]");
    json_t *patch = js_pick(pod, "kind metadata.uid metadata.resourceVersion spec.containers");

    if (js_find(policies, "restartPolicy", "RestartContainer") && !take_disruption(updater, pod))
        return false;
    vpa_apply(round->self, round->desired, patch);
    plan_request(plan, round->self->tenant, "PATCH",
                 resource_path(&RES_PODS, obj_namespace(pod), obj_name(pod), "resize"), patch,
                 .answered = on_resized,
                 .arg = SCRATCH_NEW(struct update, updater, pod,
                                    meets_requirements(round->autoscaler, pod, patch)));
    return true;
}

/* Half of the pods stay up, and one may go when all are. */
static int64_t disruptions_allowed(const struct vpa_round *round)
{
    int64_t live = (int64_t)json_array_size(round->pod_keys), running = 0, up = 0;
    int64_t size = round->replicas ? round->replicas : live;
    const struct pod_brief *pods = pods_brief(round->self->pods, round->pod_keys);

    for (int64_t i = 0; i < live; i++) {
        running += pods[i].phase == POD_RUNNING;
        /* One that stays unready may be short of the very resources that it is to get. */
        up += pods[i].ready ||
              (pods[i].phase == POD_RUNNING && round->now - pods[i].created > EARLY_LIFE);
    }
    if (running <
        js_int_or(round->autoscaler, "spec.updatePolicy.minReplicas", DEFAULT_MIN_REPLICAS))
        return 0;
    return int_max(size / 2, 1) - int_max(size - up, 0);
}

static bool can_resize(const struct cluster *cluster)
{
    return discovery_offers(cluster->discovery, "pods/resize") == OFFER_YES;
}

/* When a pod's age next bears on what is done with it. */
static int64_t next_threshold(const struct vpa_round *round, const char *key)
{
    SCRATCH;
    const json_t *pod = cache_get_fields(
        round->self->pods, key, "metadata.creationTimestamp status.startTime status.conditions");
    int64_t early = obj_created(pod) + EARLY_LIFE + SECOND;
    int64_t old = js_time(pod, "status.startTime") + LONG_LIFE;

    if ((condition_is_true(pod, "PodResizePending") ||
         condition_is_true(pod, "PodResizeInProgress")) &&
        !is_resize_stuck(pod, round->now))
        return round->now;
    if (early > round->now && !condition_is_true(pod, "Ready"))
        return early;
    return old > round->now ? old : INT64_MAX;
}

int64_t vpa_plan_updates(struct plan *plan, const struct vpa_round *round)
{
    const char *mode = js_str(round->autoscaler, "spec.updatePolicy.updateMode");
    size_t updates = 0;
    int64_t next = INT64_MAX;

    if (text_among(mode, "Off Initial"))
        return next;

    struct updater *updater =
        SCRATCH_NEW(struct updater, round,
                    text_eq(mode, "InPlaceOrRecreate") && can_resize(round->self->tenant) &&
                        can_resize(round->self->host),
                    disruptions_allowed(round));
    for (size_t i = 0; i < json_array_size(round->pod_keys) && updates < UPDATES_PER_ROUND; i++) {
        const char *key = js_str(json_array_get(round->pod_keys, i), "");
        enum method method = method_for(updater, key);

        next = int_min(next, next_threshold(round, key));
        if (method == RESIZE)
            updates += resize(plan, updater, cache_get(round->self->pods, key));
        else if (method == EVICT)
            updates += evict(
                plan, updater,
                cache_get_fields(round->self->pods, key,
                                 "metadata.name metadata.namespace metadata.uid status.phase"));
    }
    return updates ? round->now : next;
}
