#include "model/pod.h"

#include "kube/object.h"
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

json_t *pod_sized_containers(const json_t *pod)
{
    json_t *all = json_array();

    json_array_extend(all, js_get(pod, "spec.initContainers"));
    json_array_extend(all, js_get(pod, "spec.containers"));
    return all;
}

json_t *pod_containers(const json_t *pod)
{
    json_t *all = pod_sized_containers(pod);

    json_array_extend(all, js_get(pod, "spec.ephemeralContainers"));
    return all;
}

json_t *pod_lasting_containers(const json_t *pod)
{
    json_t *all = js_select(pod, "spec.containers[]");

    json_array_extend(all,
                      js_filter(js_get(pod, "spec.initContainers"), "restartPolicy", "Always"));
    return all;
}

json_t *pod_container_status(const json_t *status, const char *name)
{
    const char *all = "containerStatuses[] initContainerStatuses[] ephemeralContainerStatuses[]";

    return js_find(js_select_all(status, all), "name", name);
}

static bool unset_or_same(const json_t *toleration, const json_t *taint, const char *field)
{
    return js_is(toleration, field, "") || js_is(toleration, field, js_str(taint, field));
}

const char *pod_volume_claim(const json_t *pod, const json_t *volume)
{
    if (js_get(volume, "ephemeral"))
        return scratch_printf("%s-%s", obj_name(pod), js_str(volume, "name"));
    return js_str(volume, "persistentVolumeClaim.claimName");
}

bool pod_exit_code_matches(const json_t *requirement, int64_t exit_code)
{
    bool listed = false;

    JS_EACH (code, js_get(requirement, "values"))
        listed |= json_integer_value(code) == exit_code;
    return listed == js_is(requirement, "operator", "In");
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
