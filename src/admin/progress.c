#include "admin/lifecycle.h"

#include "base/int.h"
#include "config/manifests.h"
#include "contract/pod_contract.h"
#include "model/pod.h"
#include "spec/objects.h"

#include <string.h>

#define STARTING_SERVER "starting the API server"

/* Events only explain, so a failure to read them is none. */
static const char *last_event(struct host_survey *survey, const json_t *object, const char *reasons)
{
    const char *fields = scratch_printf("involvedObject.uid=%s", obj_uid(object)), *message = NULL;
    json_t *events = host_survey_read(survey, &RES_EVENTS, obj_namespace(object),
                                      .list.fields = fields, .need = READ_IF_POSSIBLE);

    js_sort_by(events, "lastTimestamp");
    JS_EACH (event, events)
        if (text_among(js_str(event, "reason"), reasons))
            message = js_str(event, "message");
    return message;
}

static void look_at_placement(struct host_survey *survey, const json_t *pod,
                              struct lifecycle_plan *plan)
{
    const json_t *claim = host_survey_read(survey, &RES_CLAIMS, obj_namespace(pod), OWN_NAME,
                                           .need = READ_IF_POSSIBLE);
    bool is_pending = js_is(claim, "status.phase", "Pending");
    const char *message =
        is_pending ? last_event(survey, claim, "ProvisioningFailed FailedBinding") : NULL;

    plan->stage = is_pending ? "waiting for the volume" : "waiting for a node";
    if (message &&
        (strstr(message, "no storage class is set") || text_starts(message, "storageclass.")))
        plan->diagnosis = (struct diagnosis){
            "StorageClassNotFound",
            scratch_printf("%s; delete the tenant, and create it with another storage.className "
                           "(--storage-class)",
                           message),
            true};
    else if (message)
        plan->diagnosis = (struct diagnosis){"VolumeUnavailable", message};
    else if (plan->diagnosis.message && strstr(plan->diagnosis.message, "unbound immediate"))
        plan->diagnosis = (struct diagnosis){0};
}

static void look_at_pod(struct host_survey *survey, const json_t *pod, struct lifecycle_plan *plan)
{
    const char *message;

    if (pod_is_ready(pod))
        return;
    plan->diagnosis = diagnosis_of_pod(pod);
    plan->stage = js_is(pod, "status.phase", "Running") ? STARTING_SERVER : "starting the pod";
    if (!js_get(pod, "spec.nodeName"))
        look_at_placement(survey, pod, plan);
    else if (!plan->diagnosis.reason && js_is(pod, "status.phase", "Pending") &&
             (message =
                  last_event(survey, pod, "FailedAttachVolume FailedMount FailedCreatePodSandBox")))
        plan->diagnosis = (struct diagnosis){"Starting", message};
}

static bool is_outdated(const json_t *pod, const json_t *set)
{
    return !js_is(set, "status.updateRevision", obj_label(pod, "controller-revision-hash"));
}

static void look_at_replica(struct host_survey *survey, const json_t *set, const json_t *pod,
                            struct lifecycle_plan *plan)
{
    /* Only an Event tells why a StatefulSet has no pod. */
    const char *obstacle = pod ? NULL : last_event(survey, set, "FailedCreate");

    if (obstacle)
        plan->diagnosis = (struct diagnosis){"PodRefused", obstacle, true};
    if (!pod || js_int(set, "status.observedGeneration") < js_int(set, "metadata.generation"))
        plan->stage = "waiting for the pod";
    else if (obj_deleting(pod) || is_outdated(pod, set))
        plan->stage = "stopping the old pod"; /* whose troubles are over */
    else
        look_at_pod(survey, pod, plan);
}

/* Hosts of 1.35.0 to 1.35.3 never replace a pod that is not ready. While a new pod is not ready
 * either, the template may be at fault, and no further pod is given up for it. */
static void replace_stuck_pods(const json_t *set, const json_t *pods, struct lifecycle_plan *plan)
{
    if (js_int(set, "status.observedGeneration") < js_int(set, "metadata.generation") ||
        !*js_str(set, "status.updateRevision"))
        return;
    JS_EACH (pod, pods)
        if (!pod_is_ready(pod) && !is_outdated(pod, set))
            return;
    JS_EACH (pod, pods)
        if (!pod_is_ready(pod) && !obj_deleting(pod) &&
            js_is(obj_controller(pod), "uid", obj_uid(set)))
            lifecycle_add(plan, (struct lifecycle_step){STEP_DELETE, &RES_PODS, pod});
}

