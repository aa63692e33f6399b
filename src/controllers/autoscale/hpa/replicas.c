/* From one metric's values to a number of replicas. */
#include "base/int.h"
#include "controllers/autoscale/hpa/hpa.h"
#include "controllers/lib/pods.h"
#include "controllers/lib/selected.h"
#include "kube/quantity.h"
#include "model/condition.h"
#include "model/pod.h"

#include <math.h>

#define DEFAULT_TOLERANCE 0.1
/* A starting pod's use of CPU says little about its load. */
#define CPU_START_PERIOD (5 * MINUTE)
#define READINESS_DELAY (30 * SECOND)

enum pod_state {
    MEASURED,
    MISSING,
    UNREADY,
    IGNORED,
    POD_STATES
};

/* A pod's weight is its request, or 1 where the target is an average. Sums of thousandths of bytes
 * over many pods need more than 64 bits. */
struct group {
    int64_t pods;
    __int128 usage, weight;
};

static bool is_tolerated(const struct hpa_round *round, double ratio)
{
    const char *text = js_str(round->hpa, ratio > 1 ? "spec.behavior.scaleUp.tolerance"
                                                    : "spec.behavior.scaleDown.tolerance");
    double tolerance = *text ? (double)quantity_millis(text) / 1000 : DEFAULT_TOLERANCE;

    return 1 - tolerance <= ratio && ratio <= 1 + tolerance;
}

static int64_t whole_replicas(double count)
{
    return count > 0 ? (int64_t)fmin(ceil(count), INT32_MAX) : 0;
}

static bool is_starting(const json_t *pod, const json_t *sample, int64_t now)
{
    const json_t *ready = condition_find(pod, "Ready");
    int64_t started = js_time(pod, "status.startTime"),
            since = js_time(ready, "lastTransitionTime");

    if (!ready || !started)
        return true;
    if (started + CPU_START_PERIOD > now)
        return js_is(ready, "status", "False") ||
               js_int(sample, "time") < since + js_int(sample, "window");
    return js_is(ready, "status", "False") && started + READINESS_DELAY > since;
}

static enum pod_state state_of(const struct hpa_round *round, const json_t *pod,
                               const json_t *sample, int64_t now)
{
    if (obj_deleting(pod) || js_is(pod, "status.phase", "Failed"))
        return IGNORED;
    if (js_is(pod, "status.phase", "Pending"))
        return UNREADY;
    if (!sample)
        return MISSING;
    return js_is(round->source, "name", "cpu") && is_starting(pod, sample, now) ? UNREADY
                                                                                : MEASURED;
}

static const json_t *request_in(const json_t *holder, const char *resource)
{
    return js_entry(holder, "resources.requests", resource);
}

static bool add_request(const struct hpa_round *round, const json_t *pod, __int128 *sum,
                        struct err *err)
{
    const char *resource = js_str(round->source, "name"),
               *only = js_str(round->source, "container");
    const json_t *whole = *only ? NULL : request_in(js_get(pod, "spec"), resource);

    *sum += quantity_millis(js_str(whole, ""));
    JS_EACH (container, whole ? NULL : pod_lasting_containers(pod)) {
        if (*only && !js_is(container, "name", only))
            continue;
        if (!request_in(container, resource))
            return err_set(err, ERR_INVALID, "missing request for %s in container %s of Pod %s",
                           resource, js_str(container, "name"), obj_name(pod));
        *sum += quantity_millis(js_str(request_in(container, resource), ""));
    }
    return true;
}

static bool by_utilization(const struct hpa_round *round)
{
    return !js_get(round->source, "target.averageValue");
}

static bool group_pods(const struct hpa_round *round, const json_t *samples, int64_t now,
                       struct group *groups, struct err *err)
{
    const json_t *keys =
        selected_keys(round->pods, obj_namespace(round->hpa), round->scale.selector);

    JS_EACH (key, keys) {
        SCRATCH;
        const json_t *pod = cache_get_fields(
            round->pods, js_str(key, ""),
            "metadata.name metadata.deletionTimestamp spec.containers spec.initContainers "
            "spec.resources status.phase status.startTime status.conditions");
        const json_t *sample = json_object_get(samples, obj_name(pod));
        struct group *group = &groups[state_of(round, pod, sample, now)];

        group->pods++;
        group->usage += js_int(sample, "value");
        if (!by_utilization(round))
            group->weight++;
        else if (!add_request(round, pod, &group->weight, err))
            return false;
    }
    if (!json_array_size(keys))
        return err_set(err, ERR_RETRY,
                       "no pods returned by selector while calculating replica count");
    if (!groups[MEASURED].pods)
        return err_set(err, ERR_RETRY,
                       "did not receive metrics for targeted pods (pods might be unready)");
    return groups[MEASURED].weight > 0 ||
           err_set(err, ERR_INVALID, "no metrics returned matched known pods");
}

/* In whole percent of the requests, or in thousandths for each pod. */
static int64_t level_of(const struct hpa_round *round, struct group group)
{
    __int128 level = group.usage * (by_utilization(round) ? 100 : 1) / group.weight;

    return by_utilization(round) && level > INT32_MAX ? INT32_MAX : (int64_t)level;
}

static void add_assumed(struct group *sum, struct group more, __int128 usage)
{
    *sum = (struct group){sum->pods + more.pods, sum->usage + usage, sum->weight + more.weight};
}

