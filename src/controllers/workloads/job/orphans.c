/* Takes the tracking finalizer off pods that no Job will ever count. */
#include "controllers/lib/controller_ref.h"
#include "controllers/registry.h"
#include "controllers/workloads/job/tracking.h"

static bool is_tracked(struct span pod)
{
    return job_tracks(scan_get(pod, "metadata"));
}

static void plan_orphan(struct plan *plan, void *context, const char *key)
{
    const struct controller_ref_manager *refs = context;
    struct span pod = cache_peek(refs->children, key), owner = controller_ref_of(pod);
    const char *job_key = key_join(key_namespace(key), scan_str(owner, "name"));

    if (!is_tracked(pod))
        return;
    if (owner.len) {
        if (!scan_is(owner, "kind", RES_JOBS.kind) ||
            !scan_is(owner, "apiVersion", RES_JOBS.api_version))
            return;

        const json_t *job = cache_get_fields(refs->owners, job_key,
                                             "metadata.uid spec.managedBy status.conditions");
        if (!job || !text_eq(obj_uid(job), scan_str(owner, "uid")))
            plan_confirm_gone(plan, refs->owners, job_key, scan_str(owner, "uid"));
        else if (job_is_foreign(job) || !job_outcome(job))
            return;
    }
    job_untrack(plan, refs->children, key, 0, false);
}

static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    if (is_tracked(event->after) &&
        (!is_tracked(event->before) ||
         cache_event_changed_any(event, "metadata.uid metadata.ownerReferences")))
        reconciler_enqueue(reconciler, event->key);
}

static void on_job(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct controller_ref_manager *refs = context;

    if (!cache_event_changed(event, "metadata.uid") && !job_outcome(cache_event_after(event)))
        return;
    JS_EACH (key, controller_ref_keys(refs, key_namespace(event->key),
                                      scan_str(event->before, "metadata.uid")))
        if (is_tracked(cache_peek(refs->children, js_str(key, ""))))
            reconciler_enqueue(reconciler, js_str(key, ""));
}

void job_orphans_start(const struct controllers *controllers)
{
    struct controller_ref_manager *refs = executor_alloc(controllers->executor, sizeof *refs);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "job-controller", plan_orphan, refs);

    *refs = controller_ref_manager(cluster_cache(controllers->tenant, &RES_JOBS),
                                   cluster_cache(controllers->tenant, &RES_PODS));
    reconciler_watch(reconciler, refs->owners, on_job);
    reconciler_watch(reconciler, refs->children, on_pod);
}
