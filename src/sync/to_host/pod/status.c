#include "sync/to_host/pod/status.h"

#include "kube/well_known.h"
#include "model/condition.h"
#include "model/pod.h"
#include "sync/messages.h"
#include "sync/to_host/pod/helper.h"

#include <string.h>

#define RESIZE_CONDITIONS "PodResizePending PodResizeInProgress"
#define NODE_CONDITIONS                                                                            \
    "PodScheduled PodReadyToStartContainers Initialized ContainersReady Ready " RESIZE_CONDITIONS
/* qosClass cannot change, and the host's defaults can give the copy another. */
#define TENANT_FIELDS                                                                              \
    "qosClass nominatedNodeName resourceClaimStatuses extendedResourceClaimStatus "                \
    "nodeAllocatableResourceClaimStatuses observedGeneration conditions"

enum {
    EXIT_KILLED = 137
};

static const struct {
    const char *statuses, *containers;
} container_lists[] = {
    {"status.initContainerStatuses", "spec.initContainers"},
    {"status.containerStatuses", "spec.containers"},
    {"status.ephemeralContainerStatuses", "spec.ephemeralContainers"},
};

static bool is_gate(const json_t *pod, const char *type)
{
    return !text_among(type, NODE_CONDITIONS) &&
           js_find(js_get(pod, "spec.readinessGates"), "conditionType", type);
}

/* Servers before 1.33 count no generations of pods. */
static int64_t generation_of(const json_t *pod)
{
    return js_int_or(pod, "metadata.generation", 1);
}

/* Each side counts its own generations, and they are known to correspond only while the copy is
 * current. At other times `old`, which was true when it was written, stands. */
static json_t *observed_generation(const struct pod_facts *facts, const json_t *reported,
                                   const json_t *old)
{
    const json_t *copy = facts->copy;
    bool silent_kubelet =
        js_get(copy, "status.startTime") && !js_get(copy, "status.observedGeneration");
    bool is_current =
        silent_kubelet || js_int(reported, "observedGeneration") >= generation_of(copy);

    if (facts->spec_is_applied && is_current)
        return json_integer(generation_of(facts->pod));
    return js_get(old, "observedGeneration");
}

static void translate_message(const struct syncer *syncer, const struct pod_facts *facts,
                              json_t *holder)
{
    const char *message = js_str(holder, "message");

    if (*message)
        js_set_str(holder, "message",
                   text_replace(message_to_tenant(syncer, message, facts->pod),
                                obj_uid(facts->copy), obj_uid(facts->pod)));
}

static json_t *only_named_in(const json_t *items, const json_t *known)
{
    json_t *kept = json_array();

    JS_EACH (item, items)
        if (js_find(known, "name", js_str(item, "name")))
            json_array_append(kept, item);
    return kept;
}

/* A kubelet that cannot resize reports no resources, and the tenant's API server would then refuse
 * a resize outright. Such a container has what the copy's spec says. */
static void report_resources(json_t *status, const json_t *host_containers)
{
    const json_t *container = js_find(host_containers, "name", js_str(status, "name"));

    if (js_get(status, "state.running") && !js_get(status, "resources"))
        js_copy_fields(status, container, "resources");
}

static void copy_containers(const struct syncer *syncer, const struct pod_facts *facts,
                            json_t *result)
{
    for (size_t i = 0; i < COUNT(container_lists); i++) {
        json_t *statuses = only_named_in(js_get(result, container_lists[i].statuses),
                                         js_get(facts->pod, container_lists[i].containers));

        JS_EACH (status, statuses) {
            js_set(
                status, "volumeMounts",
                only_named_in(js_get(status, "volumeMounts"), js_get(facts->pod, "spec.volumes")));
            translate_message(syncer, facts, js_get(status, "state.waiting"));
            report_resources(status, js_get(facts->copy, container_lists[i].containers));
        }
        js_set(result, container_lists[i].statuses, statuses);
    }
}

static bool goes_up(const json_t *pod, const char *type)
{
    /* The tenant's own eviction has the better reason. */
    if (text_eq(type, DISRUPTION_TARGET))
        return !(obj_deleting(pod) && condition_is_true(pod, type));
    /* Kubernetes' own types have no domain; those of the host's other programs have. */
    return !is_gate(pod, type) && !strchr(type, '/');
}

