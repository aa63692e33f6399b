#include "admin/listing.h"

#include "admin/lifecycle.h"
#include "admin/tenant_lookup.h"
#include "contract/pod_contract.h"
#include "spec/objects.h"

#define UNFINISHED "status.phase!=Succeeded,status.phase!=Failed"

enum {
    SETTINGS,
    SETS,
    STATUSES,
    OWN_PODS,
    WORKLOADS,
    LIST_COUNT
};

static const struct {
    const struct resource *resource;
    struct session_query query;
} lists[] = {
    [SETTINGS] = {&RES_CONFIG_MAPS, {OBJECTS_SELECTOR}},
    [SETS] = {&RES_STATEFUL_SETS, {OBJECTS_SELECTOR}},
    [STATUSES] = {&RES_CONFIG_MAPS, {.fields = "metadata.name=" POD_STATUS}},
    [OWN_PODS] = {&RES_PODS, {LABEL_CONTROL_PLANE}},
    [WORKLOADS] = {&RES_PODS, {LABEL_TENANT, UNFINISHED, .metadata_only = true}},
};

static json_t *find(json_t *const *listed, size_t list, const char *namespace, const char *name)
{
    return js_find(js_get(listed[list], namespace), "metadata.name", name);
}

static const char *state_of(const json_t *config_map, const json_t *set, const json_t *status)
{
    if (text_eq(obj_name(config_map), OWN_VOLUMES))
        return "retained";
    if (!set)
        return "incomplete";
    if (!js_int(set, "spec.replicas"))
        return "paused";
    return js_int(set, "status.readyReplicas") && js_get(status, "data.state")
               ? js_str(status, "data.state")
               : "starting";
}

static json_t *describe(json_t *const *listed, const json_t *config_map)
{
    const char *namespace = obj_namespace(config_map);
    const json_t *set = find(listed, SETS, namespace, OWN_NAME);
    const json_t *status = find(listed, STATUSES, namespace, POD_STATUS);
    const json_t *settings = objects_settings(config_map);
    json_t *tenant = json_pack("{ss ss ss sI ss ss}", "name", obj_label(config_map, LABEL_TENANT),
                               "namespace", namespace, "state", state_of(config_map, set, status),
                               "pods", (json_int_t)js_len(listed[WORKLOADS], namespace), "created",
                               js_str(config_map, "metadata.creationTimestamp"), "managedBy",
                               tenant_lookup_owner(config_map));

    js_copy_fields(tenant, js_get(status, "data"), "kubeVersion subletVersion");
    JS_EACH (pod, js_get(listed[OWN_PODS], namespace)) {
        const struct diagnosis diagnosis = diagnosis_of_pod(pod);

        if (diagnosis.reason && !obj_deleting(pod)) {
            js_set_str(tenant, "reason", diagnosis.reason);
            js_set_str(tenant, "message", diagnosis.message);
        }
    }
    if (settings) {
        js_set_str(tenant, "image", settings_image(settings));
        js_set_str(tenant, "url", settings_url(settings, namespace));
    }
    if (settings && !js_get(tenant, "kubeVersion"))
        js_set_str(tenant, "kubeVersion", kube_version_text(settings_version(settings)));
    if (objects_expiry(set))
        js_set_str(tenant, "expires", clock_format(objects_expiry(set)));
    return tenant;
}

json_t *listing_read(struct session *session, const char *namespace, struct err *err)
{
    json_t *listed[LIST_COUNT], *tenants = json_array(); /* lists by namespace */

    for (size_t i = 0; i < LIST_COUNT; i++) {
        const json_t *objects =
            session_list(session, lists[i].resource, namespace, lists[i].query, err);

        if (!objects)
            return NULL;
        listed[i] = json_object();
        JS_EACH (object, objects)
            js_append(listed[i], obj_namespace(object), object);
    }
    JS_EACH_KEY (home, config_maps, listed[SETTINGS]) {
        const json_t *own = find(listed, SETTINGS, home, OWN_NAME);

        if (own || (own = find(listed, SETTINGS, home, OWN_VOLUMES)))
            json_array_append(tenants, describe(listed, own));
    }
    js_sort_by(tenants, "name");
    return tenants;
}
