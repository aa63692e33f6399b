/* Cluster Autoscaler judges a pod by the kind of its controller, and a copy's is of no kind that it
 * knows. So the copy says in annotations what the rules would find for the tenant's pod. */
#include "contract/host_addons.h"
#include "sync/to_host/pod/translate.h"

static bool keeps_data_on_node(const json_t *copy, const json_t *pod)
{
    const char *waived = obj_annotation(copy, AUTOSCALER_SAFE_VOLUMES);

    JS_EACH (volume, js_get(pod, "spec.volumes")) {
        bool is_local = js_get(volume, "hostPath") ||
                        (js_get(volume, "emptyDir") && !js_is(volume, "emptyDir.medium", "Memory"));

        if (is_local &&
            !(waived && text_among(js_str(volume, "name"), text_replace(waived, ",", " "))))
            return true;
    }
    return false;
}

void pod_translate_for_autoscalers(const json_t *config, json_t *copy, const json_t *pod)
{
    const char *kind = js_str(obj_controller(pod), "kind");
    const char *wish = obj_annotation(copy, AUTOSCALER_SAFE);

    /* Such pods also count in its picture of a new node, which all tenants share. */
    if (text_eq(kind, "DaemonSet") &&
        js_find(js_get(config, "annotations.presets"), "", "autoscalers"))
        obj_set_annotation(copy, AUTOSCALER_DAEMON, "true");
    else if (!(wish && text_among(wish, "false on-completion")) &&
             text_among(kind, "DaemonSet Job ReplicaSet ReplicationController StatefulSet") &&
             !keeps_data_on_node(copy, pod))
        obj_set_annotation(copy, AUTOSCALER_SAFE, "true");
}
