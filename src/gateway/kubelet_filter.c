#include "gateway/kubelet_filter.h"

#include "gateway/kubelet.h"
#include "model/pod.h"
#include "sync/copy.h"

static json_t *describe(const struct syncer *syncer, const char *host_key)
{
    const json_t *copy = cache_get(syncer->pods.host, host_key);
    const char *key = copy_origin(syncer, copy);
    const json_t *pod = key ? cache_get(syncer->pods.tenant, key) : NULL;

    if (!pod || !copy_is_of(copy, pod))
        return NULL;

    json_t *known =
        json_pack("{ss ss ss ss ss}", "name", obj_name(pod), "namespace", obj_namespace(pod), "uid",
                  obj_uid(pod), "hostName", obj_name(copy), "hostUID", obj_uid(copy));
    JS_EACH (container, pod_containers(pod))
        if (kubelet_is_tenants_container(syncer, pod, copy, js_str(container, "name")))
            js_set_entry(known, "images", js_str(container, "name"),
                         js_string(js_str(container, "image")));
    JS_EACH (volume, js_get(pod, "spec.volumes"))
        js_set_entry(known, "claims", js_str(volume, "name"),
                     js_string(pod_volume_claim(pod, volume)));
    return known;
}

const json_t *kubelet_filter_pod(struct kubelet_filter *filter, const char *namespace,
                                 const char *name)
{
    if (!text_eq(namespace, filter->syncer->host->namespace))
        return NULL;

    struct map_entry *entry = map_entry_in(&filter->pods, name, &filter->arena);
    if (!entry->value) {
        const json_t *known = describe(filter->syncer, key_join(namespace, name));
        SCRATCH_IN(&filter->arena);

        entry->value = known ? js_copy(known) : json_null();
    }
    return json_is_object((json_t *)entry->value) ? entry->value : NULL;
}

bool kubelet_filter_is_whole(const struct kubelet_filter *filter)
{
    return !filter->depth;
}

void kubelet_filter_free(struct kubelet_filter *filter)
{
    buf_free(&filter->comments);
    map_forget(&filter->pods);
    arena_free(&filter->arena);
}
