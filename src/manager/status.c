#include "manager/status.h"

#include "base/metrics.h"
#include "contract/pod_contract.h"
#include "manager/spare.h"
#include "model/condition.h"
#include "spec/objects.h"

#define PHASES "Pending Running Updating Paused Error Deleting"

static const struct metric virtual_clusters_metric = {
    "sublet_virtual_clusters", "VirtualClusters by phase; 0 on a manager that stands by."};

enum {
    MAX_MESSAGE = 1024
};

static bool has_run(const struct desired_state *state)
{
    return *js_str(state->cluster, "status.kubeVersion");
}

struct vc_status vc_status_progress(const struct desired_state *state, const char *reason,
                                    const char *message)
{
    return (struct vc_status){has_run(state) ? "Updating" : "Pending", reason, message};
}

static bool is_rolled_out(const json_t *set)
{
    return js_int_or(set, "status.observedGeneration", 1) >= js_int(set, "metadata.generation") &&
           (js_int(set, "status.updatedReplicas") >= js_int(set, "spec.replicas") ||
            js_is(set, "status.currentRevision", js_str(set, "status.updateRevision")) ||
            !js_get(set, "status.updateRevision"));
}

static bool is_available(const struct caches *caches, const struct desired_state *state)
{
    const json_t *set = caches_own(caches, &RES_STATEFUL_SETS, state->namespace);

    return caches_is_marked(set, state->key) && js_int(set, "status.readyReplicas");
}

/* A pod from a pool is ready before it has its taker's settings. */
static bool awaits_settings(const struct desired_state *state, const json_t *published)
{
    return !has_run(state) && !text_eq(state->name, obj_name(state->cluster)) &&
           !js_is(published, "data." POD_STATUS_SETTINGS, objects_settings_digest(state->stored));
}

struct vc_status vc_status_judge(const struct caches *caches, const struct desired_state *state,
                                 const struct lifecycle_plan *plan)
{
    const json_t *set = caches_own(caches, &RES_STATEFUL_SETS, state->namespace);
    const struct diagnosis *diagnosis = &plan->diagnosis;
    const char *version = kube_version_text(settings_version(state->settings));

    if (js_bool(state->settings, "paused") && !plan->stage)
        return (struct vc_status){"Paused", "Paused", "unset spec.paused to resume it"};
    if (js_bool(state->settings, "paused"))
        return diagnosis->reason
                   ? (struct vc_status){"Error", diagnosis->reason, diagnosis->message}
                   : vc_status_progress(state, "Pausing", plan->stage);

    const json_t *published = cache_get(caches->statuses, key_join(state->namespace, POD_STATUS));
    const struct lifecycle_plan manifests = progress_of_manifests(published, state->settings);
    bool is_ready =
        is_rolled_out(set) && js_int(set, "status.readyReplicas") >= js_int(set, "spec.replicas");
    if (manifests.diagnosis.reason && (is_ready || !diagnosis->reason))
        return (struct vc_status){"Error", manifests.diagnosis.reason, manifests.diagnosis.message};
    if (is_ready && awaits_settings(state, published))
        return vc_status_progress(state, "Starting", "a tenant from the pool takes its settings");
    if (is_ready && manifests.stage)
        return vc_status_progress(state, "ApplyingManifests", "its manifests are being applied");
    if (is_ready)
        return (struct vc_status){"Running", "Ready",
                                  scratch_printf("its kubeconfig is in the Secret %s/%s",
                                                 state->namespace, POD_ADMIN_SECRET)};
    if (diagnosis->reason)
        return diagnosis->is_lasting
                   ? (struct vc_status){"Error", diagnosis->reason, diagnosis->message}
                   : vc_status_progress(state, diagnosis->reason, diagnosis->message);
    if (has_run(state) && !js_is(state->cluster, "status.kubeVersion", version))
        return vc_status_progress(state, "Upgrading", scratch_printf("to Kubernetes %s", version));
    return vc_status_progress(state, "Starting", "its pod is not ready yet");
}

static void set_condition(json_t *cluster, const char *type, bool holds, const char *reason,
                          const char *message)
{
    js_copy_fields(condition_set(cluster, type, holds ? "True" : "False", reason, message),
                   js_get(cluster, "status"), "observedGeneration");
}

/* What runs, as against what is asked for. */
static void record_running(json_t *status, const json_t *settings, const char *namespace)
{
    js_set_str(status, "kubeVersion", kube_version_text(settings_version(settings)));
    js_set_str(status, "image", settings_image(settings));
    js_set_str(status, "url", settings_url(settings, namespace));
}

void vc_status_plan(struct plan *plan, const struct caches *caches,
                    const struct desired_state *state, struct vc_status vc_status)
{
    json_t *desired = js_copy(state->cluster), *status = js_ensure(desired, "status");
    const char *message = text_cut(vc_status.message, MAX_MESSAGE);
    bool ready = text_eq(vc_status.phase, "Running"), available = is_available(caches, state);
    const char *tenant = spare_tenant_name(caches, state->cluster, state->namespace);
    bool is_news =
        !js_is(status, "phase", vc_status.phase) || !js_is(status, "reason", vc_status.reason);

    js_set_str(status, "phase", vc_status.phase);
    js_set_str(status, "reason", vc_status.reason);
    js_set_str(status, "message", message);
    js_set_str(status, "clusterNamespace", state->namespace);
    js_set_str(status, "tenantName", text_eq(tenant, obj_name(desired)) ? NULL : tenant);
    js_set_int(status, "observedGeneration", js_int(desired, "metadata.generation"));
    if (ready)
        record_running(status, state->settings, state->namespace);
    set_condition(desired, "Ready", ready, vc_status.reason, message);
    set_condition(desired, "Available", available, available ? "PodReady" : "PodNotReady", NULL);
    if (plan_status(plan, caches->clusters, state->cluster, desired, .without_null = true) &&
        is_news)
        plan_event(plan, state->cluster, text_eq(vc_status.phase, "Error") ? "Warning" : "Normal",
                   vc_status.reason, "%s", message);
}

void vc_status_measure(const struct caches *caches)
{
    const char *phases = PHASES;
    json_t *counts = json_object();

    JS_EACH (key, caches ? cache_keys(caches->clusters, NULL) : NULL) {
        const char *phase = scan_str(cache_peek(caches->clusters, js_str(key, "")), "status.phase");

        phase = text_among(phase, PHASES) ? phase : "Pending";
        js_set_int(counts, phase, js_int(counts, phase) + 1);
    }
    for (const char *phase; (phase = text_next(&phases, ' '));)
        metrics_set(&virtual_clusters_metric, js_int(counts, phase), "phase", phase, NULL);
}
