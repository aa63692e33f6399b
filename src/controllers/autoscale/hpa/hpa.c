/* HorizontalPodAutoscalers: every 15 seconds, read the scale, measure, decide and rescale. */
#include "controllers/autoscale/hpa/hpa.h"

#include "base/digest.h"
#include "base/int.h"
#include "controllers/autoscale/usage_alarms.h"
#include "controllers/lib/selected.h"
#include "controllers/registry.h"
#include "kube/client.h"
#include "kube/selector.h"
#include "model/condition.h"

#include <inttypes.h>

#define PERIOD (15 * SECOND)

enum {
    MAX_METRICS = 50,
    RIVALS_NAMED = 10,
    GENERATIONS_SINCE = 37,
    SCALED_TO_ZERO_SINCE = 37
};

static const struct resource autoscaler_kind = {"autoscaling/v2", "HorizontalPodAutoscaler",
                                                "horizontalpodautoscalers", true};

struct autoscalers {
    struct hpa_round common; /* what every round starts from */
    struct map memories;
};

static uint64_t spec_digest(const json_t *hpa)
{
    return digest_number(js_dump(js_get(hpa, "spec")), NULL);
}

static void on_round_due(void *arg)
{
    const struct hpa_memory *memory = arg;

    reconciler_enqueue(memory->reconciler, memory->key);
}

static void plan_round_at(struct plan *plan, const struct usage_alarms *alarms,
                          struct hpa_memory *memory, int64_t time)
{
    if (usage_alarms_has(alarms, memory->key))
        timer_start(&memory->timer, time - plan->now);
    else
        plan_again_at(plan, time);
}

static void update_alarm(struct plan *plan, const struct hpa_round *round)
{
    struct hpa_memory *memory = round->memory;
    bool had_one = usage_alarms_has(round->alarms, memory->key);

    memory->alarm_spec = spec_digest(round->hpa);
    if (usage_alarms_set(round->alarms, memory->key, round->is_steady ? round->ranges : NULL) ||
        had_one)
        plan_round_at(plan, round->alarms, memory, plan->now + PERIOD);
}

static void finish(struct plan *plan, const struct hpa_round *round)
{
    update_alarm(plan, round);
    round->memory->next_round = plan->now + PERIOD;
    if (round->memory->scaled_at)
        js_set_str(round->desired, "status.lastScaleTime", clock_format(round->memory->scaled_at));
    if (discovery_minor(round->tenant->discovery) >= GENERATIONS_SINCE)
        js_set(round->desired, "status.observedGeneration",
               js_get(round->hpa, "metadata.generation"));
    hpa_plan_status(plan, round);
}

/* One version earlier, a minimum of 0 shows that the feature gate is on. */
static bool records_zero(const struct hpa_round *round)
{
    return condition_find(round->hpa, "ScaledToZero") ||
           discovery_minor(round->tenant->discovery) >=
               SCALED_TO_ZERO_SINCE - !js_int_or(round->hpa, "spec.minReplicas", 1);
}

static void record_zero(const struct hpa_round *round)
{
    if (!records_zero(round))
        return;
    if (round->memory->emptied)
        condition_set(round->desired, "ScaledToZero", "True", "ScaledToZero",
                      "the HPA controller scaled the workload to zero");
    else
        condition_set(round->desired, "ScaledToZero", "False", "NotScaledToZero",
                      "the HPA controller did not scale the workload to zero");
}

/* A target that a person has set to 0 stays there. */
static bool is_switched_off(const struct hpa_round *round)
{
    if (round->scale.replicas)
        return false;
    return records_zero(round) ? !condition_is_true(round->desired, "ScaledToZero")
                               : js_int_or(round->hpa, "spec.minReplicas", 1) > 0;
}

static void give_up(struct plan *plan, const struct hpa_round *round, const char *type,
                    const char *reason, const char *message)
{
    condition_set(round->desired, type, "False", reason, message);
    finish(plan, round);
}

static void conclude(struct plan *plan, const struct hpa_round *round, int64_t size)
{
    js_set_int(round->desired, "status.desiredReplicas", size);
    finish(plan, round);
}

