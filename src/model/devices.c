#include "model/devices.h"

#include "kube/object.h"
#include "model/pod.h"

bool devices_are_custom(const json_t *config)
{
    JS_EACH (rules, js_get(config, "toHost.customResources"))
        if (text_starts(js_str(rules, "apiVersion"), DEVICES_GROUP "/"))
            return true;
    return false;
}

bool devices_are_synced(const json_t *config)
{
    return js_len(config, DEVICES_GRANTED) && js_bool(config, "sync.resourceClaims") &&
           !devices_are_custom(config);
}

const char *devices_claim_key(const json_t *pod, const json_t *entry)
{
    const json_t *holder =
        js_get(entry, "resourceClaimName")
            ? entry
            : js_find(js_get(pod, "status.resourceClaimStatuses"), "name", js_str(entry, "name"));
    const char *name = js_str(holder, "resourceClaimName");

    if (!holder)
        return NULL;
    return *name ? key_join(obj_namespace(pod), name) : "";
}

void devices_index_claims(const json_t *pod, json_t *keys)
{
    JS_EACH (entry, js_get(pod, "spec.resourceClaims"))
        js_add_str(keys, devices_claim_key(pod, entry));
}

bool devices_pod_is_done(const json_t *pod)
{
    return pod_is_finished(pod) || (obj_deleting(pod) && !js_get(pod, "spec.nodeName"));
}

json_t *devices_reservation(const json_t *pod)
{
    return json_pack("{ss ss ss}", "resource", "pods", "name", obj_name(pod), "uid", obj_uid(pod));
}

bool devices_reserves_pod(const json_t *reservation)
{
    return !*js_str(reservation, "apiGroup") && js_is(reservation, "resource", "pods");
}

json_t *devices_alternatives(const json_t *request)
{
    return js_select_all(request, "exactly firstAvailable[]");
}
