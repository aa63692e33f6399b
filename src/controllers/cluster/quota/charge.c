#include "controllers/cluster/quota/charge.h"

#include "base/clock.h"
#include "base/int.h"
#include "kube/object.h"
#include "kube/quantity.h"
#include "kube/selector.h"
#include "model/binding.h"
#include "model/devices.h"
#include "model/pod.h"
#include "model/resources.h"

#include <string.h>

#define COMPUTE "cpu memory ephemeral-storage"
#define BY_CLASS ".storageclass.storage.k8s.io/"
#define CLAIM_SCOPE "VolumeAttributesClass"
#define BY_DEVICE_CLASS ".deviceclass.resource.k8s.io/devices"
/* Before a class, for the devices that no pod's own requests have counted. No quota has the key. */
#define CLAIMED "claimed "

enum {
    MAX_DEVICES_IN_CLAIM = 32
};

static void set_count(json_t *amounts, const char *name, size_t count)
{
    amounts_set(amounts, name, (struct quantity){(__int128)count * QUANTITY_UNIT});
}

static bool crosses_namespaces(const json_t *pod)
{
    JS_EACH_KEY (kind, affinity, js_get(pod, "spec.affinity")) {
        JS_EACH (term,
                 js_select_all(affinity,
                               "preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm "
                               "requiredDuringSchedulingIgnoredDuringExecution[]"))
            if (js_len(term, "namespaces") || js_get(term, "namespaceSelector"))
                return true;
    }
    return false;
}

static void add_scope(json_t *charge, const char *scope, const char *value)
{
    if (*value)
        js_append(js_ensure(charge, "scopes"), scope, js_string(value));
}

static void charge_pod(json_t *charge, json_t *usage, const json_t *pod)
{
    add_scope(charge, js_get(pod, "spec.activeDeadlineSeconds") ? "Terminating" : "NotTerminating",
              "yes");
    add_scope(charge, js_is(pod, "status.qosClass", "BestEffort") ? "BestEffort" : "NotBestEffort",
              "yes");
    add_scope(charge, "PriorityClass", js_str(pod, "spec.priorityClassName"));
    add_scope(charge, "CrossNamespacePodAffinity", crosses_namespaces(pod) ? "yes" : "");
    set_count(usage, "count/pods", 1);
    if (pod_is_finished(pod))
        return;
    if (obj_deleting(pod))
        js_set_int(charge, "until",
                   js_time(pod, "metadata.deletionTimestamp") +
                       int_min(js_int(pod, "metadata.deletionGracePeriodSeconds"), INT32_MAX) *
                           SECOND);
    set_count(usage, "pods", 1);
    JS_EACH_KEY (name, value, pod_amounts(pod, "requests")) {
        json_object_set(usage, scratch_printf("requests.%s", name), value);
        if (text_among(name, COMPUTE) || text_starts(name, "hugepages-"))
            json_object_set(usage, name, value);
    }
    JS_EACH_KEY (name, value, pod_amounts(pod, "limits"))
        if (text_among(name, COMPUTE))
            json_object_set(usage, scratch_printf("limits.%s", name), value);
}

static void charge_service(json_t *usage, const json_t *service)
{
    const char *type = js_str(service, "spec.type");
    bool only_named = json_is_false(js_get(service, "spec.allocateLoadBalancerNodePorts"));

    set_count(usage, "services", 1);
    set_count(usage, "count/services", 1);
    set_count(usage, "services.loadbalancers", text_eq(type, "LoadBalancer"));
    if (text_among(type, "NodePort LoadBalancer"))
        set_count(usage, "services.nodeports",
                  json_array_size(
                      js_select(service, only_named ? "spec.ports[].nodePort" : "spec.ports[]")));
}

static void charge_claim(json_t *charge, json_t *usage, const json_t *claim)
{
    const char *class = binding_class(claim);
    json_t *sizes = json_object();

    amounts_raise(sizes, js_get(claim, "spec.resources.requests"));
    amounts_raise(sizes, js_get(claim, "status.allocatedResources"));

    struct quantity size = amounts_get(sizes, "storage");
    size.nanos = (size.nanos + QUANTITY_UNIT - 1) / QUANTITY_UNIT * QUANTITY_UNIT;
    set_count(usage, "persistentvolumeclaims", 1);
    set_count(usage, "count/persistentvolumeclaims", 1);
    amounts_set(usage, "requests.storage", size);
    if (class && *class) {
        set_count(usage, scratch_printf("%s" BY_CLASS "persistentvolumeclaims", class), 1);
        amounts_set(usage, scratch_printf("%s" BY_CLASS "requests.storage", class), size);
    }
    add_scope(charge, CLAIM_SCOPE, js_str(claim, "spec.volumeAttributesClassName"));
    add_scope(charge, CLAIM_SCOPE, js_str(claim, "status.currentVolumeAttributesClassName"));
    add_scope(charge, CLAIM_SCOPE,
              js_str(claim, "status.modifyVolumeStatus.targetVolumeAttributesClassName"));
}

