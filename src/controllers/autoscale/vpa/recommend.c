/* From usage to recommendations: percentiles of CPU samples and of each day's peak of memory.
 *
 * No checkpoint is ever written. After a restart the stored recommendation stands for the past. */
#include "base/int.h"
#include "controllers/autoscale/vpa/internal.h"
#include "model/condition.h"

#include <math.h>

#define DAY (24 * HOUR)
#define MIB (INT64_C(1) << 20)
#define MARGIN 1.15
/* No wider than the margin, so that a recommendation that is kept still covers the usage. */
#define DEAD_BAND 0.15
#define HALF_LIFE (24 * HOUR)
#define GROWTH 1.05

enum figure {
    LOWER,
    TARGET,
    UPPER,
    FIGURES
};
static const char *const figure_names[FIGURES] = {"lowerBound", "target", "upperBound"};
static const double percentiles[FIGURES] = {0.5, 0.9, 0.95};

/* Histograms, and the last two, count in `unit`s. */
static const struct {
    int64_t unit;
    double least_for_pod, least_change;
} resources[VPA_RESOURCES] = {{1, 25, 10}, {MIB, 250, 16}};

enum {
    HISTOGRAM_BUCKETS = 256,
    MAX_CONTAINERS = 64,
    STRIKES = 3 /* before a rewrite, for one spike can move a young percentile */
};

/* A distribution whose samples lose half their weight each day. Values are in units that make 1
 * small, and are kept to within 5%. A zeroed one is empty. */
struct histogram {
    int64_t epoch; /* the time at which a sample weighs what it is given */
    double weights[HISTOGRAM_BUCKETS];
};

struct history {
    struct histogram past[VPA_RESOURCES];
    double peak; /* of memory since `peak_since`; not in the histogram yet */
    int64_t peak_since, last_kill, seen_at;
    unsigned strikes[VPA_RESOURCES]; /* readings in a row outside the dead band */
};

static double bucket_end(int bucket)
{
    return (pow(GROWTH, bucket + 1) - 1) / (GROWTH - 1);
}

static int bucket_of(double value)
{
    double bucket = log(fmax(value, 0) * (GROWTH - 1) + 1) / log(GROWTH);

    return (int)fmin(bucket, HISTOGRAM_BUCKETS - 1);
}

/* Rather than old samples fade, new ones weigh more; all are scaled back now and then. */
static void histogram_add(struct histogram *histogram, double value, double weight, int64_t time)
{
    double half_lives = (double)(time - histogram->epoch) / HALF_LIFE;

    if (half_lives > 10) {
        for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
            histogram->weights[i] *= exp2(-half_lives);
        histogram->epoch = time;
        half_lives = 0;
    }
    histogram->weights[bucket_of(value)] += weight * exp2(half_lives);
}

/* The upper end of the bucket in which `share` of the weight is reached; 0 if it is empty. */
static double histogram_percentile(const struct histogram *histogram, double share)
{
    double total = 0, passed = 0;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        total += histogram->weights[i];
    for (int i = 0; i < HISTOGRAM_BUCKETS && total > 0; i++) {
        passed += histogram->weights[i];
        if (passed >= share * total)
            return bucket_end(i);
    }
    return 0;
}

static int64_t age_of(const struct vpa_round *round)
{
    const json_t *provided = condition_find(round->autoscaler, "RecommendationProvided");

    return js_is(provided, "status", "True")
               ? int_max(round->now - js_time(provided, "lastTransitionTime"), 0)
               : 0;
}

/* The bounds close in as the history grows: in a few steps, since each is a write. */
static double doubt(const struct vpa_round *round, enum figure figure)
{
    static const int64_t steps[] = {HOUR, 6 * HOUR, DAY, 8 * DAY};
    size_t step = 0;

    while (step + 1 < COUNT(steps) && age_of(round) >= steps[step + 1])
        step++;

    double days = (double)steps[step] / DAY;
    return figure == UPPER ? 1 + 1 / days : figure == LOWER ? pow(1 + 0.001 / days, -2) : 1;
}

