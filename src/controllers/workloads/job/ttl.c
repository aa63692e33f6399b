/* Deletes a finished Job after its ttlSecondsAfterFinished. */
#include "controllers/registry.h"
#include "controllers/workloads/job/tracking.h"
#include "model/condition.h"

#define TTL "spec.ttlSecondsAfterFinished"

static void plan_expiry(struct plan *plan, void *jobs, const char *key)
{
    const json_t *job = cache_get_fields(jobs, key, "metadata status.conditions " TTL);
    const char *outcome = job_outcome(job);
    int64_t finished = outcome ? js_time(condition_find(job, outcome), "lastTransitionTime") : 0;
    int64_t expiry = finished + js_int(job, TTL) * SECOND;

    /* Only as it was read, since the time to live can be raised until the last moment. */
    if (finished && js_get(job, TTL) && !obj_deleting(job) && plan_is_due(plan, expiry))
        plan_delete(plan, jobs, job, .if_unchanged = true,
                    .delete_options = json_pack("{ss}", "propagationPolicy", "Foreground"));
}

static void on_job(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    if (scan_get(event->before, TTL).len || scan_get(event->after, TTL).len)
        reconciler_enqueue(reconciler, event->key);
}

void job_ttl_start(const struct controllers *controllers)
{
    struct cache *jobs = cluster_cache(controllers->tenant, &RES_JOBS);

    reconciler_watch(
        reconciler_new(controllers->executor, "ttl-after-finished-controller", plan_expiry, jobs),
        jobs, on_job);
}
