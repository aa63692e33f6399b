/* The rounds of VerticalPodAutoscalers: find the pods, read their usage, recommend, update. */
#include "base/digest.h"
#include "config/config.h"
#include "controllers/autoscale/usage_alarms.h"
#include "controllers/autoscale/vpa/internal.h"
#include "controllers/autoscale/vpa/memories.h"
#include "controllers/lib/pods.h"
#include "controllers/lib/scale.h"
#include "controllers/lib/selected.h"
#include "controllers/registry.h"
#include "kube/selector.h"
#include "model/condition.h"

#define PROVIDED "RecommendationProvided"

enum {
    /* Before running pods are disturbed, also after a restart. */
    READINGS_BEFORE_UPDATES = 5,
};

const struct resource RES_VERTICAL_AUTOSCALERS = {"autoscaling.k8s.io/v1", "VerticalPodAutoscaler",
                                                  "verticalpodautoscalers", true};

/* Built-in kinds without a scale. */
static const struct {
    const struct resource *resource;
    const char *selector; /* its path */
} unscaled[] = {
    {&RES_DAEMON_SETS, "spec.selector"},
    {&RES_JOBS, "spec.selector"},
    {&RES_CRON_JOBS, "spec.jobTemplate.spec.template.metadata.labels"},
};

/* Anyone may run a recommender of their own, whose figures are then applied like ours. */
static bool is_ours_to_recommend(const json_t *autoscaler)
{
    const json_t *recommenders = js_get(autoscaler, "spec.recommenders");

    return !json_array_size(recommenders) || js_find(recommenders, "name", "default");
}

/* A condition that is there only while it is true. */
static void flag(const struct vpa_round *round, const char *type, const char *message)
{
    if (message)
        condition_set(round->desired, type, "True", type, message);
    else
        condition_remove(round->desired, type);
}

/* True if there is something to write. */
static bool publish(struct plan *plan, const struct vpa_round *round)
{
    const json_t *obstacle = NULL;

    JS_EACH (condition, js_get(round->desired, "status.conditions"))
        if (text_among(js_str(condition, "type"),
                       "ConfigUnsupported NoPodsMatched UsageUnavailable"))
            obstacle = condition;
    if (js_len(round->desired, "status.recommendation.containerRecommendations"))
        condition_set(round->desired, PROVIDED, "True", NULL, NULL);
    else
        condition_set(round->desired, PROVIDED, "False", js_str(obstacle, "reason"),
                      js_str(obstacle, "message"));
    return is_ours_to_recommend(round->autoscaler) &&
           plan_status(plan, round->self->autoscalers, round->autoscaler, round->desired);
}

static void read_usage(const struct vpa_round *round)
{
    struct vpa_memory *memory = round->memory;
    const char *error = usage_error(round->self->usage);

    memory->failed_readings = error ? memory->failed_readings + 1 : 0;
    memory->readings += !error;
    if (!error || memory->failed_readings >= VPA_FAILURES_BEFORE_CONDITION ||
        !condition_is_true(round->autoscaler, PROVIDED))
        flag(round, "UsageUnavailable", error);
    if (error)
        return;
    vpa_observe(round);
    vpa_recommend(round);
}

static json_t *live_pods(const struct vpa_round *round, const json_t *selector, bool *any_running)
{
    const json_t *keys =
        selected_keys(round->self->pods, obj_namespace(round->autoscaler), selector);
    const struct pod_brief *pods = pods_brief(round->self->pods, keys);
    json_t *live = json_array();

    JS_EACH (key, keys) {
        if (pods[key_index].deleting || pod_brief_finished(&pods[key_index]))
            continue;
        json_array_append(live, key);
        *any_running |= pods[key_index].phase == POD_RUNNING;
    }
    return live;
}

static void flag_target(const struct vpa_round *round, const struct scale *target)
{
    const char *fault = target->selector ? NULL : "The target has no usable selector";
    /* With a recommendation, having no pods is no news: a CronJob has none between its runs. */
    bool is_empty = !fault && !json_array_size(round->pod_keys) &&
                    !condition_is_true(round->autoscaler, PROVIDED);

    flag(round, "ConfigUnsupported",
         target->error ? scratch_printf("Cannot read targetRef: %s", target->error) : fault);
    flag(round, "NoPodsMatched", is_empty ? "No pods match this VPA object" : NULL);
}