/* A request costs, in each class, the most that any of its alternatives could take. */
static void charge_devices(json_t *usage, const json_t *claim)
{
    bool is_for_requests =
        text_eq(obj_annotation(claim, "resource.kubernetes.io/extended-resource-claim"), "true");

    JS_EACH (request, js_select(claim, "spec.devices.requests[]")) {
        json_t *most = json_object();

        JS_EACH (alternative, devices_alternatives(request)) {
            const char *class = js_str(alternative, "deviceClassName");
            int64_t count = js_is(alternative, "allocationMode", "All")
                                ? MAX_DEVICES_IN_CLAIM
                                : js_int_or(alternative, "count", 1);
            json_t *cost = json_object();

            set_count(cost, scratch_printf("%s" BY_DEVICE_CLASS, class), (size_t)count);
            if (!is_for_requests)
                set_count(cost, scratch_printf(CLAIMED "%s", class), (size_t)count);
            amounts_raise(most, cost);
        }
        amounts_add(usage, most, 1);
    }
}

void charge_add_extended(json_t *sums, const json_t *device_class)
{
    const char *name = obj_name(device_class);
    const char *resource = js_str(device_class, "spec.extendedResourceName");
    json_t *claimed = json_object_get(sums, scratch_printf(CLAIMED "%s", name));

    if (claimed && *resource)
        amounts_add(sums,
                    json_pack("{sO sO}", scratch_printf("requests.%s", resource), claimed,
                              scratch_printf("requests." DEVICES_RESOURCE_PREFIX "%s", name),
                              claimed),
                    1);
}

json_t *charge_of(const json_t *object)
{
    json_t *charge = json_object(), *usage = js_ensure(charge, "usage");

    if (js_is(object, "kind", RES_PODS.kind))
        charge_pod(charge, usage, object);
    else if (js_is(object, "kind", RES_SERVICES.kind))
        charge_service(usage, object);
    else if (js_is(object, "kind", RES_RESOURCE_CLAIMS.kind))
        charge_devices(usage, object);
    else
        charge_claim(charge, usage, object);
    return charge;
}

static bool meets(const json_t *charge, const char *scope, const json_t *expression)
{
    const json_t *values = js_entry(charge, "scopes", scope);
    const char *kind = text_eq(scope, CLAIM_SCOPE) ? "count/persistentvolumeclaims" : "count/pods";
    json_t *requirement = json_pack("{ss ss}", "key", "scope", "operator", "Exists");

    if (!js_entry(charge, "usage", kind))
        return false;
    json_object_update(requirement, (json_t *)expression);
    JS_EACH (value, values)
        if (selector_requirement_matches(requirement, json_pack("{sO}", "scope", value)))
            return true;
    return !values && selector_requirement_matches(requirement, NULL);
}

bool charge_is_in_scope(const json_t *charge, const json_t *quota)
{
    JS_EACH (scope, js_get(quota, "spec.scopes"))
        if (!meets(charge, js_str(scope, ""), NULL))
            return false;
    JS_EACH (expression, js_get(quota, "spec.scopeSelector.matchExpressions"))
        if (!meets(charge, js_str(expression, "scopeName"), expression))
            return false;
    return true;
}

bool charge_covers(const char *name)
{
    bool is_extended =
        text_starts(name, "requests.") && strchr(name, '/') && !strstr(name, "kubernetes.io/");

    return is_extended || text_starts(name, "hugepages-") ||
           text_starts(name, "requests.hugepages-") ||
           text_starts(name, "requests." DEVICES_RESOURCE_PREFIX) ||
           text_ends(name, BY_DEVICE_CLASS) || text_ends(name, BY_CLASS "persistentvolumeclaims") ||
           text_ends(name, BY_CLASS "requests.storage") ||
           text_among(name, COMPUTE " requests.cpu requests.memory requests.ephemeral-storage "
                                    "limits.cpu limits.memory limits.ephemeral-storage pods "
                                    "count/pods services count/services services.nodeports "
                                    "services.loadbalancers persistentvolumeclaims "
                                    "count/persistentvolumeclaims requests.storage");
}
