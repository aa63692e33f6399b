#include "node/stats/inventory.h"

#include "model/pod.h"
#include "node/cri/cri.h"
#include "node/cri/runtime.h"
#include "node/pod/pods.h"
#include "node/resources/cgroups.h"
#include "node/volume/volumes.h"

static json_t *describe_instance(const json_t *instance)
{
    return json_pack("{ss sI}", "runtimeID", js_str(instance, "id"), "started",
                     js_int(instance, "created_at") / CRI_NANOS);
}

static void add_containers(json_t *entry, const struct node *node, const json_t *pod)
{
    JS_EACH (instance, runtime_containers(node, obj_uid(pod))) {
        const char *name = js_str(instance, "metadata.name");

        if (js_int(instance, "state") != CONTAINER_RUNNING)
            continue;

        json_t *container = describe_instance(instance);
        js_set_str(container, "container", name);
        js_set_str(container, "image", js_str(instance, "image.image"));
        js_set_str(container, "logs",
                   scratch_printf("%s/%s", pod_log_folder(node->options.log_dir, pod), name));
        js_append(entry, "containers", container);
    }
}

static void add_volumes(json_t *entry, const struct node *node, const json_t *pod)
{
    const json_t *made = volumes_made(node, obj_uid(pod));

    JS_EACH (volume, js_get(pod, "spec.volumes")) {
        json_t *shown = js_pick(json_object_get(made, js_str(volume, "name")), "path isOwn");
        const char *claim = pod_volume_claim(pod, volume);

        js_copy_fields(shown, volume, "name");
        js_set_str(shown, "claim", *claim ? claim : NULL);
        if (*js_str(shown, "path") && !js_get(volume, "hostPath"))
            js_append(entry, "volumes", shown);
    }
}

static json_t *describe_pod(const struct node *node, const json_t *pod, const json_t *sandbox)
{
    json_t *entry = json_pack("{ss ss ss ss so}", "id", cgroups_pod_parent(node, pod), "namespace",
                              obj_namespace(pod), "pod", obj_name(pod), "uid", obj_uid(pod),
                              "sandbox", describe_instance(sandbox));

    js_set(entry, "started", js_get(entry, "sandbox.started"));
    add_containers(entry, node, pod);
    add_volumes(entry, node, pod);
    return entry;
}

json_t *inventory_of(const struct node *node)
{
    json_t *inventory =
        json_pack("{ss sI so so so}", "name", node->options.name, "started", node->started_at,
                  "cgroupMount", js_string(node->options.cgroup_mount), "dataDir",
                  js_string(node->options.data_dir), "cgroupRoot", js_string(cgroups_root(node)));

    JS_EACH (path, cgroups_tiers(node))
        js_append(inventory, "tiers", json_pack("{sO}", "id", path));
    JS_EACH (pod, pods_active(node)) {
        const json_t *sandbox = json_array_get(runtime_sandboxes(node, obj_uid(pod)), 0);

        if (sandbox && js_int(sandbox, "state") == SANDBOX_READY)
            js_append(inventory, "pods", describe_pod(node, pod, sandbox));
    }
    return inventory;
}