static void note_advice(const struct vpa_round *round)
{
    uint64_t advice = digest_number(js_dump(js_get(round->desired, "spec")),
                                    js_dump(js_get(round->desired, "status.recommendation")), NULL);

    if (advice != round->memory->advice)
        round->memory->advised_at = round->now;
    round->memory->advice = advice;
}

/* Only a round can tell that there is nothing to do. */
static void plan_next_round(struct plan *plan, int64_t time, bool any_running)
{
    plan_again_at(plan, time);
    if (any_running)
        plan_stay_awake(plan);
}

/* Lets the tenant sleep until `until`. Meanwhile memories.c takes the readings. */
static void rest(struct plan *plan, const struct vpa_round *round, int64_t until)
{
    if (is_ours_to_recommend(round->autoscaler))
        vpa_note_steady(round);
    timer_start(&round->memory->timer, round->self->interval);
    if (until != INT64_MAX)
        plan_again_at(plan, until);
}

static void on_target(struct plan *plan, void *arg, const struct scale *target)
{
    struct vpa_round *round = arg;
    const struct vpa *self = round->self;
    struct vpa_memory *memory = round->memory;
    bool recommends = is_ours_to_recommend(round->autoscaler), any_running = false;

    xreplace(&memory->selector, target->selector ? target->selector_text : NULL);
    round->replicas = target->replicas;
    round->pod_keys = live_pods(round, target->selector, &any_running);
    if (any_running && recommends &&
        !usage_await(self->usage, self->interval / 2, self->reconciler,
                     obj_key(round->autoscaler))) {
        plan_next_round(plan, round->now + self->interval, true);
        return;
    }
    memory->generation = js_int(round->autoscaler, "metadata.generation");
    memory->next_round = any_running ? round->now + self->interval : 0;
    xreplace(&memory->steady, NULL);
    flag_target(round, target);
    if (any_running && recommends)
        read_usage(round);

    bool writes = publish(plan, round);
    int64_t steady_until = memory->failed_readings >= VPA_FAILURES_BEFORE_CONDITION ? INT64_MAX : 0;
    note_advice(round);
    if (any_running && (!recommends || memory->readings >= READINGS_BEFORE_UPDATES))
        steady_until = vpa_plan_updates(plan, round);
    /* Without a running pod there is nothing to measure, and no timer until one comes. */
    if (any_running && !writes && steady_until > memory->next_round && self->memories_outlast)
        rest(plan, round, steady_until);
    else if (any_running || target->may_pass)
        plan_next_round(plan, round->now + self->interval, any_running);
}

static struct scale unscaled_target(const struct vpa_round *round, const struct resource *resource,
                                    const char *selector_path)
{
    const char *name = js_str(round->autoscaler, "spec.targetRef.name");
    const json_t *object =
        cache_get_fields(cluster_cache(round->self->tenant, resource),
                         key_join(obj_namespace(round->autoscaler), name), selector_path);
    json_t *selector = js_get(object, selector_path);
    const char *text = selector_format(
        resource == &RES_CRON_JOBS ? json_pack("{sO*}", "matchLabels", selector) : selector);

    if (!object)
        return (struct scale){scratch_printf("%s \"%s\" not found", scale_kind_id(resource), name),
                              true};
    return (struct scale){.selector_text = text, .selector = *text ? selector_parse(text) : NULL};
}

static void read_target(struct plan *plan, struct vpa_round *round)
{
    const json_t *reference = js_get(round->autoscaler, "spec.targetRef");

    for (size_t i = 0; i < COUNT(unscaled); i++) {
        if (js_is(reference, "kind", unscaled[i].resource->kind) &&
            js_is(reference, "apiVersion", unscaled[i].resource->api_version)) {
            struct scale target =
                unscaled_target(round, unscaled[i].resource, unscaled[i].selector);

            on_target(plan, round, &target);
            return;
        }
    }
    scale_read(plan, round->self->tenant, obj_namespace(round->autoscaler), reference, on_target,
               round);
}