static void on_rescaled(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct hpa_round *round = arg;

    /* A write without an answer may have been made, so it counts against the rate. */
    if (reply->status < 300 || reply->status >= 500) {
        hpa_log_add(&round->memory->changes, plan->now, round->new_size - round->scale.replicas);
        round->memory->emptied = !round->new_size;
    }
    if (kube_ok(reply)) {
        record_zero(round);
        round->memory->scaled_at = plan->now;
        condition_set(
            round->desired, "AbleToScale", "True", "SucceededRescale",
            scratch_printf("the HPA controller was able to update the target scale to %" PRId64,
                           round->new_size));
        plan_event(plan, round->hpa, "Normal", "SuccessfulRescale",
                   "New size: %" PRId64 "; reason: %s", round->new_size, round->why);
        conclude(plan, round, round->new_size);
    } else if (reply->status == 409) {
        plan_again_at(plan, clock_now() + SECOND);
    } else {
        plan_warn(plan, round->hpa, "FailedRescale", "New size: %" PRId64 "; reason: %s; error: %s",
                  round->new_size, round->why, reply->message);
        give_up(plan, round, "AbleToScale", "FailedUpdateScale",
                scratch_printf("the HPA controller was unable to update the target scale: %s",
                               reply->message));
    }
}

static void rescale(struct plan *plan, struct hpa_round *round, int64_t size, const char *why)
{
    round->new_size = size;
    round->why = why;
    if (size == round->scale.replicas)
        conclude(plan, round, size);
    else
        plan_request(plan, round->tenant, "PATCH", round->scale.path,
                     json_pack("{ss s{ss} s{sI}}", "kind", "Scale", "metadata", "resourceVersion",
                               round->scale.version, "spec", "replicas", (json_int_t)size),
                     .answered = on_rescaled, .arg = round);
}

static void report_stabilization(const struct hpa_round *round, int64_t stable, int64_t now)
{
    struct hpa_reason why = {"ReadyForNewScale", "recommended size matches current size"};

    if (stable > round->proposal) {
        round->memory->stabilized_at = now;
        why = (struct hpa_reason){"ScaleDownStabilized",
                                  "recent recommendations were higher than current one, applying "
                                  "the highest recent recommendation"};
    } else if (stable < round->proposal) {
        why = (struct hpa_reason){"ScaleUpStabilized",
                                  "recent recommendations were lower than current one, applying "
                                  "the lowest recent recommendation"};
    }
    condition_set(round->desired, "AbleToScale", "True", why.reason, why.message);
}

/* With no past to go by, the present size stands for it, so a restart never shrinks a workload
 * early. One that is known to rest at its minimum has nothing to guard. */
static void seed_history(const struct hpa_round *round, int64_t now)
{
    if (!round->memory->proposals.count &&
        !(js_is(condition_find(round->hpa, "ScalingLimited"), "reason", "TooFewReplicas") &&
          round->scale.replicas == js_int_or(round->hpa, "spec.minReplicas", 1)))
        hpa_log_add(&round->memory->proposals, now, round->scale.replicas);
}

/* Whether only usage could change its answer, so that it loses nothing with its memory. */
static bool is_steady(const struct hpa_round *round, int64_t size, int64_t now)
{
    const struct hpa_log *changes = &round->memory->changes;
    int64_t wanted = int_min(int_max(round->proposal, js_int_or(round->hpa, "spec.minReplicas", 1)),
                             js_int(round->hpa, "spec.maxReplicas"));

    JS_EACH (period, js_select_all(round->hpa, "spec.behavior.scaleUp.policies[].periodSeconds "
                                               "spec.behavior.scaleDown.policies[].periodSeconds"))
        if (changes->count &&
            changes->entries[changes->count - 1].time > now - js_int(period, "") * SECOND)
            return false;
    return wanted == size && size == round->scale.replicas &&
           json_array_size(round->ranges) == js_len(round->hpa, "spec.metrics");
}

