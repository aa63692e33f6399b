/* A pod, in the order of its life: the first stage that it has not passed is the cause. */
#include "model/pod.h"

#include "contract/names.h"
#include "inspect/why/inquiry.h"
#include "model/condition.h"
#include "sync/to_host/pod/references.h"

#include <string.h>

struct pod_case {
    struct inquiry *inquiry;
    const json_t *pod, *copy, *warnings;
    const json_t *namesakes; /* on the host; NULL if that cannot be read */
};

static void find_copy(struct pod_case *it)
{
    const struct why_source *source = it->inquiry->source;
    const char *name = names_host(source->tenant, obj_namespace(it->pod), obj_name(it->pod));

    it->namesakes =
        inquiry_list(it->inquiry, (struct why_query){&RES_PODS, true,
                                                     .namespace = source->host_namespace, name});
    JS_EACH (copy, it->namesakes) {
        if (text_eq(obj_annotation(copy, ANNOTATION_UID), obj_uid(it->pod))) {
            it->copy = copy;
            it->inquiry->copy = obj_key(copy);
        }
    }
}

static void explain_deletion(const struct pod_case *it)
{
    inquiry_blame_finalizers(it->inquiry, it->pod);
    JS_EACH (finalizer, js_get(it->copy, "metadata.finalizers"))
        inquiry_cause(it->inquiry, it->pod, "Finalizer",
                      scratch_printf("the host's finalizer %s holds it", js_str(finalizer, "")),
                      NULL);
    if (!js_len(it->pod, "metadata.finalizers") && !js_len(it->copy, "metadata.finalizers"))
        inquiry_cause(it->inquiry, it->pod, "Terminating",
                      scratch_printf("its containers have until %s to stop",
                                     js_str(it->pod, "metadata.deletionTimestamp")),
                      "wait; if that time has passed, ask the host's administrator about the node");
}

static bool explain_gates(const struct pod_case *it)
{
    const json_t *own = js_get(it->pod, "spec.schedulingGates");

    JS_EACH (gate, own)
        inquiry_cause(it->inquiry, it->pod, "SchedulingGated",
                      scratch_printf("the scheduling gate %s holds it", js_str(gate, "name")),
                      "remove the gate, or run the controller that does");
    JS_EACH (gate, js_get(it->copy, "spec.schedulingGates"))
        if (!js_find(own, "name", js_str(gate, "name")))
            inquiry_cause(it->inquiry, it->pod, "SchedulingGated",
                          scratch_printf("the host holds it with the scheduling gate %s",
                                         js_str(gate, "name")),
                          "wait for the host's queue, or ask its administrator");
    return js_len(own, "") || js_len(it->copy, "spec.schedulingGates");
}

static bool waits_for(const json_t *pod, const char *reasons)
{
    JS_EACH_KEY (key, statuses, js_get(pod, "status"))
        JS_EACH (status, statuses)
            if (text_among(js_str(status, "state.waiting.reason"), reasons))
                return true;
    return false;
}

/* What a running container has read may go without harm, and a public image needs no Secret. */
static bool is_needed(const json_t *pod, const json_t *reference)
{
    JS_EACH (secret, js_get(pod, "spec.imagePullSecrets"))
        if (secret == js_get(reference, "holder"))
            return waits_for(pod, "ErrImagePull ImagePullBackOff");
    return !js_bool(reference, "holder.optional") &&
           (js_is(pod, "status.phase", "Pending") || waits_for(pod, "CreateContainerConfigError"));
}

/* A kubelet passes over a volume that no container mounts. A scheduler still wants its claim. */
static json_t *without_idle_volumes(const json_t *pod)
{
    const json_t *mounts = js_select(pod_containers(pod), "[].volumeMounts[]");
    json_t *used = js_copy(pod);

    js_del(used, "spec.volumes");
    JS_EACH (volume, js_get(pod, "spec.volumes"))
        if (js_get(volume, "persistentVolumeClaim") ||
            js_find(mounts, "name", js_str(volume, "name")))
            js_append(used, "spec.volumes", volume);
    return used;
}

static bool explain_references(const struct pod_case *it)
{
    const struct resource *const kinds[] = {&RES_CONFIG_MAPS, &RES_SECRETS, &RES_CLAIMS};
    const json_t *pod = without_idle_volumes(it->pod);
    bool missing = false;

    JS_EACH (reference, pod_references(pod))
        for (size_t i = 0; i < COUNT(kinds); i++)
            if (js_is(reference, "kind", kinds[i]->kind) && is_needed(pod, reference))
                missing |=
                    inquiry_is_missing(it->inquiry, it->pod, kinds[i], js_str(reference, "name"));
    return missing;
}

static bool explain_claims(const struct pod_case *it)
{
    bool unbound = false;

    JS_EACH (volume, js_get(it->pod, "spec.volumes")) {
        const char *name = pod_volume_claim(it->pod, volume);
        const struct why_query query = {&RES_CLAIMS, .namespace = obj_namespace(it->pod), name};

        JS_EACH (claim, *name ? inquiry_list(it->inquiry, query) : NULL)
            unbound |= !inquire(it->inquiry, claim).ready;
    }
    return unbound;
}

