#include "node/pod/spec.h"

#include "model/pod.h"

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

bool pod_has_user_namespace(const json_t *pod)
{
    return json_is_false(js_get(pod, "spec.hostUsers"));
}

json_t *pod_image_volume(const json_t *pod, const json_t *mount)
{
    return js_get(js_find(js_get(pod, "spec.volumes"), "name", js_str(mount, "name")), "image");
}

json_t *pod_images_of(const json_t *pod, const json_t *container)
{
    json_t *images = json_array();

    JS_EACH (mount, js_get(container, "volumeMounts")) {
        const json_t *volume = pod_image_volume(pod, mount);

        if (volume)
            json_array_append(images, json_pack("{ss ss}", "image", js_str(volume, "reference"),
                                                "policy", js_str(volume, "pullPolicy")));
    }
    json_array_append(images, json_pack("{ss ss}", "image", js_str(container, "image"), "policy",
                                        js_str(container, "imagePullPolicy")));
    return images;
}

const char *pod_mount_path(const json_t *mount)
{
    const char *path = js_str(mount, "mountPath");

    return *path == '/' ? path : scratch_printf("/%s", path);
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
