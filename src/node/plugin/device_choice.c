#include "node/plugin/device_choice.h"

json_t *device_offer(const json_t *allocations, const char *uid, const char *resource,
                     const json_t *healthy, int64_t count)
{
    json_t *taken = json_object(), *reusable = json_object();
    json_t *available = json_array(), *required = json_array();

    JS_EACH_KEY (key, other, allocations) {
        bool is_reusable = js_is(other, "pod", uid) && js_bool(other, "isInit");

        JS_EACH (id, js_is(other, "resource", resource) ? js_get(other, "ids") : NULL)
            json_object_set(is_reusable ? reusable : taken, js_str(id, ""), json_true());
    }
    JS_EACH (id, healthy) {
        if (json_object_get(taken, js_str(id, "")))
            continue;
        json_array_append(available, id);
        if (json_object_get(reusable, js_str(id, "")) && (int64_t)json_array_size(required) < count)
            json_array_append(required, id);
    }
    return (int64_t)json_array_size(available) < count
               ? NULL
               : json_pack("{so so sI}", "available", available, "required", required, "count",
                           count);
}

json_t *device_pick(const json_t *offer, const json_t *preferred)
{
    const json_t *lists[] = {js_get(offer, "required"), preferred, js_get(offer, "available")};
    json_t *left = json_object(), *picked = json_array();

    JS_EACH (id, js_get(offer, "available"))
        json_object_set(left, js_str(id, ""), json_true());
    for (size_t i = 0; i < COUNT(lists); i++)
        JS_EACH (id, lists[i])
            if ((int64_t)json_array_size(picked) < js_int(offer, "count") &&
                !json_object_del(left, js_str(id, "")))
                json_array_append(picked, id);
    return picked;
}

void device_grant_add(json_t *config, const json_t *grant)
{
    static const struct {
        const char *list, *identity;
    } parts[] = {{"envs", "key"},
                 {"mounts", "container_path"},
                 {"devices", "container_path"},
                 {"cdi_devices", "name"}};

    for (size_t i = 0; i < COUNT(parts); i++) {
        const char *list = parts[i].list, *identity = parts[i].identity;

        JS_EACH (item, js_get(grant, list))
            if (!js_find(js_get(config, list), identity, js_str(item, identity)))
                js_append(config, list, item);
    }
    if (js_get(grant, "annotations"))
        js_set(config, "annotations",
               js_union(js_get(grant, "annotations"), js_get(config, "annotations")));
}
