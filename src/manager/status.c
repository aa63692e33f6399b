#include "manager/status.h"

#include "admin/pod_diagnosis.h"
#include "contract/pod_contract.h"
#include "model/condition.h"
#include "spec/objects.h"

enum {
    MAX_MESSAGE = 1024
};

static bool has_run(const struct order *order)
{
    return *js_str(order->cluster, "status.kubeVersion");
}

struct verdict verdict_progress(const struct order *order, const char *reason, const char *message)
{
    return (struct verdict){has_run(order) ? "Updating" : "Pending", reason, message};
}

static bool is_rolled_out(const json_t *set)
{
    return js_int_or(set, "status.observedGeneration", 1) >= js_int(set, "metadata.generation") &&
           (js_int(set, "status.updatedReplicas") >= js_int(set, "spec.replicas") ||
            js_is(set, "status.currentRevision", js_str(set, "status.updateRevision")) ||
            !js_get(set, "status.updateRevision"));
}

static bool is_available(const struct fleet *fleet, const struct order *order)
{
    const json_t *set = fleet_own(fleet, &RES_STATEFUL_SETS, order->namespace);

    return fleet_is_marked(set, order->key) && js_int(set, "status.readyReplicas");
}

/* The troubles of a pod that is being replaced are over. */
static bool is_current(const json_t *pod, const json_t *set)
{
    return pod && !obj_deleting(pod) &&
           js_int(set, "status.observedGeneration") >= js_int(set, "metadata.generation") &&
           text_eq(obj_label(pod, "controller-revision-hash"),
                   js_str(set, "status.updateRevision"));
}

struct verdict verdict_judge(const struct fleet *fleet, const struct order *order,
                             const char *obstacle)
{
    const json_t *set = fleet_own(fleet, &RES_STATEFUL_SETS, order->namespace);
    const json_t *pod = fleet_own_pod(fleet, order->namespace);
    const char *version = kube_version_text(settings_version(order->settings));

    if (js_bool(order->settings, "paused"))
        return pod ? verdict_progress(order, "Pausing", "its pod is stopping")
                   : (struct verdict){"Paused", "Paused", "unset spec.paused to resume it"};
    if (is_rolled_out(set) && js_int(set, "status.readyReplicas") >= js_int(set, "spec.replicas"))
        return (struct verdict){"Running", "Ready",
                                scratch_printf("its kubeconfig is in the Secret %s/%s",
                                               order->namespace, POD_ADMIN_SECRET)};
    if (obstacle)
        return (struct verdict){"Error", "PodRefused", obstacle};

    struct trouble trouble = trouble_of_pod(is_current(pod, set) ? pod : NULL);
    if (trouble.reason)
        return trouble.is_lasting ? (struct verdict){"Error", trouble.reason, trouble.message}
                                  : verdict_progress(order, trouble.reason, trouble.message);
    if (has_run(order) && !js_is(order->cluster, "status.kubeVersion", version))
        return verdict_progress(order, "Upgrading", scratch_printf("to Kubernetes %s", version));
    return verdict_progress(order, "Starting", "its pod is not ready yet");
}

static void set_condition(json_t *cluster, const char *type, bool holds, const char *reason,
                          const char *message)
{
    js_copy_fields(condition_set(cluster, type, holds ? "True" : "False", reason, message),
                   js_get(cluster, "status"), "observedGeneration");
}

/* What runs, as against what is asked for. */
static void record_running(json_t *status, const json_t *settings)
{
    js_set_str(status, "kubeVersion", kube_version_text(settings_version(settings)));
    js_set_str(status, "image", settings_image(settings));
    js_set_str(status, "url", settings_url(settings));
}

void verdict_plan(struct plan *plan, const struct fleet *fleet, const struct order *order,
                  struct verdict verdict)
{
    json_t *desired = js_copy(order->cluster), *status = js_ensure(desired, "status");
    const char *message = text_cut(verdict.message, MAX_MESSAGE);
    bool ready = text_eq(verdict.phase, "Running"), available = is_available(fleet, order);
    bool is_news =
        !js_is(status, "phase", verdict.phase) || !js_is(status, "reason", verdict.reason);

    js_set_str(status, "phase", verdict.phase);
    js_set_str(status, "reason", verdict.reason);
    js_set_str(status, "message", message);
    js_set_str(status, "clusterNamespace", order->namespace);
    js_set_int(status, "observedGeneration", js_int(desired, "metadata.generation"));
    if (ready)
        record_running(status, order->settings);
    set_condition(desired, "Ready", ready, verdict.reason, message);
    set_condition(desired, "Available", available, available ? "PodReady" : "PodNotReady", NULL);
    if (plan_status(plan, fleet->clusters, order->cluster, desired, .without_null = true) &&
        is_news)
        plan_event(plan, order->cluster, text_eq(verdict.phase, "Error") ? "Warning" : "Normal",
                   verdict.reason, "%s", message);
}
