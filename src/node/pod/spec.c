#include "node/pod/spec.h"

#include "model/pod.h"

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

json_t *pod_ports(const json_t *pod)
{
    return js_select(pod_lasting_containers(pod), "[].ports[]");
}

const char *pod_log_folder(const char *log_dir, const json_t *pod)
{
    return scratch_printf("%s/%s_%s_%s", log_dir, obj_namespace(pod), obj_name(pod), obj_uid(pod));
}

void pod_set_addresses(json_t *status, const char *field, const json_t *addresses)
{
    js_set(status, field, json_array_get(addresses, 0));
    JS_EACH (ip, addresses)
        js_append(status, scratch_printf("%ss", field), json_pack("{so}", "ip", ip));
}