static bool lags_behind_settings(struct host_survey *survey, const char *namespace)
{
    const json_t *status =
        host_survey_read(survey, &RES_CONFIG_MAPS, namespace, POD_STATUS, .need = READ_IF_ALLOWED);
    const json_t *seen = js_entry(status, "data", POD_STATUS_SETTINGS);

    return seen && !js_is(seen, "",
                          objects_settings_digest(
                              host_survey_read(survey, &RES_CONFIG_MAPS, namespace, OWN_NAME)));
}

struct lifecycle_plan progress_of_manifests(const json_t *status, const json_t *settings)
{
    const char *digest = manifests_digest(js_get(settings, MANIFESTS_KEY));
    const char *error = js_str(status, "data." POD_STATUS_MANIFESTS_ERROR);
    bool is_judged = digest && js_is(status, "data." POD_STATUS_MANIFESTS, digest);
    struct lifecycle_plan plan = {0};

    if (digest && (!is_judged || *error))
        plan.stage = "applying the manifests";
    if (is_judged && *error)
        plan.diagnosis = (struct diagnosis){"ManifestsFailed", error, true};
    return plan;
}

/* They also keep a new pod from being ready. */
static void look_at_manifests(struct host_survey *survey, const char *namespace,
                              struct lifecycle_plan *plan)
{
    const json_t *status =
        host_survey_read(survey, &RES_CONFIG_MAPS, namespace, POD_STATUS, .need = READ_IF_ALLOWED);
    const struct lifecycle_plan manifests = progress_of_manifests(
        status,
        objects_stored_settings(host_survey_read(survey, &RES_CONFIG_MAPS, namespace, OWN_NAME)));

    if (!json_is_null(status) && (manifests.diagnosis.reason || !plan->stage)) {
        plan->stage = manifests.stage;
        plan->diagnosis = manifests.diagnosis;
    }
}

void *progress_plan(struct host_survey *survey, const void *lifecycle)
{
    const char *namespace = ((const struct lifecycle *)lifecycle)->namespace;
    const json_t *set = host_survey_read(survey, &RES_STATEFUL_SETS, namespace, OWN_NAME);
    struct lifecycle_plan *plan = scratch_alloc(sizeof *plan);
    json_t *pods = json_array();

    if (!set)
        *plan = (struct lifecycle_plan){
            .stage = "waiting for the pod",
            .diagnosis = {"PodRefused", "its StatefulSet is gone; create the tenant again", true}};
    /* From the last, as the host replaces them. */
    for (int i = set ? (int)int_max(js_int(set, "spec.replicas"), 1) : 0; i-- > 0;) {
        json_t *pod =
            host_survey_read(survey, &RES_PODS, namespace, scratch_printf(OWN_NAME "-%d", i));

        json_array_append(pods, pod);
        if (!plan->stage && host_survey_is_complete(survey))
            look_at_replica(survey, set, pod, plan);
    }
    replace_stuck_pods(set, pods, plan);
    /* The manager judges the rest from a cache of its own. */
    if (((const struct lifecycle *)lifecycle)->owner)
        return plan;
    if (!plan->stage && lags_behind_settings(survey, namespace))
        plan->stage = "applying the settings";
    if (!plan->diagnosis.reason && (!plan->stage || text_eq(plan->stage, STARTING_SERVER)))
        look_at_manifests(survey, namespace, plan);
    return plan;
}

void *progress_plan_holder(struct host_survey *survey, const void *lifecycle)
{
    const char *namespace = ((const struct lifecycle *)lifecycle)->namespace;
    const json_t *pod = host_survey_read(survey, &RES_PODS, namespace, OWN_HOLDER);
    struct lifecycle_plan *plan = scratch_alloc(sizeof *plan);

    if (pod)
        look_at_pod(survey, pod, plan);
    if (!pod || js_is(pod, "status.phase", "Running"))
        plan->stage = pod_is_ready(pod) ? NULL : "starting the pod";
    if (!pod || pod_is_finished(pod))
        plan->diagnosis = (struct diagnosis){
            "ContainerFailed", plan->diagnosis.message ? plan->diagnosis.message : "its pod ended",
            true};
    return plan;
}
