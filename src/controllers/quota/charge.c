#include "controllers/quota/charge.h"

#include "base/clock.h"
#include "base/int.h"
#include "kube/object.h"
#include "kube/quantity.h"
#include "kube/selector.h"
#include "model/condition.h"
#include "model/pod.h"

#include <string.h>

#define COMPUTE "cpu memory ephemeral-storage"
#define BY_CLASS ".storageclass.storage.k8s.io/"
#define CLAIM_SCOPE "VolumeAttributesClass"

static struct quantity amount(const json_t *amounts, const char *name)
{
    struct quantity quantity = {0};

    return quantity_parse(js_str(json_object_get(amounts, name), ""), &quantity)
               ? quantity
               : (struct quantity){0};
}

static void set_amount(json_t *amounts, const char *name, struct quantity quantity)
{
    json_object_set(amounts, name, js_string(quantity_format(quantity)));
}

static void set_count(json_t *amounts, const char *name, size_t count)
{
    set_amount(amounts, name, (struct quantity){(__int128)count * QUANTITY_UNIT});
}

void amounts_add(json_t *sums, const json_t *amounts, int64_t times)
{
    const __int128 most = (__int128)INT64_MAX * QUANTITY_UNIT;

    JS_EACH_KEY (name, value, amounts) {
        struct quantity sum = amount(sums, name), more = amount(amounts, name);

        if (!sum.nanos)
            sum.style = more.style;
        sum.nanos += (more.nanos < most ? more.nanos : most) * times;
        set_amount(sums, name, sum);
    }
}

static void amounts_raise(json_t *highest, const json_t *amounts)
{
    JS_EACH_KEY (name, value, amounts)
        if (!json_object_get(highest, name) ||
            amount(amounts, name).nanos > amount(highest, name).nanos)
            json_object_set(highest, name, value);
}

/* During a resize the larger figure counts, unless the node has turned the new one down. */
static json_t *container_amounts(const json_t *pod, const json_t *container, const char *which)
{
    const char *name = js_str(container, "name");
    const json_t *status = js_find(js_get(pod, "status.containerStatuses"), "name", name);
    json_t *amounts = json_object();

    if (!status && js_is(container, "restartPolicy", "Always"))
        status = js_find(js_get(pod, "status.initContainerStatuses"), "name", name);

    const json_t *actual = js_get(status, "resources");
    if (!actual || !js_is(condition_find(pod, "PodResizePending"), "reason", "Infeasible"))
        amounts_raise(amounts, js_get(js_get(container, "resources"), which));
    amounts_raise(amounts, js_get(actual, which));
    if (actual && text_eq(which, "requests"))
        amounts_raise(amounts, js_get(status, "allocatedResources"));
    return amounts;
}

/* `which` is "requests" or "limits". */
static json_t *pod_amounts(const json_t *pod, const char *which)
{
    json_t *running = json_object(), *starting = json_object();

    JS_EACH (container, js_get(pod, "spec.initContainers")) {
        json_t *stage = js_is(container, "restartPolicy", "Always") ? running : js_copy(running);

        amounts_add(stage, container_amounts(pod, container, which), 1);
        amounts_raise(starting, stage);
    }
    JS_EACH (container, js_get(pod, "spec.containers"))
        amounts_add(running, container_amounts(pod, container, which), 1);
    amounts_raise(running, starting);
    json_object_update(running, js_get(js_get(pod, "spec.resources"), which));

    json_t *overhead = json_object();
    JS_EACH_KEY (name, value, js_get(pod, "spec.overhead"))
        if (text_eq(which, "requests") || amount(running, name).nanos)
            json_object_set(overhead, name, value);
    amounts_add(running, overhead, 1);
    return running;
}

static bool crosses_namespaces(const json_t *pod)
{
    JS_EACH_KEY (kind, affinity, js_get(pod, "spec.affinity")) {
        json_t *terms = js_select(
            affinity, "preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm");

        json_array_extend(terms,
                          js_get(affinity, "requiredDuringSchedulingIgnoredDuringExecution"));
        JS_EACH (term, terms)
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
    const char *class = obj_annotation(claim, "volume.beta.kubernetes.io/storage-class");
    json_t *sizes = json_object();

    amounts_raise(sizes, js_get(claim, "spec.resources.requests"));
    amounts_raise(sizes, js_get(claim, "status.allocatedResources"));

    struct quantity size = amount(sizes, "storage");
    size.nanos = (size.nanos + QUANTITY_UNIT - 1) / QUANTITY_UNIT * QUANTITY_UNIT;
    set_count(usage, "persistentvolumeclaims", 1);
    set_count(usage, "count/persistentvolumeclaims", 1);
    set_amount(usage, "requests.storage", size);
    if (!class)
        class = js_str(claim, "spec.storageClassName");
    if (*class) {
        set_count(usage, scratch_printf("%s" BY_CLASS "persistentvolumeclaims", class), 1);
        set_amount(usage, scratch_printf("%s" BY_CLASS "requests.storage", class), size);
    }
    add_scope(charge, CLAIM_SCOPE, js_str(claim, "spec.volumeAttributesClassName"));
    add_scope(charge, CLAIM_SCOPE, js_str(claim, "status.currentVolumeAttributesClassName"));
    add_scope(charge, CLAIM_SCOPE,
              js_str(claim, "status.modifyVolumeStatus.targetVolumeAttributesClassName"));
}

json_t *charge_of(const json_t *object)
{
    json_t *charge = json_object(), *usage = js_ensure(charge, "usage");

    if (js_is(object, "kind", RES_PODS.kind))
        charge_pod(charge, usage, object);
    else if (js_is(object, "kind", RES_SERVICES.kind))
        charge_service(usage, object);
    else
        charge_claim(charge, usage, object);
    return charge;
}

static bool meets(const json_t *charge, const char *scope, const json_t *expression)
{
    const json_t *values = json_object_get(js_get(charge, "scopes"), scope);
    const char *kind = text_eq(scope, CLAIM_SCOPE) ? "count/persistentvolumeclaims" : "count/pods";
    json_t *requirement = json_pack("{ss ss}", "key", "scope", "operator", "Exists");

    if (!json_object_get(js_get(charge, "usage"), kind))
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
           text_ends(name, BY_CLASS "persistentvolumeclaims") ||
           text_ends(name, BY_CLASS "requests.storage") ||
           text_among(name, COMPUTE " requests.cpu requests.memory requests.ephemeral-storage "
                                    "limits.cpu limits.memory limits.ephemeral-storage pods "
                                    "count/pods services count/services services.nodeports "
                                    "services.loadbalancers persistentvolumeclaims "
                                    "count/persistentvolumeclaims requests.storage");
}