static void decide(struct plan *plan, struct hpa_round *round)
{
    struct hpa_reason limit;

    /* The metric that failed might have asked for more. */
    if (round->proposal < 0 || (round->failure.reason && round->proposal < round->scale.replicas)) {
        give_up(plan, round, "ScalingActive", round->failure.reason,
                scratch_printf("the HPA was unable to compute the replica count: %s",
                               round->failure.message));
        return;
    }
    condition_set(
        round->desired, "ScalingActive", "True", "ValidMetricFound",
        scratch_printf("the HPA was able to successfully calculate a replica count from %s",
                       round->deciding_metric));
    seed_history(round, plan->now);

    int64_t stable = hpa_stabilize(round, plan->now);
    int64_t size = hpa_limit(round, stable, plan->now, &limit);

    round->is_steady = is_steady(round, size, plan->now);
    report_stabilization(round, stable, plan->now);
    condition_set(round->desired, "ScalingLimited", size == stable ? "False" : "True", limit.reason,
                  limit.message);
    rescale(plan, round, size,
            size > round->scale.replicas ? scratch_printf("%s above target", round->deciding_metric)
                                         : "All metrics below target");
}

static void measure_next(struct plan *plan, struct hpa_round *round)
{
    round->metric = json_array_get(js_get(round->hpa, "spec.metrics"), round->metric_index);
    round->source = js_get(round->metric, hpa_member(round->metric));
    if (round->metric)
        hpa_measure(plan, round);
    else
        decide(plan, round);
}

static const char *describe_metric(const struct hpa_round *round)
{
    const json_t *source = round->source, *selector = js_get(source, "metric.selector");
    const char *name = js_str(source, "metric.name");

    if (js_is(round->metric, "type", "Pods"))
        return scratch_printf("pods metric %s", name);
    if (js_is(round->metric, "type", "Object"))
        return scratch_printf("%s metric %s", js_str(source, "describedObject.kind"), name);
    if (js_is(round->metric, "type", "External"))
        return scratch_printf("external metric %s(%s)", name,
                              selector ? selector_format(selector) : "nil");
    if (js_get(source, "target.averageValue"))
        return scratch_printf("%s resource", js_str(source, "name"));
    return scratch_printf("%s %sresource utilization (percentage of request)",
                          js_str(source, "name"), js_get(source, "container") ? "container " : "");
}

static void note_failure(struct plan *plan, struct hpa_round *round, const char *error)
{
    struct hpa_reason failure = {scratch_printf("FailedGet%sMetric", js_str(round->metric, "type")),
                                 error};

    if (!js_get(round->source, "metric"))
        failure.message = scratch_printf(
            "failed to get %s %s: %s", js_str(round->source, "name"),
            js_get(round->source, "target.averageValue") ? "usage" : "utilization", error);
    plan_warn(plan, round->hpa, failure.reason, "%s", failure.message);
    if (!round->failure.reason)
        round->failure = failure;
}

void hpa_take_proposal(struct plan *plan, struct hpa_round *round, struct hpa_proposal proposal)
{
    json_t *status = json_pack("{ss}", "type", proposal.error ? "" : js_str(round->metric, "type"));

    if (proposal.error) {
        note_failure(plan, round, proposal.error);
    } else {
        json_t *member = js_ensure(status, hpa_member(round->metric));

        js_copy_fields(member, round->source, "name container metric describedObject");
        js_set(member, "current", proposal.current);
    }
    if (!proposal.error && proposal.replicas > round->proposal) {
        round->proposal = proposal.replicas;
        round->deciding_metric = describe_metric(round);
    }
    if (js_get(proposal.range, "containers"))
        json_array_append(round->ranges, proposal.range);
    js_append(round->desired, "status.currentMetrics", status);
    round->metric_index++;
    measure_next(plan, round);
}

static const char *target_id(const char *namespace, const char *kind, const char *name)
{
    return scratch_printf("%s/%s/%s", namespace, kind, name);
}

static const char *target_of(const json_t *hpa)
{
    return target_id(obj_namespace(hpa), js_str(hpa, "spec.scaleTargetRef.kind"),
                     js_str(hpa, "spec.scaleTargetRef.name"));
}

static void index_target(const json_t *hpa, json_t *places)
{
    json_array_append(places, js_string(target_of(hpa)));
}

static bool selects(const char *selector, const json_t *labels)
{
    SCRATCH;

    return selector && selector_matches(selector_parse(selector), labels);
}

