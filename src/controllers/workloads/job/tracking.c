#include "controllers/workloads/job/tracking.h"

#include "model/condition.h"

const char *job_outcome(const json_t *job)
{
    if (condition_is_true(job, "Complete"))
        return "Complete";
    return condition_is_true(job, "Failed") ? "Failed" : NULL;
}

bool job_is_foreign(const json_t *job)
{
    return js_get(job, "spec.managedBy") &&
           !js_is(job, "spec.managedBy", "kubernetes.io/job-controller");
}

bool job_tracks(struct span metadata)
{
    struct span finalizers = scan_get(metadata, "finalizers");

    for (struct span finalizer = {0}; scan_next_item(finalizers, &finalizer);)
        if (scan_is(finalizer, "", JOB_TRACKING))
            return true;
    return false;
}

void job_untrack(struct plan *plan, struct cache *pods, const char *key, size_t nth, bool optional)
{
    const json_t *pod = cache_get_fields(pods, key, "metadata");
    json_t *desired = js_copy(pod);

    obj_set_finalizer(desired, JOB_TRACKING, false);
    plan_update(plan, pods, pod, desired, .owned = "metadata.finalizers", .alongside = nth > 0,
                .optional = optional);
}
