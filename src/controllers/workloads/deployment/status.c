/* A Deployment's status and conditions. */
#include "controllers/workloads/deployment/rollout.h"
#include "model/condition.h"

enum {
    TERMINATING_SINCE = 35
};

static bool has_deadline(const struct rollout *rollout)
{
    return js_int_or(rollout->deployment, "spec.progressDeadlineSeconds", INT32_MAX) != INT32_MAX;
}

static const json_t *progress(const struct rollout *rollout)
{
    return condition_find(rollout->desired, "Progressing");
}

/* The one that changed last stands last, as upstream has it. */
static void renew(struct rollout *rollout, const char *type, const char *status, const char *reason,
                  const char *message)
{
    condition_remove(rollout->desired, type);
    js_set_str(condition_set(rollout->desired, type, status, reason, message), "lastUpdateTime",
               clock_format(rollout->plan->now));
}

static void set_condition(struct rollout *rollout, const char *type, const char *status,
                          const char *reason, const char *message)
{
    const json_t *old = condition_find(rollout->desired, type);

    if (!js_is(old, "status", status) || !js_is(old, "reason", reason))
        renew(rollout, type, status, reason, message);
}

void rollout_set_progress(struct rollout *rollout, const char *status, const char *reason,
                          const char *message)
{
    if (has_deadline(rollout))
        set_condition(rollout, "Progressing", status, reason, message);
}

void rollout_note_pause(struct rollout *rollout)
{
    if (js_is(progress(rollout), "reason", "ProgressDeadlineExceeded"))
        return;
    if (js_bool(rollout->deployment, "spec.paused"))
        rollout_set_progress(rollout, "Unknown", "DeploymentPaused", "Deployment is paused");
    else if (js_is(progress(rollout), "reason", "DeploymentPaused"))
        rollout_set_progress(rollout, "Unknown", "DeploymentResumed", "Deployment is resumed");
}

static int64_t sum(const struct rollout *rollout, const char *path)
{
    int64_t total = 0;

    ROLLOUT_EACH (set, rollout)
        total += js_int(set->stored, path);
    return total;
}

void rollout_count(struct rollout *rollout)
{
    json_t *status = js_ensure(rollout->desired, "status");
    int64_t available = sum(rollout, "status.availableReplicas");

    js_set_count(status, "observedGeneration", js_int(rollout->deployment, "metadata.generation"));
    js_set_count(status, "replicas", sum(rollout, "status.replicas"));
    js_set_count(status, "updatedReplicas",
                 rollout->current ? js_int(rollout->current->stored, "status.replicas") : 0);
    js_set_count(status, "readyReplicas", sum(rollout, "status.readyReplicas"));
    js_set_count(status, "availableReplicas", available);
    if (discovery_minor(cache_cluster(rollout->refs->owners)->discovery) >= TERMINATING_SINCE)
        js_set_int(status, "terminatingReplicas", sum(rollout, "status.terminatingReplicas"));
    js_set_count(status, "unavailableReplicas",
                 int_min(int_max(rollout_total_size(rollout) - available, 0), INT32_MAX));
    if (available >= rollout->replicas - rollout->unavailable)
        set_condition(rollout, "Available", "True", "MinimumReplicasAvailable",
                      "Deployment has minimum availability.");
    else
        set_condition(rollout, "Available", "False", "MinimumReplicasUnavailable",
                      "Deployment does not have minimum availability.");
}

bool rollout_is_complete(const struct rollout *rollout, const json_t *object)
{
    return js_int(object, "status.replicas") == rollout->replicas &&
           js_int(object, "status.updatedReplicas") == rollout->replicas &&
           js_int(object, "status.availableReplicas") == rollout->replicas &&
           js_int(object, "status.observedGeneration") >=
               js_int(rollout->deployment, "metadata.generation");
}

static int64_t growth(const struct rollout *rollout, const char *path)
{
    return js_int(rollout->desired, path) - js_int(rollout->deployment, path);
}

static bool has_progressed(const struct rollout *rollout)
{
    int64_t updated = growth(rollout, "status.updatedReplicas");

    return updated > 0 || growth(rollout, "status.replicas") < updated ||
           growth(rollout, "status.readyReplicas") > 0 ||
           growth(rollout, "status.availableReplicas") > 0;
}

static const char *about(const struct rollout *rollout, const char *news)
{
    return scratch_printf(
        "%s \"%s\" %s.", rollout->current ? "ReplicaSet" : "Deployment",
        obj_name(rollout->current ? rollout->current->desired : rollout->deployment), news);
}

static void watch_deadline(struct rollout *rollout)
{
    int64_t due = js_time(progress(rollout), "lastUpdateTime") +
                  (js_int(rollout->deployment, "spec.progressDeadlineSeconds") + 1) * SECOND;

    if (!progress(rollout) || text_among(js_str(progress(rollout), "reason"),
                                         "NewReplicaSetAvailable ProgressDeadlineExceeded"))
        return;
    if (due > rollout->plan->now)
        plan_again_at(rollout->plan, due);
    else
        rollout_set_progress(rollout, "False", "ProgressDeadlineExceeded",
                             about(rollout, "has timed out progressing"));
}

static void judge_progress(struct rollout *rollout)
{
    /* Once a rollout is over, pods that come and go do not start the clock again. */
    if (js_is(progress(rollout), "reason", "NewReplicaSetAvailable") &&
        js_int(rollout->desired, "status.replicas") ==
            js_int(rollout->desired, "status.updatedReplicas"))
        return;
    if (rollout_is_complete(rollout, rollout->desired))
        rollout_set_progress(rollout, "True", "NewReplicaSetAvailable",
                             about(rollout, "has successfully progressed"));
    else if (has_progressed(rollout))
        renew(rollout, "Progressing", "True", "ReplicaSetUpdated",
              about(rollout, "is progressing"));
    watch_deadline(rollout);
}

static void copy_failure(struct rollout *rollout)
{
    const json_t *failure = NULL;

    ROLLOUT_EACH (set, rollout) {
        const json_t *own = condition_find(set->stored, "ReplicaFailure");

        if (own && (!failure || set == rollout->current))
            failure = own;
    }
    if (failure)
        set_condition(rollout, "ReplicaFailure", js_str(failure, "status"),
                      js_str(failure, "reason"), js_str(failure, "message"));
    else
        condition_remove(rollout->desired, "ReplicaFailure");
}

void rollout_judge(struct rollout *rollout)
{
    if (has_deadline(rollout))
        judge_progress(rollout);
    else
        condition_remove(rollout->desired, "Progressing");
    copy_failure(rollout);
}

/* The revision goes the same way: anywhere else, a new annotation would raise the generation. */
void rollout_write_status(const struct rollout *rollout)
{
    plan_update(rollout->plan, rollout->refs->owners, rollout->deployment, rollout->desired,
                .subresource = "status", .owned = "status metadata.annotations");
}
