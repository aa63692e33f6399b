/* Reads a Job's pods, without parsing them, and adds them up. */
#include "controllers/workloads/job/pass.h"

#include <inttypes.h>

static int64_t annotated_number(const struct job_pod *pod, const char *annotation, int64_t absent)
{
    const char *text = pod_brief_entry(pod->brief, "annotations", annotation);
    int64_t number;

    return text && text_to_int(text, &number) && number >= 0 && number <= INT32_MAX ? number
                                                                                    : absent;
}

int64_t job_pod_number(const struct job_pod *pod, const char *annotation)
{
    return annotated_number(pod, annotation, 0);
}

/* The latest end of a container, or 0 unless all have ended. */
static int64_t containers_ended_at(struct span statuses)
{
    int64_t latest = 0;

    for (struct span status = {0}; scan_next_item(statuses, &status);) {
        int64_t time = clock_parse(scan_str(status, "state.terminated.finishedAt"));

        if (time <= 0)
            return 0;
        latest = int_max(latest, time);
    }
    return latest;
}

int64_t job_pod_ended_at(struct span metadata, struct span status)
{
    SCRATCH;
    struct span conditions = scan_get(status, "conditions");
    int64_t time = containers_ended_at(scan_get(status, "containerStatuses"));
    int64_t sidecars = containers_ended_at(scan_get(status, "initContainerStatuses"));
    int64_t deadline = clock_parse(scan_str(metadata, "deletionTimestamp"));

    if (time)
        return int_max(sidecars, time);
    for (struct span condition = {0}; scan_next_item(conditions, &condition);)
        if (scan_is(condition, "type", "Ready") && scan_is(condition, "status", "False"))
            time = clock_parse(scan_str(condition, "lastTransitionTime"));
    if (!time && deadline)
        time = deadline - int_min(js_int(scan_tree(metadata, "deletionGracePeriodSeconds"), ""),
                                  INT64_MAX / 2 / SECOND) *
                              SECOND;
    return time ? time : clock_parse(scan_str(metadata, "creationTimestamp"));
}

static json_t *uncounted_set(const json_t *job)
{
    json_t *set = json_object();

    JS_EACH_KEY (outcome, uids, js_get(job, "status.uncountedTerminatedPods"))
        JS_EACH (uid, uids)
            json_object_set(set, js_str(uid, ""), json_true());
    return set;
}

static struct job_pod read_pod(const struct job_pass *pass, const struct pod_brief *brief,
                               const json_t *uncounted)
{
    struct job_pod pod = {
        .brief = brief,
        .uid = scan_str(brief->metadata, "uid"),
        .index = -1,
        .tracked = job_tracks(brief->metadata),
        .active = !pod_brief_finished(brief) && !brief->deleting,
        .failed = brief->phase == POD_FAILED ||
                  (brief->deleting && brief->phase != POD_SUCCEEDED && !pass->awaits_termination),
    };

    if (pass->indexed && (pod.tracked || !pod_brief_finished(brief)))
        pod.index = annotated_number(&pod, JOB_INDEX, -1);
    if (pod.index >= pass->completions)
        pod.index = -1;
    pod.is_news = pod.tracked && (pod.failed || brief->phase == POD_SUCCEEDED) &&
                  !json_object_get(uncounted, pod.uid) && (!pass->indexed || pod.index >= 0);
    if (pod.tracked && pod.failed)
        job_apply_failure_policy(pass, &pod);
    return pod;
}

static void count_pod(struct job_pass *pass, const struct job_pod *pod)
{
    pass->active += pod->active;
    pass->ready += pod->active && pod->brief->ready;
    pass->terminating += pod->brief->deleting && !pod_brief_finished(pod->brief);
    if (!pod->is_news)
        return;
    if (pod->failed)
        pass->failed += pod->action != JOB_IGNORE;
    else if (!pass->indexed)
        pass->succeeded++;
    else if (!indexes_has(&pass->lost, pod->index))
        indexes_add(&pass->done, pod->index, pod->index);
}

static const char *index_key(int64_t index)
{
    return scratch_printf("%" PRId64, index);
}

const struct job_pod *job_held_pod(const struct job_pass *pass, int64_t index)
{
    const json_t *position = json_object_get(pass->held, index_key(index));

    return position ? &pass->pods[json_integer_value(position)] : NULL;
}

int64_t job_pod_earlier_tries(const struct job_pod *pod)
{
    return job_pod_number(pod, JOB_INDEX_FAILURES) + job_pod_number(pod, JOB_INDEX_IGNORED);
}

static bool is_last_try(const struct job_pass *pass, const struct job_pod *pod)
{
    return pod->action == JOB_FAIL_INDEX ||
           (pod->action != JOB_IGNORE && job_pod_number(pod, JOB_INDEX_FAILURES) >=
                                             js_int(pass->job, "spec.backoffLimitPerIndex"));
}

static void tally_per_index(struct job_pass *pass)
{
    struct indexes running = {0};

    JOB_EACH_POD (pod, pass) {
        if (pod->active && pod->index >= 0)
            indexes_add(&running, pod->index, pod->index);
        if (pod->is_news && pod->failed && !indexes_has(&pass->done, pod->index) &&
            is_last_try(pass, pod))
            indexes_add(&pass->lost, pod->index, pod->index);
    }
    JOB_EACH_POD (pod, pass) {
        if (!pod->is_news || !pod->failed || indexes_has(&pass->done, pod->index) ||
            indexes_has(&pass->lost, pod->index) || indexes_has(&running, pod->index))
            continue;

        const struct job_pod *rival = job_held_pod(pass, pod->index);
        if (!rival || job_pod_earlier_tries(pod) >= job_pod_earlier_tries(rival))
            json_object_set(pass->held, index_key(pod->index), json_integer(pod - pass->pods));
    }
    JS_EACH_KEY (index, position, pass->held)
        pass->pods[json_integer_value(position)].held = true;
}

void job_tally(struct job_pass *pass, const json_t *pod_keys)
{
    const json_t *status = js_get(pass->job, "status"), *uncounted = uncounted_set(pass->job);
    const struct pod_brief *briefs = pods_brief(pass->pod_cache, pod_keys);

    pass->pod_count = json_array_size(pod_keys);
    pass->pods = scratch_alloc(pass->pod_count * sizeof *pass->pods);
    pass->held = json_object();
    pass->done = indexes_parse(js_str(status, "completedIndexes"), pass->completions);
    pass->lost = indexes_parse(js_str(status, "failedIndexes"), pass->completions);
    pass->succeeded =
        js_int(status, "succeeded") + (int64_t)js_len(status, "uncountedTerminatedPods.succeeded");
    pass->failed =
        js_int(status, "failed") + (int64_t)js_len(status, "uncountedTerminatedPods.failed");
    JOB_EACH_POD (pod, pass) {
        *pod = read_pod(pass, &briefs[pod - pass->pods], uncounted);
        count_pod(pass, pod);
    }
    if (pass->indexed)
        pass->succeeded = indexes_count(&pass->done);
    if (pass->per_index)
        tally_per_index(pass);
}