/* Pods without a value are assumed to speak against the change. */
static int64_t replicas_for(const struct hpa_round *round, const struct group *groups,
                            int64_t target)
{
    struct group sum = groups[MEASURED], missing = groups[MISSING];
    double first = (double)level_of(round, sum) / (double)target;
    int64_t current = round->scale.replicas;

    if (first > 1) {
        add_assumed(&sum, missing, 0);
        add_assumed(&sum, groups[UNREADY], 0);
    } else if (first < 1) {
        add_assumed(&sum, missing,
                    by_utilization(round) ? missing.weight * int_max(target, 100) / 100
                                          : missing.weight * target);
    }

    double ratio = (double)level_of(round, sum) / (double)target;
    int64_t replicas = whole_replicas(ratio * (double)sum.pods);

    if (is_tolerated(round, ratio) || (first > 1) != (ratio > 1))
        return current;
    if (sum.pods == groups[MEASURED].pods)
        return replicas;
    return ratio > 1 ? int_max(replicas, current) : int_min(replicas, current);
}

/* The least sum of usage that asks for more than `size`. */
static int64_t least_usage_above(const struct hpa_round *round, const struct group *measured,
                                 int64_t target, int64_t size)
{
    struct group *groups = scratch_memdup(measured, POD_STATES * sizeof *measured);
    int64_t low = 0, high = INT64_MAX;

    while (low < high) {
        int64_t middle = low + (high - low) / 2;

        groups[MEASURED].usage = middle;
        if (replicas_for(round, groups, target) > size)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static json_t *steady_range(const struct hpa_round *round, const struct group *groups,
                            int64_t target)
{
    int64_t size = round->scale.replicas, least = 0, most = INT64_MAX;

    if (groups[MEASURED].pods != size || groups[MISSING].pods || groups[UNREADY].pods ||
        groups[IGNORED].usage)
        return NULL;
    if (size > js_int_or(round->hpa, "spec.minReplicas", 1))
        least = least_usage_above(round, groups, target, size - 1);
    if (size < js_int(round->hpa, "spec.maxReplicas"))
        most = least_usage_above(round, groups, target, size) - 1;
    return json_pack("{sI sI}", "least", (json_int_t)least, "most", (json_int_t)most);
}

static json_t *value_status(const char *field, int64_t millis, bool bytes)
{
    return json_pack("{ss}", field,
                     bytes ? quantity_from_millis(millis / 1000 * 1000, QUANTITY_BINARY)
                           : quantity_from_millis(millis, QUANTITY_DECIMAL));
}

struct hpa_proposal hpa_propose_for_pods(const struct hpa_round *round, const json_t *samples,
                                         int64_t now)
{
    int64_t target = by_utilization(round)
                         ? js_int(round->source, "target.averageUtilization")
                         : quantity_millis(js_str(round->source, "target.averageValue"));
    struct group groups[POD_STATES] = {0};
    struct err err;

    if (target <= 0)
        return (struct hpa_proposal){"neither an average utilization nor an average value is set"};
    if (!group_pods(round, samples, now, groups, &err))
        return (struct hpa_proposal){scratch_strdup(err.text)};

    json_t *current =
        value_status("averageValue", (int64_t)(groups[MEASURED].usage / groups[MEASURED].pods),
                     js_is(round->source, "name", "memory"));
    if (by_utilization(round))
        js_set_int(current, "averageUtilization", level_of(round, groups[MEASURED]));
    return (struct hpa_proposal){NULL, replicas_for(round, groups, target), current,
                                 steady_range(round, groups, target)};
}

static struct hpa_proposal propose_for_total(const struct hpa_round *round, int64_t value,
                                             double ratio)
{
    struct hpa_proposal proposal = {NULL, round->scale.replicas,
                                    value_status("value", value, false)};
    const json_t *keys =
        selected_keys(round->pods, obj_namespace(round->hpa), round->scale.selector);
    const struct pod_brief *pods = pods_brief(round->pods, keys);
    int64_t ready = 0;

    for (size_t i = 0; i < json_array_size(keys); i++)
        ready += pods[i].phase == POD_RUNNING && pods[i].ready;
    if (!round->scale.replicas)
        proposal.replicas = whole_replicas(ratio);
    else if (is_tolerated(round, ratio))
        return proposal;
    else if (!json_array_size(keys))
        proposal.error = "unable to calculate ready pods: no pods returned by selector while "
                         "calculating replica count";
    else
        proposal.replicas = whole_replicas(ratio * (double)ready);
    return proposal;
}

struct hpa_proposal hpa_propose_for_value(const struct hpa_round *round, int64_t value)
{
    bool is_average = js_get(round->source, "target.averageValue") &&
                      !js_is(round->source, "target.type", "Value");
    int64_t target =
        quantity_millis(js_str(round->source, is_average ? "target.averageValue" : "target.value"));
    int64_t pods = round->scale.current_replicas;

    if (target <= 0)
        return (struct hpa_proposal){"neither a value target nor an average value target is set"};

    double shares = (double)value / (double)target;
    if (!is_average)
        return propose_for_total(round, value, shares);
    return (struct hpa_proposal){
        NULL, pods && is_tolerated(round, shares / (double)pods) ? pods : whole_replicas(shares),
        value_status("averageValue", pods > 0 ? value / pods + (value % pods > 0) : value, false)};
}