/* The autoscalers of this one's pods, itself included, if there are several. Those with the same
 * target are known even before their first round. */
static const char *rivals(const struct hpa_round *round)
{
    const char *namespace = obj_namespace(round->hpa), *prefix = scratch_printf("%s/", namespace);
    const json_t *keys = selected_keys(round->pods, namespace, round->scale.selector);
    const json_t *pod =
        cache_get_fields(round->pods, js_str(json_array_get(keys, 0), ""), "metadata.labels");
    json_t *found =
        cache_index_keys(cache_index(round->autoscalers, index_target), target_of(round->hpa));
    const char *names = NULL;

    MAP_EACH (slot, round->memories)
        if (pod && text_starts(slot->key, prefix) && !js_find(found, "", slot->key) &&
            selects(((struct hpa_memory *)slot->value)->selector, js_get(pod, "metadata.labels")))
            json_array_append(found, js_string(slot->key));
    js_sort_by(found, "");
    for (size_t i = 0; i < json_array_size(found) && i < RIVALS_NAMED; i++)
        names = scratch_printf("%s%s%s", i ? names : "", i ? " " : "",
                               js_str(json_array_get(found, i), ""));
    return json_array_size(found) > 1 ? names : NULL;
}

static struct hpa_reason check_selector(const struct hpa_round *round)
{
    const char *text = round->scale.selector_text;

    if (!*text)
        return (struct hpa_reason){"InvalidSelector",
                                   "the HPA target's scale is missing a selector"};
    if (!round->scale.selector)
        return (struct hpa_reason){"InvalidSelector",
                                   scratch_printf("couldn't convert selector \"%s\"", text)};

    const char *names = rivals(round);
    if (!names)
        return (struct hpa_reason){0};
    return (struct hpa_reason){
        "AmbiguousSelector",
        scratch_printf("pods by selector %s are controlled by multiple HPAs: [%s]", text, names)};
}

static void start_measuring(struct plan *plan, struct hpa_round *round)
{
    struct hpa_reason fault = check_selector(round);

    if (js_len(round->hpa, "spec.metrics") > MAX_METRICS)
        fault = (struct hpa_reason){
            "TooManyMetrics",
            scratch_printf("sublet reads at most %d metrics for one autoscaler", MAX_METRICS)};
    if (!fault.reason) {
        measure_next(plan, round);
        return;
    }
    plan_warn(plan, round->hpa, fault.reason, "%s", fault.message);
    give_up(plan, round, "ScalingActive", fault.reason, fault.message);
}

static void on_scale(struct plan *plan, void *arg, const struct scale *scale)
{
    struct hpa_round *round = arg;
    int64_t least = js_int_or(round->hpa, "spec.minReplicas", 1);
    int64_t most = js_int(round->hpa, "spec.maxReplicas");

    round->scale = *scale;
    if (!scale->error && scale->replicas)
        round->memory->emptied = false;
    /* The status that was to say so may not have been written. */
    if (round->memory->emptied)
        record_zero(round);

    bool is_off = scale->error ? scale->is_missing : is_switched_off(round);
    /* A change to a target of a built-in kind brings the next round by itself. */
    if (!is_off || !scale_cache(round->tenant, js_get(round->hpa, "spec.scaleTargetRef")))
        plan_round_at(plan, round->alarms, round->memory, plan->now + PERIOD);
    xreplace(&round->memory->selector, scale->selector ? scale->selector_text : NULL);
    if (scale->error) {
        plan_warn(plan, round->hpa, "FailedGetScale", "%s", scale->error);
        give_up(
            plan, round, "AbleToScale", "FailedGetScale",
            scratch_printf("the HPA controller was unable to get the target's current scale: %s",
                           scale->error));
        return;
    }
    condition_set(round->desired, "AbleToScale", "True", "SucceededGetScale",
                  "the HPA controller was able to get the target's current scale");
    js_set(round->desired, "status.currentReplicas",
           scale->replicas ? json_integer(scale->replicas) : NULL);
    js_del(round->desired, "status.currentMetrics");
    if (is_off) {
        condition_set(round->desired, "ScalingActive", "False", "ScalingDisabled",
                      "scaling is disabled since the replica count of the target is zero");
        conclude(plan, round, 0);
    } else if (scale->replicas > most) {
        rescale(plan, round, most, "Current number of replicas above Spec.MaxReplicas");
    } else if (scale->replicas < least) {
        rescale(plan, round, least, "Current number of replicas below Spec.MinReplicas");
    } else {
        start_measuring(plan, round);
    }
}