/* Puts weight where the percentiles must have been to give the stored figures. */
static void restore(const struct vpa_round *round, struct history *history, const json_t *stored,
                    enum vpa_resource resource)
{
    /* The running peak of memory has a weight of 1, and makes up the rest of the first share. */
    static const double shares[VPA_RESOURCES][FIGURES] = {{0.6, 0.325, 0.075}, {0.2, 0.65, 0.15}};
    double target = (double)vpa_amount(js_get(stored, "uncappedTarget"), resource);
    double samples = (double)int_min(age_of(round), DAY) / (double)round->self->interval + 1;
    double weight = resource == VPA_CPU ? samples * (double)json_array_size(round->pod_keys) : 1;

    for (enum figure figure = LOWER; figure < FIGURES && target > 0; figure++) {
        double bound = (double)vpa_amount(js_get(stored, figure_names[figure]), resource) /
                       doubt(round, figure);
        double value = figure == LOWER   ? fmin(bound, target)
                       : figure == UPPER ? fmax(bound, target)
                                         : target;

        /* A little less, for a figure is the upper end of its bucket. */
        value *= 0.98 / MARGIN / (double)resources[resource].unit;
        histogram_add(&history->past[resource], value, weight * shares[resource][figure],
                      round->now);
        if (resource == VPA_MEMORY && figure == LOWER)
            history->peak = value;
    }
}

static struct history *history_of(const struct vpa_round *round, const char *container)
{
    struct history *history = map_get(&round->memory->histories, container);

    if (history || round->memory->histories.count == MAX_CONTAINERS)
        return history;

    const json_t *stored = vpa_recommendation(round->autoscaler, container);
    history = map_ensure(&round->memory->histories, container, sizeof *history);
    history->peak_since = round->now;
    /* Kills from before a restart are in the stored figures already. */
    history->last_kill = stored ? round->now : round->now - DAY;
    for (enum vpa_resource resource = VPA_CPU; resource < VPA_RESOURCES; resource++)
        restore(round, history, stored, resource);
    return history;
}

static void add_memory(struct history *history, double amount, int64_t now)
{
    if (now - history->peak_since >= DAY) {
        histogram_add(&history->past[VPA_MEMORY], history->peak, 1, history->peak_since);
        history->peak = 0;
        history->peak_since = now;
    }
    history->peak = fmax(history->peak, amount);
}

/* A container that was killed for its memory needed more than it had. */
static void add_kill(struct history *history, const json_t *container, const json_t *status,
                     int64_t now)
{
    const json_t *end = js_get(status, "lastState.terminated");
    double had = (double)int_max(vpa_amount(js_get(container, "resources.requests"), VPA_MEMORY),
                                 vpa_amount(js_get(container, "resources.limits"), VPA_MEMORY)) /
                 MIB;

    if (js_is(end, "reason", "OOMKilled") && js_time(end, "finishedAt") > history->last_kill) {
        history->last_kill = js_time(end, "finishedAt");
        add_memory(history, fmax(had + 100, had * 1.2), now);
    }
}

void vpa_observe_container(const struct vpa_round *round, const char *name,
                           const struct usage *usage, const char *key)
{
    struct history *history = map_get(&round->memory->histories, name);
    int64_t millicores = usage_of_container(usage, key, "cpu");
    int64_t millibytes = usage_of_container(usage, key, "memory");

    if (history && millicores >= 0)
        histogram_add(&history->past[VPA_CPU], (double)millicores, 1, round->now);
    if (history && millibytes >= 0)
        add_memory(history, (double)millibytes / 1000 / MIB, round->now);
}

static void observe_pod(const struct vpa_round *round, const char *key)
{
    SCRATCH;
    const json_t *pod =
        cache_get_fields(round->self->pods, key, "spec.containers status.containerStatuses");
    const struct usage *usage = round->self->usage;

    JS_EACH (container, js_get(pod, "spec.containers")) {
        const char *name = js_str(container, "name");
        struct history *history = history_of(round, name);

        if (!history)
            continue;
        history->seen_at = round->now;
        vpa_observe_container(round, name, usage, usage_container_key(usage, key, name));
        add_kill(history, container, js_find(js_get(pod, "status.containerStatuses"), "name", name),
                 round->now);
    }
}

void vpa_observe(const struct vpa_round *round)
{
    JS_EACH (key, round->pod_keys)
        observe_pod(round, js_str(key, ""));
    MAP_EACH (slot, &round->memory->histories)
        if (((struct history *)slot->value)->seen_at != round->now)
            free(map_remove(&round->memory->histories, slot->key));
}

