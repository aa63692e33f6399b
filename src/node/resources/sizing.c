#include "node/resources/sizing.h"

#include "base/int.h"
#include "model/pod.h"
#include "model/resources.h"
#include "node/pod/spec.h"

enum {
    MAX_SHARES = 262144,
    MIN_QUOTA = 1000,
    OOM_GUARANTEED = -997,
    OOM_BEST_EFFORT = 1000
};

static int64_t shares_of(int64_t millicores)
{
    return int_max(MIN_SHARES, int_min(int_min(millicores, INT32_MAX) * 1024 / 1000, MAX_SHARES));
}

int64_t sizing_weight(int64_t shares)
{
    return 1 + (shares - MIN_SHARES) * 9999 / (MAX_SHARES - MIN_SHARES);
}

int64_t sizing_shares(int64_t weight)
{
    return MIN_SHARES + (weight - 1) * (MAX_SHARES - MIN_SHARES) / 9999;
}

json_t *sizing_of_amounts(const json_t *requests, const json_t *limits)
{
    json_t *sizes = json_pack("{si sI}", "cpu_period", CPU_PERIOD, "cpu_shares",
                              shares_of(amounts_millis(requests, "cpu")));
    int64_t millicores = int_min(amounts_millis(limits, "cpu"), INT32_MAX);

    if (millicores)
        js_set_int(sizes, "cpu_quota", int_max(millicores * CPU_PERIOD / 1000, MIN_QUOTA));
    js_set_count(sizes, "memory_limit_in_bytes", amounts_units(limits, "memory"));
    return sizes;
}

json_t *sizing_of_pod(const json_t *pod)
{
    const json_t *bare = json_pack("{sO?}", "spec", js_get(pod, "spec"));
    json_t *limits = pod_amounts(bare, "limits");
    const char *names = "cpu memory";

    /* One container without a limit leaves the pod without one. */
    for (const char *name; (name = text_next(&names, ' '));)
        JS_EACH (container, pod_sized_containers(pod))
            if (!amounts_millis(js_get(container, "resources.limits"), name) &&
                !amounts_millis(js_get(pod, "spec.resources.limits"), name))
                js_del(limits, name);
    return sizing_of_amounts(pod_amounts(bare, "requests"), limits);
}

static int64_t oom_score(const json_t *pod, const json_t *container, int64_t machine_memory)
{
    int64_t request = amounts_units(js_get(container, "resources.requests"), "memory");

    if (text_eq(pod_qos(pod), "Guaranteed") ||
        (pod_is_critical(pod) && js_is(pod, "spec.priorityClassName", "system-node-critical")))
        return OOM_GUARANTEED;
    if (text_eq(pod_qos(pod), "BestEffort"))
        return OOM_BEST_EFFORT;
    /* A sidecar is not to go before the containers that it serves. */
    if (js_find(js_get(pod, "spec.initContainers"), "name", js_str(container, "name")) &&
        js_is(container, "restartPolicy", "Always")) {
        int64_t least = INT64_MAX;

        JS_EACH (served, js_get(pod, "spec.containers"))
            least = int_min(least, amounts_units(js_get(served, "resources.requests"), "memory"));
        request = int_max(request, least);
    }
    return int_max(
        1000 + OOM_GUARANTEED,
        int_min(1000 - 1000 * request / int_max(machine_memory, 1), OOM_BEST_EFFORT - 1));
}

json_t *sizing_of_container(const json_t *pod, const json_t *container, int64_t machine_memory)
{
    json_t *limits =
        js_union(js_get(pod, "spec.resources.limits"), js_get(container, "resources.limits"));
    const json_t *requests = js_get(container, "resources.requests");
    json_t *sizes = sizing_of_amounts(js_get(requests, "cpu") ? requests : limits, limits);

    js_set_int(sizes, "oom_score_adj", oom_score(pod, container, machine_memory));
    return sizes;
}

void sizing_raise(json_t *sizes, const json_t *other)
{
    const char *fields = "cpu_quota memory_limit_in_bytes";

    for (const char *field; (field = text_next(&fields, ' '));)
        if (js_int(sizes, field) &&
            (!js_int(other, field) || js_int(other, field) > js_int(sizes, field)))
            js_set(sizes, field, js_get(other, field));
}