static void on_round_due(void *arg)
{
    const struct vpa_memory *memory = arg;

    reconciler_enqueue(memory->reconciler, memory->key);
}

static void stop(void *arg)
{
    struct vpa *self = arg;

    MAP_EACH (slot, self->memories)
        timer_stop(&((struct vpa_memory *)slot->value)->timer);
    if (!self->memories_outlast)
        map_clear(self->memories, vpa_memory_free);
}

static void plan_autoscaler(struct plan *plan, void *context, const char *key)
{
    struct vpa *self = context;
    const json_t *autoscaler = cache_get(self->autoscalers, key);
    struct vpa_memory *memory = map_get(self->memories, key);

    if (!memory || !text_eq(memory->uid, obj_uid(autoscaler))) {
        vpa_memory_free(map_remove(self->memories, key));
        if (!autoscaler)
            return;
        memory = map_ensure(self->memories, key, sizeof *memory);
        memory->key = xstrdup(key);
        memory->uid = xstrdup(obj_uid(autoscaler));
        memory->timer = (struct timer){on_round_due, memory};
    }
    memory->reconciler = self->reconciler;
    timer_stop(&memory->timer);
    if (plan->now < memory->next_round &&
        memory->generation == js_int(autoscaler, "metadata.generation")) {
        plan_next_round(plan, memory->next_round, true);
        return;
    }
    read_target(plan, SCRATCH_NEW(struct vpa_round, self, memory, autoscaler, js_copy(autoscaler),
                                  .now = plan->now));
}

static void on_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct vpa *self = context;

    if (cache_event_changed_any(event, "status.phase status.containerStatuses metadata.labels"))
        reconciler_enqueue_all(reconciler,
                               cache_keys(self->autoscalers, key_namespace(event->key)));
}

static void on_limit_range(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct vpa *self = context;

    reconciler_enqueue_all(reconciler, cache_keys(self->autoscalers, key_namespace(event->key)));
}

static void on_workload(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct vpa *self = context;

    if (cache_event_changed(event, "metadata.uid"))
        reconciler_enqueue_all(reconciler,
                               cache_keys(self->autoscalers, key_namespace(event->key)));
}

void vpa_start(const struct controllers *controllers)
{
    if (!js_bool(controllers->config, "verticalPodAutoscaler.enabled"))
        return;

    struct cluster *tenant = controllers->tenant;
    struct vpa *self = executor_alloc(controllers->executor, sizeof *self);

    *self = (struct vpa){
        .reconciler = reconciler_new(controllers->executor, "vpa-updater", plan_autoscaler, self),
        .tenant = tenant,
        .host = controllers->host,
        .autoscalers = cluster_cache(tenant, &RES_VERTICAL_AUTOSCALERS),
        .pods = cluster_cache(tenant, &RES_PODS),
        .limit_ranges = cluster_cache(tenant, &RES_LIMIT_RANGES),
        .usage = controllers->usage,
        .interval = config_duration(controllers->config, "verticalPodAutoscaler.interval"),
        .memories_outlast = controllers->usage_alarms != NULL,
    };

    struct vpa_memories *memories = self->memories_outlast
                                        ? usage_alarms_vertical(controllers->usage_alarms)
                                        : executor_alloc(controllers->executor, sizeof *memories);
    memories->interval = self->interval;
    self->memories = &memories->by_key;
    executor_on_free(controllers->executor, stop, self);
    vpa_crd_start(controllers, self->autoscalers);
    admission_register(controllers->admission,
                       &(struct admission_hook){.name = "vpa",
                                                .resources = "pods",
                                                .operations = "CREATE",
                                                .condition = "has(object.metadata.ownerReferences)",
                                                .mutating = true,
                                                .own_writes = true,
                                                .handler = vpa_admit,
                                                .arg = self});
    reconciler_watch(self->reconciler, self->autoscalers, NULL);
    reconciler_watch(self->reconciler, self->pods, on_pod);
    reconciler_watch(self->reconciler, self->limit_ranges, on_limit_range);
    scale_watch(self->reconciler, tenant, on_workload);
    for (size_t i = 0; i < COUNT(unscaled); i++)
        reconciler_watch(self->reconciler, cluster_cache(tenant, unscaled[i].resource),
                         on_workload);
}
