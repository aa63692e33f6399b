#include "model/pod.h"

#include "kube/selector.h"
#include "model/condition.h"

bool pod_is_finished(const json_t *pod)
{
    return text_among(js_str(pod, "status.phase"), "Succeeded Failed");
}

bool pod_is_ready(const json_t *pod)
{
    return condition_is_true(pod, "Ready");
}

json_t *pod_containers(const json_t *pod)
{
    json_t *all = json_array();

    json_array_extend(all, js_get(pod, "spec.initContainers"));
    json_array_extend(all, js_get(pod, "spec.containers"));
    json_array_extend(all, js_get(pod, "spec.ephemeralContainers"));
    return all;
}

static bool unset_or_same(const json_t *toleration, const json_t *taint, const char *field)
{
    return js_is(toleration, field, "") || js_is(toleration, field, js_str(taint, field));
}

bool pod_tolerates(const json_t *tolerations, const json_t *taint)
{
    JS_EACH (toleration, tolerations)
        if (unset_or_same(toleration, taint, "key") && unset_or_same(toleration, taint, "effect") &&
            (js_is(toleration, "operator", "Exists") ||
             js_is(toleration, "value", js_str(taint, "value"))))
            return true;
    return false;
}

bool pod_selects_node(const json_t *spec, const char *name, const json_t *labels)
{
    return selector_map_matches(js_get(spec, "nodeSelector"), labels) &&
           selector_node_matches(js_get(spec, REQUIRED_NODES), name, labels);
}
