/* The Job controller. pass.h tells how its files fit together. */
#include "base/int.h"
#include "controllers/lib/controller_ref.h"
#include "controllers/registry.h"
#include "controllers/workloads/job/pass.h"

struct jobs {
    struct controller_ref_manager refs;
    /* Job UID -> struct job_failures, for pods that were deleted. Back-off would forget them
     * otherwise. */
    struct map departed;
};

static struct job_pass pass_new(struct plan *plan, const struct jobs *self, const json_t *job)
{
    const struct job_failures *departed = map_get(&self->departed, obj_uid(job));
    bool indexed = js_is(job, "spec.completionMode", "Indexed");

    return (struct job_pass){
        .plan = plan,
        .jobs = self->refs.owners,
        .pod_cache = self->refs.children,
        .job = job,
        .departed = departed ? *departed : (struct job_failures){{0}},
        .indexed = indexed,
        .per_index = indexed && js_get(job, "spec.backoffLimitPerIndex"),
        .suspended = js_bool(job, "spec.suspend"),
        .awaits_termination = js_is(job, "spec.podReplacementPolicy", "Failed") ||
                              js_get(job, "spec.podFailurePolicy"),
        .completions = js_int_or(job, "spec.completions", -1),
    };
}

static void plan_job(struct plan *plan, void *context, const char *key)
{
    const struct jobs *self = context;
    const json_t *job = cache_get(self->refs.owners, key);
    const json_t *pod_keys = job && !job_outcome(job) && !job_is_foreign(job)
                                 ? controller_ref_claim(plan, &self->refs, job)
                                 : NULL;
    struct job_moves moves = {0};

    if (!pod_keys)
        return;

    struct job_pass pass = pass_new(plan, self, job);
    job_tally(&pass, pod_keys);
    job_evaluate(&pass);
    job_choose_moves(&pass, &moves);
    if (pods_status_is_due(plan, moves.starts + moves.stops) || pass.verdict ||
        job_has_pods_to_count(&pass))
        job_plan_status(&pass);
    job_plan_moves(&pass, &moves);
}

static void on_job(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct jobs *self = context;

    if (cache_event_changed(event, "metadata.uid") || job_outcome(cache_event_after(event)))
        free(map_remove(&self->departed, scan_str(event->before, "metadata.uid")));
    reconciler_enqueue(reconciler, event->key);
}

static void note_departure(struct jobs *self, const struct cache_event *event)
{
    struct span metadata = scan_get(event->before, "metadata");
    bool succeeded = scan_is(event->before, "status.phase", "Succeeded");

    if (succeeded ? event->after.len > 0
                  : !scan_get(metadata, "deletionTimestamp").len || !job_tracks(metadata) ||
                        job_tracks(scan_get(event->after, "metadata")))
        return;

    struct span owner = controller_ref_of(event->before);
    const json_t *job = cache_get_fields(
        self->refs.owners, key_join(key_namespace(event->key), scan_str(owner, "name")),
        "metadata status");
    if (!job || job_outcome(job) || !text_eq(obj_uid(job), scan_str(owner, "uid")))
        return;

    struct job_failures *departed = map_ensure(&self->departed, obj_uid(job), sizeof *departed);
    int64_t ended_at = job_pod_ended_at(metadata, scan_get(event->before, "status"));
    if (succeeded)
        departed->last_success = int_max(departed->last_success, ended_at);
    else
        job_failures_add(departed, ended_at);
}

static void on_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct jobs *self = context;

    note_departure(self, event);
    controller_ref_enqueue(reconciler, &self->refs, event);
}

void job_start(const struct controllers *controllers)
{
    struct jobs *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "job-controller", plan_job, self);

    self->refs = controller_ref_manager(cluster_cache(controllers->tenant, &RES_JOBS),
                                        cluster_cache(controllers->tenant, &RES_PODS));
    self->refs.finalizer = JOB_TRACKING;
    executor_own_map(controllers->executor, &self->departed, free);
    reconciler_watch(reconciler, self->refs.owners, on_job);
    reconciler_watch(reconciler, self->refs.children, on_pod);
}