static void free_memory(void *arg)
{
    struct hpa_memory *memory = arg;

    if (!memory)
        return;
    timer_stop(&memory->timer);
    free(memory->key);
    free(memory->uid);
    free(memory->selector);
    free(memory->proposals.entries);
    free(memory->changes.entries);
    free(memory);
}

/* Only a key's own plans touch its memory, and they run one at a time. */
static struct hpa_memory *recall(struct autoscalers *self, const char *key, const json_t *hpa)
{
    struct hpa_memory *memory = map_get(&self->memories, key);
    bool is_same = memory && text_eq(memory->uid, obj_uid(hpa));

    if (!is_same || memory->alarm_spec != spec_digest(hpa))
        usage_alarms_set(self->common.alarms, key, NULL);
    if (is_same)
        return memory;
    free_memory(map_remove(&self->memories, key));
    if (!hpa)
        return NULL;
    memory = NEW(struct hpa_memory);
    memory->uid = xstrdup(obj_uid(hpa));
    memory->key = xstrdup(key);
    memory->reconciler = self->common.reconciler;
    memory->timer = (struct timer){on_round_due, memory};
    map_put(&self->memories, key, memory);
    return memory;
}

static void plan_autoscaler(struct plan *plan, void *context, const char *key)
{
    struct autoscalers *self = context;
    const json_t *hpa = cache_get(self->common.autoscalers, key);
    struct hpa_memory *memory = recall(self, key, hpa);
    struct hpa_round *round = scratch_alloc(sizeof *round);

    if (!memory)
        return;
    if (plan->now < memory->next_round && plan->now + PERIOD >= memory->next_round) {
        plan_round_at(plan, self->common.alarms, memory, memory->next_round);
        return;
    }
    if (!memory->next_round &&
        js_is(condition_find(hpa, "AbleToScale"), "reason", "ScaleDownStabilized"))
        memory->stabilized_at = plan->now;
    *round = self->common;
    round->memory = memory;
    round->hpa = hpa;
    round->desired = js_copy(hpa);
    round->ranges = json_array();
    scale_read(plan, round->tenant, obj_namespace(hpa), js_get(hpa, "spec.scaleTargetRef"),
               on_scale, round);
}

static void on_workload(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct autoscalers *self = context;

    if (!cache_event_changed(event, "metadata.uid") && !cache_event_changed(event, "spec.replicas"))
        return;
    JS_EACH (key, cache_index_keys(cache_index(self->common.autoscalers, index_target),
                                   target_id(key_namespace(event->key),
                                             cache_resource(event->cache)->kind,
                                             key_name(event->key)))) {
        usage_alarms_set(self->common.alarms, js_str(key, ""), NULL);
        reconciler_enqueue(reconciler, js_str(key, ""));
    }
}

static void free_memories(void *memories)
{
    map_clear(memories, free_memory);
}

void hpa_start(const struct controllers *controllers)
{
    struct autoscalers *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "horizontal-pod-autoscaler", plan_autoscaler, self);

    self->common = (struct hpa_round){
        .reconciler = reconciler,
        .tenant = controllers->tenant,
        .autoscalers = cluster_cache(controllers->tenant, &autoscaler_kind),
        .pods = cluster_cache(controllers->tenant, &RES_PODS),
        .usage = controllers->usage,
        .alarms = controllers->usage_alarms,
        .memories = &self->memories,
        .proposal = -1,
        .failure.message = "no metrics are given",
    };
    executor_on_free(controllers->executor, free_memories, &self->memories);
    reconciler_watch(reconciler, self->common.autoscalers, NULL);
    reconciler_needs(reconciler, self->common.pods);
    scale_watch(reconciler, controllers->tenant, on_workload);
}