static void explain_absence(const struct pod_case *it)
{
    if (inquiry_blame(it->inquiry, it->pod, inquiry_warning(it->warnings, NULL)))
        return;
    if (js_len(it->namesakes, ""))
        inquiry_cause(it->inquiry, it->pod, "Namesake",
                      "an earlier pod of this name is still on the host",
                      "wait for it to stop, or ask the host's administrator what holds it");
    else if (!explain_claims(it))
        inquiry_cause(it->inquiry, it->pod, "NotSynced", "sublet has not sent it to the host yet",
                      "wait a moment; if it stays so, read sublet's log");
}

/* The scheduler goes on to say that evicting other pods would not help. */
static const char *without_preemption(const char *message)
{
    const char *end = strstr(message, " no new claims to deallocate");

    end = end ? end : strstr(message, " preemption: ");
    return end ? scratch_strndup(message, end - message) : message;
}

static void explain_scheduling(const struct pod_case *it)
{
    const json_t *condition = condition_find(it->pod, "PodScheduled");
    const char *message = js_str(condition, "message");
    const char *scheduler = js_str(it->pod, "spec.schedulerName");
    /* Either a scheduler in the tenant has turned it down, or it waits for one. */
    bool is_in_tenant = !it->copy && !js_get(it->pod, "spec.nodeName") &&
                        (js_is(condition, "reason", "Unschedulable") ||
                         (*scheduler && !text_eq(scheduler, "default-scheduler")));

    if (it->namesakes && !it->copy && !is_in_tenant) {
        explain_absence(it);
    } else if ((!*message || strcasestr(message, "volume")) && explain_claims(it)) {
        return;
    } else if (*message) {
        inquiry_cause(it->inquiry, it->pod, "Unschedulable",
                      scratch_printf("no node fits it: %s", without_preemption(message)), NULL);
    } else if (!inquiry_blame(it->inquiry, it->pod, inquiry_warning(it->warnings, NULL))) {
        inquiry_cause(
            it->inquiry, it->pod, "NotScheduled",
            scratch_printf("%s has not looked at it yet", *scheduler ? scheduler : "the scheduler"),
            is_in_tenant
                ? "run that scheduler in the tenant, or ask the host's administrator to "
                  "list the host's in isolation.pods.schedulers"
                : "wait a moment; if it stays so, check that the host runs that scheduler");
    }
}

static void explain_readiness(const struct pod_case *it)
{
    size_t before = js_len(it->inquiry->causes, "");

    if (!condition_is_true(it->pod, "ContainersReady")) {
        inquire_containers(it->inquiry, it->pod, it->copy, it->warnings);
        return;
    }
    JS_EACH (gate, js_get(it->copy ? it->copy : it->pod, "spec.readinessGates")) {
        const char *type = js_str(gate, "conditionType");

        if (!condition_is_true(it->pod, type) && !condition_is_true(it->copy, type))
            inquiry_cause(it->inquiry, it->pod, "ReadinessGate",
                          scratch_printf("the readiness gate %s is not True", type),
                          "run the controller that sets that condition, or remove the gate");
    }
    if (js_len(it->inquiry->causes, "") == before && !js_len(it->pod, "spec.readinessGates"))
        inquiry_cause(it->inquiry, it->pod, "NodeNotReady",
                      scratch_printf("its containers were ready, but node %s has stopped reporting",
                                     js_str(it->pod, "spec.nodeName")),
                      NULL);
}

static struct verdict judge(const struct pod_case *it)
{
    const json_t *pod = it->pod, *scheduled = condition_find(pod, "PodScheduled");

    if (obj_deleting(pod)) {
        explain_deletion(it);
        return (struct verdict){false, "being deleted"};
    }
    if (js_is(pod, "status.phase", "Succeeded"))
        return (struct verdict){true, "complete"};
    if (js_is(pod, "status.phase", "Failed")) {
        if (js_get(pod, "status.reason"))
            inquiry_blame(it->inquiry, pod, js_get(pod, "status"));
        else
            inquire_containers(it->inquiry, pod, it->copy, it->warnings);
        return (struct verdict){false, "not ready: it has failed"};
    }
    if (pod_is_ready(pod))
        return (struct verdict){true, "ready"};

    bool refused = js_is(scheduled, "reason", "HostRefused") && !it->copy &&
                   inquiry_blame(it->inquiry, pod, scheduled);
    bool gated = explain_gates(it), lacking = explain_references(it);
    if (!refused && !gated && !lacking && condition_is_true(pod, "PodScheduled"))
        explain_readiness(it);
    else if (!refused && !gated && !lacking)
        explain_scheduling(it);
    return (struct verdict){false, "not ready"};
}

struct verdict inquire_pod(struct inquiry *inquiry, const json_t *pod)
{
    struct pod_case it = {inquiry, pod, .warnings = inquiry_warnings(inquiry, pod)};

    find_copy(&it);
    if (it.copy)
        inquire_fields(inquiry, pod, it.copy);
    return judge(&it);
}
