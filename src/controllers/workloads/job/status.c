/* Writes a Job's status, and lets go of the pods that it records. */
#include "controllers/workloads/job/pass.h"
#include "model/condition.h"

#define UNCOUNTED "status.uncountedTerminatedPods"

enum {
    START_CLEARED_SINCE = 36
};

static bool may_untrack(const struct job_pass *pass, const struct job_pod *pod)
{
    if (!pod->tracked)
        return false;
    /* With a verdict, a running pod is stopped first. */
    return obj_deleting(pass->job) || (pass->verdict && !pod->active) ||
           pod->brief->phase == POD_SUCCEEDED || (pod->failed && !pod->held);
}

bool job_has_pods_to_count(const struct job_pass *pass)
{
    JOB_EACH_POD (pod, pass)
        if (may_untrack(pass, pod))
            return true;
    return js_len(pass->job, UNCOUNTED ".succeeded") || js_len(pass->job, UNCOUNTED ".failed");
}

/* Counts the listed pods whose finalizer is off. The others stay, and are added to `listed`. */
static void count_released(const struct job_pass *pass, json_t *desired, const char *outcome,
                           const json_t *tracked, json_t *listed)
{
    const char *list = scratch_printf(UNCOUNTED ".%s", outcome);
    const char *counter = scratch_printf("status.%s", outcome);

    JS_EACH (uid, js_get(pass->job, list)) {
        if (json_object_get(tracked, js_str(uid, ""))) {
            js_append(desired, list, uid);
            json_object_set(listed, js_str(uid, ""), json_true());
        } else {
            js_set_count(desired, counter, js_int(desired, counter) + 1);
        }
    }
}

/* The list in which a pod waits to be counted, or NULL if it is not counted that way. */
static const char *list_for(const struct job_pass *pass, const struct job_pod *pod)
{
    if (pod->brief->phase == POD_SUCCEEDED)
        return pass->indexed ? NULL : UNCOUNTED ".succeeded";
    if ((pass->indexed && pod->index < 0) || pod->action == JOB_IGNORE)
        return NULL;
    return pod->failed || job_is_failing(pass) ? UNCOUNTED ".failed" : NULL;
}

/* Returns the keys of the pods whose finalizer may come off once `desired` is stored. */
static json_t *set_counts(const struct job_pass *pass, json_t *desired)
{
    json_t *tracked = json_object(), *listed = json_object(), *released = json_array();

    JOB_EACH_POD (pod, pass)
        if (pod->tracked)
            json_object_set(tracked, pod->uid, json_true());
    js_set(desired, UNCOUNTED, json_object());
    count_released(pass, desired, "succeeded", tracked, listed);
    count_released(pass, desired, "failed", tracked, listed);
    JOB_EACH_POD (pod, pass) {
        if (!may_untrack(pass, pod) || json_array_size(released) == PODS_PER_PLAN)
            continue;
        if (!json_object_get(listed, pod->uid) && list_for(pass, pod))
            js_append(desired, list_for(pass, pod), js_string(pod->uid));
        js_add_str(released, pod->brief->key);
    }
    if (pass->indexed) {
        js_set_count(desired, "status.succeeded", pass->succeeded);
        js_set_str(desired, "status.completedIndexes",
                   pass->done.count ? indexes_format(&pass->done) : NULL);
    }
    if (pass->per_index)
        js_set_str(desired, "status.failedIndexes", indexes_format(&pass->lost));
    js_set_count(desired, "status.active", pass->active);
    js_set_int(desired, "status.ready", pass->ready);
    js_set_int(desired, "status.terminating", pass->terminating);
    return released;
}

/* Both return the condition that they add, or NULL. */
static const json_t *set_suspension(const struct job_pass *pass, json_t *desired)
{
    json_t *change = NULL;

    if (obj_deleting(pass->job))
        return NULL;
    if (pass->suspended && !condition_is_true(pass->job, "Suspended")) {
        change = job_condition(pass, "Suspended", "True", "JobSuspended", "Job suspended");
        if (discovery_minor(cache_cluster(pass->jobs)->discovery) >= START_CLEARED_SINCE)
            js_del(desired, "status.startTime");
    } else if (job_is_resuming(pass)) {
        change = job_condition(pass, "Suspended", "False", "JobResumed", "Job resumed");
        if (!plan_refusal(pass->plan, pass->jobs, obj_key(pass->job), "status"))
            js_set_str(desired, "status.startTime", clock_format(pass->plan->now));
    }
    if (change)
        condition_put(desired, change);
    return change;
}

static const json_t *set_outcome(const struct job_pass *pass, json_t *desired, bool all_counted)
{
    /* In 1.30 only a policy announces the outcome, and the server refuses any other success that
     * does. A failure is still noted until the end, since its cause may go with the pods. */
    bool is_plain = discovery_minor(cache_cluster(pass->jobs)->discovery) == 30 &&
                    !text_ends(js_str(pass->verdict, "reason"), "Policy");

    if (!is_plain || job_is_failing(pass))
        condition_put(desired, pass->verdict);
    if (!all_counted || pass->active || pass->terminating)
        return NULL;

    json_t *end = job_condition(pass, job_is_failing(pass) ? "Failed" : "Complete", "True",
                                js_str(pass->verdict, "reason"), js_str(pass->verdict, "message"));
    int64_t start = js_time(desired, "status.startTime");

    if (is_plain && job_is_failing(pass))
        condition_remove(desired, "FailureTarget");
    else if (is_plain)
        js_del_fields(end, "reason message");
    condition_put(desired, end);
    if (!job_is_failing(pass))
        js_set_str(desired, "status.completionTime", clock_format(int_max(start, pass->plan->now)));
    return end;
}

static void report(const struct job_pass *pass, const json_t *condition)
{
    const char *message = js_str(condition, "message");

    if (js_is(condition, "type", "Failed"))
        plan_event(pass->plan, pass->job, "Warning", js_str(condition, "reason"), "%s", message);
    else if (js_is(condition, "type", "Complete"))
        plan_event(pass->plan, pass->job, "Normal", "Completed", "Job completed");
    else
        plan_event(pass->plan, pass->job, "Normal", pass->suspended ? "Suspended" : "Resumed", "%s",
                   message);
}

void job_plan_status(const struct job_pass *pass)
{
    json_t *desired = js_pick(pass->job, "status");
    const json_t *released = set_counts(pass, desired);

    if (!js_get(desired, "status.startTime") && (!pass->suspended || pass->verdict))
        js_set_str(desired, "status.startTime", clock_format(pass->plan->now));

    const json_t *news = pass->verdict ? set_outcome(pass, desired, !json_array_size(released))
                                       : set_suspension(pass, desired);
    /* No breaker: a count that is held back while finalizers come off would be lost. */
    if (plan_status(pass->plan, pass->jobs, pass->job, desired, .shared = true) && news)
        report(pass, news);
    JS_EACH (key, released)
        job_untrack(pass->plan, pass->pod_cache, js_str(key, ""), key_index, true);
}
