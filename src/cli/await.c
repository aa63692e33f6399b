#include "cli/await.h"

#include "admin/pod_diagnosis.h"
#include "base/clock.h"
#include "base/int.h"
#include "model/condition.h"
#include "model/pod.h"
#include "spec/objects.h"

#include <string.h>

/* Long enough for the host's own second try. */
#define HOPELESS_AFTER (20 * SECOND)
#define NO_CLASS "no storage class is set"

struct sight {
    bool done;
    const char *stage;     /* what is under way */
    const char *diagnosis; /* why it does not go on, or NULL */
    bool hopeless;         /* someone must act */
};

typedef bool look_fn(struct session *session, const struct tenant_lookup *found,
                     struct sight *sight, struct err *err);

/* Events only explain, so a failure to read them is none. */
static const char *last_event(struct session *session, const json_t *object, const char *reasons)
{
    const struct session_query query = {
        .fields = scratch_printf("involvedObject.uid=%s", obj_uid(object))};
    json_t *events =
        session_list(session, &RES_EVENTS, obj_namespace(object), query, &(struct err){0});
    const char *message = NULL;

    js_sort_by(events, "lastTimestamp");
    JS_EACH (event, events)
        if (text_among(js_str(event, "reason"), reasons))
            message = js_str(event, "message");
    return message;
}

static void look_at_claim(struct session *session, const json_t *claim, struct sight *sight)
{
    const char *message = last_event(session, claim, "ProvisioningFailed FailedBinding");

    sight->stage = "waiting for the volume";
    if (!message)
        return;
    sight->hopeless = strstr(message, NO_CLASS) || text_starts(message, "storageclass.");
    sight->diagnosis = scratch_printf(
        "%s%s", message,
        sight->hopeless ? "; delete the tenant, and create it with another --storage-class" : "");
}

static void look_at_placement(struct session *session, const json_t *pod, struct sight *sight)
{
    const json_t *claim =
        session_get(session, &RES_CLAIMS, obj_namespace(pod), OWN_NAME, &(struct err){0});
    const char *message = js_str(condition_find(pod, "PodScheduled"), "message");

    sight->stage = "waiting for a node";
    if (js_is(claim, "status.phase", "Pending"))
        look_at_claim(session, claim, sight);
    if (!sight->diagnosis && *message && !strstr(message, "unbound immediate"))
        sight->diagnosis = message;
}

static void look_at_container(const json_t *pod, const json_t *status, struct sight *sight)
{
    const struct pod_diagnosis diagnosis = diagnosis_of_container(pod, status);

    sight->diagnosis = diagnosis.message;
    sight->hopeless = diagnosis.is_lasting;
    if (text_eq(diagnosis.reason, DIAGNOSIS_IMAGE))
        sight->diagnosis = scratch_printf("%s (%s)", diagnosis.message,
                                          text_cut(js_str(status, "state.waiting.message"), 300));
}

static void look_at_pod(struct session *session, const json_t *pod, struct sight *sight)
{
    json_t *statuses = js_select(pod, "status.initContainerStatuses[]");

    sight->done = pod_is_ready(pod);
    if (sight->done)
        return;
    if (!js_get(pod, "spec.nodeName")) {
        look_at_placement(session, pod, sight);
        return;
    }
    json_array_extend(statuses, js_get(pod, "status.containerStatuses"));
    sight->stage =
        js_is(pod, "status.phase", "Running") ? "starting the API server" : "starting the pod";
    JS_EACH (status, statuses)
        if (!sight->diagnosis && !js_bool(status, "ready"))
            look_at_container(pod, status, sight);
    if (!sight->diagnosis && js_is(pod, "status.phase", "Pending"))
        sight->diagnosis =
            last_event(session, pod, "FailedAttachVolume FailedMount FailedCreatePodSandBox");
}

static bool look_at_replica(struct session *session, const json_t *set, int64_t ordinal,
                            struct sight *sight, struct err *err)
{
    const char *name = scratch_printf(OWN_NAME "-%d", (int)ordinal);
    json_t *pod;

    if (!session_find(session, &RES_PODS, obj_namespace(set), name, &pod, err))
        return false;
    if (js_int(set, "status.observedGeneration") < js_int(set, "metadata.generation") && pod)
        return true;
    if (!pod) {
        sight->stage = "waiting for the pod";
        sight->diagnosis = last_event(session, set, "FailedCreate");
        sight->hopeless = sight->diagnosis != NULL;
    } else if (obj_deleting(pod) ||
               !js_is(set, "status.updateRevision", obj_label(pod, "controller-revision-hash"))) {
        sight->stage = "stopping the old pod";
    } else {
        look_at_pod(session, pod, sight);
    }
    return true;
}

/* From the last, as the host replaces them. */
static bool look_at_tenant(struct session *session, const struct tenant_lookup *found,
                           struct sight *sight, struct err *err)
{
    const json_t *set = session_get(session, &RES_STATEFUL_SETS, found->namespace, OWN_NAME, err);
    int64_t ordinal = int_max(js_int(set, "spec.replicas"), 1);

    do {
        *sight = (struct sight){0};
        if (!set || !look_at_replica(session, set, --ordinal, sight, err))
            return false;
    } while (sight->done && ordinal);
    return true;
}

static bool look_at_holder(struct session *session, const struct tenant_lookup *found,
                           struct sight *sight, struct err *err)
{
    const json_t *pod = session_get(session, &RES_PODS, found->namespace, OWN_HOLDER, err);

    if (pod)
        look_at_pod(session, pod, sight);
    sight->hopeless = sight->hopeless || pod_is_finished(pod);
    if (js_is(pod, "status.phase", "Running"))
        sight->stage = NULL;
    return pod != NULL;
}

static void tell_once(json_t *told, const char *news)
{
    if (!news || json_object_get(told, news))
        return;
    json_object_set(told, news, json_true());
    session_progress("%s", news);
}

static bool await(struct session *session, const struct tenant_lookup *found, look_fn *look,
                  struct err *err)
{
    const struct poll poll = session_poll(session);
    int64_t last_hope = clock_monotonic();
    json_t *told = json_object();

    for (;;) {
        struct sight sight = {0};

        if (!look(session, found, &sight, err)) {
            if (err->kind != ERR_RETRY)
                return false;
            sight.diagnosis = scratch_strdup(err->text);
        }
        if (sight.done)
            return true;
        if (!sight.hopeless)
            last_hope = clock_monotonic();
        else if (clock_monotonic() - last_hope > HOPELESS_AFTER)
            return err_set(err, ERR_FAILED, "tenant %s cannot start: %s", found->name,
                           sight.diagnosis ? sight.diagnosis : "its pod ended");
        tell_once(told, sight.stage);
        tell_once(told, sight.diagnosis);
        if (!session_pause(&poll))
            return err_set(err, ERR_FAILED,
                           "tenant %s is not ready after --timeout: %s; see kubectl -n %s describe "
                           "pods",
                           found->name,
                           sight.diagnosis ? sight.diagnosis
                           : sight.stage   ? sight.stage
                                           : "the host is slow",
                           found->namespace);
    }
}

bool await_tenant(struct session *session, const struct tenant_lookup *found, struct err *err)
{
    return await(session, found, look_at_tenant, err);
}

bool await_holder(struct session *session, const struct tenant_lookup *found, struct err *err)
{
    return await(session, found, look_at_holder, err);
}
