#include "node/pod/spec.h"

#define SYSTEM_PRIORITY 2000000000

bool pod_is_static(const json_t *pod)
{
    /* Any user can write annotations, but none can choose a UID. */
    return text_eq(obj_annotation(pod, ANNOTATION_HASH), obj_uid(pod)) &&
           !js_get(pod, "metadata.resourceVersion");
}

bool pod_is_critical(const json_t *pod)
{
    return pod_is_static(pod) || js_int(pod, "spec.priority") >= SYSTEM_PRIORITY;
}

const char *pod_label(const json_t *pod)
{
    return scratch_printf("%s_%s(%s)", obj_name(pod), obj_namespace(pod), obj_uid(pod));
}

json_t *pod_sized_containers(const json_t *pod)
{
    json_t *all = js_select(pod, "spec.initContainers[]");

    json_array_extend(all, js_get(pod, "spec.containers"));
    return all;
}

json_t *pod_ports(const json_t *pod)
{
    json_t *ports = js_select(pod, "spec.containers[].ports[]");

    JS_EACH (container, js_get(pod, "spec.initContainers"))
        if (js_is(container, "restartPolicy", "Always"))
            json_array_extend(ports, js_get(container, "ports"));
    return ports;
}
