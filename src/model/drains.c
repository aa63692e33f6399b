#include "model/drains.h"

#include "config/config.h"
#include "model/pod.h"

#define GRACE "terminationGracePeriodSeconds"

int64_t drains_cap_grace(const json_t *config, int64_t seconds)
{
    int64_t most = config_seconds(config, "isolation.drains.maxGracePeriod");

    return most && seconds > most ? most : seconds;
}

static bool cap(const json_t *config, json_t *holder, const char *path)
{
    int64_t asked = js_int(holder, path), capped = drains_cap_grace(config, asked);

    if (capped < asked)
        js_set_int(holder, path, capped);
    return capped < asked;
}

bool drains_cap_pod(const json_t *config, json_t *pod)
{
    static const char *const paths[] = {"livenessProbe." GRACE, "startupProbe." GRACE,
                                        "lifecycle.preStop.sleep.seconds",
                                        "lifecycle.postStart.sleep.seconds"};
    bool changed = cap(config, pod, "spec." GRACE);

    JS_EACH (container, pod_sized_containers(pod))
        for (size_t i = 0; i < COUNT(paths); i++)
            changed |= cap(config, container, paths[i]);
    return changed;
}

int64_t drains_min_available(const json_t *config, int64_t wanted, int64_t expected)
{
    bool never_allows = expected > 0 && wanted >= expected;

    return never_allows && !js_bool(config, "isolation.drains.blockingBudgets") ? expected - 1
                                                                                : wanted;
}

bool drains_is_cordoned(const json_t *node)
{
    JS_EACH (taint, js_get(node, "spec.taints"))
        if (text_among(js_str(taint, "key"), "ToBeDeletedByClusterAutoscaler "
                                             "karpenter.sh/disrupted karpenter.sh/disruption"))
            return true;
    return js_bool(node, "spec.unschedulable");
}
