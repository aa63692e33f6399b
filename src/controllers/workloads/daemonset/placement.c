#include "controllers/workloads/daemonset/placement.h"

#include "model/pod.h"

static void tolerate(json_t *spec, const char *condition, const char *effect)
{
    const char *key = scratch_printf("node.kubernetes.io/%s", condition);
    json_t *toleration =
        json_pack("{ss ss ss}", "key", key, "operator", "Exists", "effect", effect);
    json_t *tolerations = js_get(spec, "tolerations");

    JS_EACH (old, tolerations) {
        if (js_is(old, "key", key) && js_is(old, "operator", "Exists") &&
            js_is(old, "effect", effect)) {
            json_array_set(tolerations, old_index, toleration);
            return;
        }
    }
    js_append(spec, "tolerations", toleration);
}

json_t *placement_spec(const json_t *spec)
{
    json_t *copy = spec ? js_copy(spec) : json_object();

    tolerate(copy, "not-ready", "NoExecute");
    tolerate(copy, "unreachable", "NoExecute");
    tolerate(copy, "disk-pressure", "NoSchedule");
    tolerate(copy, "memory-pressure", "NoSchedule");
    tolerate(copy, "pid-pressure", "NoSchedule");
    tolerate(copy, "unschedulable", "NoSchedule");
    if (js_bool(copy, "hostNetwork"))
        tolerate(copy, "network-unavailable", "NoSchedule");
    return copy;
}

enum placement placement_on(const json_t *spec, struct span node)
{
    SCRATCH;
    const char *name = scan_str(node, "metadata.name");
    const json_t *labels = scan_tree(node, "metadata.labels");
    enum placement placement = PLACEMENT_WANTED;

    if ((!js_is(spec, "nodeName", "") && !js_is(spec, "nodeName", name)) ||
        !pod_selects_node(spec, name, labels))
        return PLACEMENT_NEVER;
    JS_EACH (taint, scan_tree(node, "spec.taints")) {
        if (pod_tolerates(js_get(spec, "tolerations"), taint))
            continue;
        if (js_is(taint, "effect", "NoExecute"))
            return PLACEMENT_NEVER;
        if (js_is(taint, "effect", "NoSchedule"))
            placement = PLACEMENT_KEEP;
    }
    return placement;
}

void placement_pin(json_t *pod, const char *node)
{
    js_set(pod, "spec." REQUIRED_NODES ".nodeSelectorTerms",
           json_pack("[{s[{ss ss s[s]}]}]", "matchFields", "key", "metadata.name", "operator", "In",
                     "values", node));
}

const char *placement_pinned(struct span pod)
{
    JS_EACH (field,
             js_select(scan_tree(pod, "spec." REQUIRED_NODES), "nodeSelectorTerms[].matchFields[]"))
        if (js_is(field, "key", "metadata.name") && js_is(field, "operator", "In") &&
            js_len(field, "values") == 1)
            return js_str(json_array_get(js_get(field, "values"), 0), "");
    return "";
}
