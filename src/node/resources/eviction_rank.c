#include "node/resources/eviction_rank.h"

#include "base/buf.h"
#include "base/int.h"
#include "kube/object.h"
#include "model/pod.h"
#include "model/resources.h"

#define DISK "ephemeral-storage"

static int64_t bytes_of(const json_t *quantities, const char *name)
{
    return quantity_millis(js_str(quantities, name)) / 1000;
}

static const char *binary(int64_t bytes)
{
    return quantity_from_units(bytes, QUANTITY_BINARY);
}

static int64_t container_use(const json_t *own, const json_t *container, const char *resource)
{
    const json_t *use = js_entry(own, "containers", js_str(container, "name"));

    return js_int(use, text_eq(resource, DISK) ? "disk" : resource);
}

static int64_t pod_use(const json_t *own, const char *resource)
{
    int64_t total = 0;

    JS_EACH_KEY (name, use, js_get(own, "containers"))
        total += js_int(use, text_eq(resource, DISK) ? "disk" : resource);
    if (text_eq(resource, DISK))
        JS_EACH_KEY (name, bytes, js_get(own, "volumes"))
            total += js_int(bytes, "");
    return total;
}

static int64_t pod_amount(const json_t *pod, const char *side, const char *resource)
{
    return amounts_units(pod_amounts(pod, side), resource);
}

bool eviction_rank_has_disk_limit(const json_t *pod)
{
    return json_array_size(js_select(pod, "spec.volumes[].emptyDir.sizeLimit")) ||
           pod_amount(pod, "limits", DISK);
}

const char *eviction_rank_over_limit(const json_t *pod, const json_t *usage)
{
    const json_t *own = json_object_get(usage, obj_uid(pod));
    int64_t pod_limit = pod_amount(pod, "limits", DISK);

    JS_EACH (volume, js_get(pod, "spec.volumes")) {
        int64_t limit = bytes_of(volume, "emptyDir.sizeLimit");

        if (limit > 0 && js_int(js_entry(own, "volumes", js_str(volume, "name")), "") > limit)
            return scratch_printf("Usage of EmptyDir volume \"%s\" exceeds the limit \"%s\". ",
                                  js_str(volume, "name"), js_str(volume, "emptyDir.sizeLimit"));
    }
    if (pod_limit > 0 && pod_use(own, DISK) > pod_limit)
        return scratch_printf(
            "Pod ephemeral local storage usage exceeds the total limit of containers %s. ",
            binary(pod_limit));
    JS_EACH (container, pod_lasting_containers(pod)) {
        int64_t limit = bytes_of(container, "resources.limits." DISK);

        if (limit > 0 && container_use(own, container, DISK) > limit)
            return scratch_printf(
                "Container %s exceeded its local ephemeral storage limit \"%s\". ",
                js_str(container, "name"), js_str(container, "resources.limits." DISK));
    }
    return NULL;
}

static int64_t excess(const json_t *pod, const json_t *usage, const char *resource)
{
    return pod_use(json_object_get(usage, obj_uid(pod)), resource) -
           pod_amount(pod, "requests", resource);
}

static bool goes_before(const json_t *a, const json_t *b, const json_t *usage, const char *resource)
{
    /* Nothing is requested of inodes or processes. Who fills the disk likely uses up the first. */
    const char *measure = text_eq(resource, "inodes") ? DISK : resource;
    int64_t first = excess(a, usage, measure), second = excess(b, usage, measure);
    int order = int_compare(second > 0, first > 0);

    if (!order)
        order = int_compare(js_int(a, "spec.priority"), js_int(b, "spec.priority"));
    return order ? order < 0 : first > second;
}

const json_t *eviction_rank_first(const json_t *pods, const json_t *usage, const char *resource)
{
    const json_t *victim = NULL;

    JS_EACH (pod, pods)
        if (!victim || goes_before(pod, victim, usage, resource))
            victim = pod;
    return victim;
}

const char *eviction_rank_message(const json_t *pod, const json_t *usage, const char *resource,
                                  int64_t threshold, int64_t available)
{
    AUTO_BUF struct buf out = {0};

    buf_printf(&out, "The node was low on resource: %s. Threshold quantity: %s, available: %s. ",
               resource, binary(threshold), binary(available));
    JS_EACH (container, pod_lasting_containers(pod)) {
        int64_t used = container_use(json_object_get(usage, obj_uid(pod)), container, resource);
        int64_t requested = bytes_of(js_get(container, "resources.requests"), resource);

        if (used > requested)
            buf_printf(&out,
                       "Container %s was using %s, request is %s, has larger consumption of %s. ",
                       js_str(container, "name"), binary(used), binary(requested), resource);
    }
    return buf_scratch(&out);
}