static void copy_conditions(const struct syncer *syncer, const struct pod_facts *facts,
                            json_t *result)
{
    const json_t *pod = facts->pod;

    js_del(result, "status.conditions");
    JS_EACH (old, js_get(pod, "status.conditions"))
        if (!text_among(js_str(old, "type"), NODE_CONDITIONS))
            js_append(result, "status.conditions", js_copy(old));
    JS_EACH (condition, js_copy(js_get(facts->copy, "status.conditions"))) {
        const char *type = js_str(condition, "type");

        if (!goes_up(pod, type) || is_gate(facts->copy, type))
            continue;
        js_set(condition, "observedGeneration",
               observed_generation(facts, condition, condition_find(pod, type)));
        translate_message(syncer, facts, condition);
        condition_put(result, condition);
    }
    /* The binding says so before any kubelet does. */
    if (!condition_find(result, "PodScheduled") && condition_is_true(pod, "PodScheduled"))
        condition_put(result, condition_find(pod, "PodScheduled"));
}

static void copy_status(const struct syncer *syncer, const struct pod_facts *facts, json_t *result)
{
    const json_t *old = js_get(facts->pod, "status"), *reported = js_get(facts->copy, "status");
    json_t *status = reported ? js_copy(reported) : json_object();

    js_copy_fields(status, old, TENANT_FIELDS);
    js_set(status, "observedGeneration", observed_generation(facts, reported, old));
    if (pod_is_finished(facts->pod))
        js_copy_fields(status, old, "phase");
    translate_message(syncer, facts, status);
    js_set(result, "status", status);
    copy_containers(syncer, facts, result);
    copy_conditions(syncer, facts, result);
    helper_hide(result, facts->copy, facts->pod);
}

/* As a kubelet reports containers that it has lost sight of. */
static void mark_lost(json_t *result)
{
    js_set_str(result, "status.phase", "Failed");
    for (size_t i = 0; i < COUNT(container_lists); i++) {
        JS_EACH (status, js_get(result, container_lists[i].statuses)) {
            if (!js_get(status, "state.terminated"))
                js_set(status, "state",
                       json_pack("{s{si ss ss}}", "terminated", "exitCode", EXIT_KILLED, "reason",
                                 "ContainerStatusUnknown", "message",
                                 "The pod is gone from the host"));
            js_set(status, "ready", json_false());
            js_set(status, "started", json_false());
        }
    }
    if (condition_is_true(result, "Ready"))
        condition_set(result, "Ready", "False", "PodFailed", NULL);
    if (condition_is_true(result, "ContainersReady"))
        condition_set(result, "ContainersReady", "False", "PodFailed", NULL);
}

bool pod_is_disrupted(const struct pod_facts *facts)
{
    return (facts->copy_is_gone || obj_deleting(facts->copy)) && !obj_deleting(facts->pod) &&
           !pod_is_finished(facts->pod) && !js_is(facts->copy, "status.phase", "Succeeded");
}

json_t *pod_with_status(const struct syncer *syncer, const struct pod_facts *facts)
{
    json_t *result = json_object();

    js_copy_fields(result, facts->pod, "status");
    if (facts->copy)
        copy_status(syncer, facts, result);
    if (facts->refusal) {
        js_set_str(result, "status.message", facts->refusal);
        condition_set(result, "PodScheduled", "False", "HostRefused", facts->refusal);
    }
    if (facts->resize_problem)
        js_set_int(
            condition_set(result, "PodResizePending", "True", "Infeasible", facts->resize_problem),
            "observedGeneration", generation_of(facts->pod));
    if (pod_is_disrupted(facts) && !condition_is_true(result, DISRUPTION_TARGET))
        condition_set(result, DISRUPTION_TARGET, "True", "DeletionByHost",
                      "The pod was evicted or deleted on the host, or its tenant was paused");
    if (facts->copy_is_gone && !pod_is_finished(result))
        mark_lost(result);
    return result;
}

json_t *pod_copy_with_gates(const struct pod_facts *facts)
{
    json_t *result = json_object();

    js_copy_fields(result, facts->copy, "status.conditions");
    JS_EACH (gate, js_get(facts->pod, "spec.readinessGates")) {
        const char *type = js_str(gate, "conditionType");
        json_t *condition = js_copy(condition_find(facts->pod, type));

        if (!is_gate(facts->pod, type))
            continue;
        if (!condition) {
            condition_remove(result, type);
            continue;
        }

        bool is_current = facts->spec_is_applied &&
                          js_int(condition, "observedGeneration") >= generation_of(facts->pod);
        js_set(condition, "observedGeneration",
               is_current ? json_integer(generation_of(facts->copy))
                          : js_get(condition_find(facts->copy, type), "observedGeneration"));
        condition_put(result, condition);
    }
    return result;
}