/* False while nothing is known. */
static bool estimate(const struct vpa_round *round, const struct history *history,
                     enum vpa_resource resource, int64_t *figures)
{
    struct histogram all = history->past[resource];
    double least = resources[resource].least_for_pod / round->memory->histories.count;

    if (resource == VPA_MEMORY && history->peak > 0)
        histogram_add(&all, history->peak, 1, history->peak_since);
    for (enum figure figure = LOWER; figure < FIGURES; figure++) {
        double value = fmax(histogram_percentile(&all, percentiles[figure]) * MARGIN, least);

        figures[figure] =
            (int64_t)ceil(fmax(value * doubt(round, figure), least)) * resources[resource].unit;
    }
    return histogram_percentile(&all, 0.5) > 0;
}

static bool obeys_policy(const json_t *stored, const json_t *policy, enum vpa_resource resource)
{
    int64_t uncapped = vpa_amount(js_get(stored, "uncappedTarget"), resource);

    for (enum figure figure = LOWER; figure < FIGURES; figure++) {
        int64_t before = vpa_amount(js_get(stored, figure_names[figure]), resource);

        if (vpa_allowed(policy, resource, figure == TARGET ? uncapped : before) != before)
            return false;
    }
    return uncapped > 0;
}

static bool has_moved(const struct vpa_round *round, const json_t *stored, const json_t *policy,
                      enum vpa_resource resource, const int64_t *figures)
{
    double least = resources[resource].least_change * (double)resources[resource].unit;

    for (enum figure figure = LOWER; figure < FIGURES; figure++) {
        bool is_bound = figure != TARGET;
        double before = (double)vpa_amount(
            js_get(stored, is_bound ? figure_names[figure] : "uncappedTarget"), resource);
        double fresh =
            (double)(is_bound ? vpa_allowed(policy, resource, figures[figure]) : figures[figure]);
        double band = fmax(DEAD_BAND * before, least * doubt(round, figure));

        if (fabs(fresh - before) > (is_bound ? 2 * band : band))
            return true;
    }
    return false;
}

static void recommend_resource(const struct vpa_round *round, struct history *history,
                               json_t *entry, enum vpa_resource resource, const int64_t *figures)
{
    const char *name = js_str(entry, "containerName");
    const json_t *stored = vpa_recommendation(round->autoscaler, name);
    const json_t *policy = vpa_policy(round->autoscaler, name);
    unsigned *strikes = &history->strikes[resource];

    *strikes = has_moved(round, stored, policy, resource, figures) ? *strikes + 1 : 0;

    /* A want of memory kills, so that does not wait. */
    double before = (double)vpa_amount(js_get(stored, "uncappedTarget"), resource);
    bool is_urgent = resource == VPA_MEMORY && (double)figures[TARGET] > before * (1 + DEAD_BAND);
    bool keep = obeys_policy(stored, policy, resource) && *strikes < (is_urgent ? 1 : STRIKES);

    for (enum figure figure = LOWER; figure < FIGURES; figure++)
        vpa_set_amount(entry, figure_names[figure], resource,
                       keep ? vpa_amount(js_get(stored, figure_names[figure]), resource)
                            : vpa_allowed(policy, resource, figures[figure]));
    vpa_set_amount(entry, "uncappedTarget", resource,
                   keep ? vpa_amount(js_get(stored, "uncappedTarget"), resource) : figures[TARGET]);
}

void vpa_recommend(const struct vpa_round *round)
{
    json_t *entries = json_array();

    MAP_EACH (slot, &round->memory->histories) {
        json_t *entry = json_pack("{so}", "containerName", js_string(slot->key));
        int64_t figures[FIGURES];

        for (enum vpa_resource resource = VPA_CPU; resource < VPA_RESOURCES; resource++)
            if (vpa_controls(vpa_policy(round->autoscaler, slot->key), resource) &&
                estimate(round, slot->value, resource, figures))
                recommend_resource(round, slot->value, entry, resource, figures);
        if (js_get(entry, "target"))
            json_array_append(entries, entry);
    }
    js_sort_by(entries, "containerName");
    if (json_array_size(entries))
        js_set(round->desired, "status.recommendation.containerRecommendations", entries);
    else
        js_del(round->desired, "status.recommendation");
}
