/* Chooses the pods that a Job starts and stops. */
#include "controllers/workloads/job/pass.h"
#include "model/pod.h"

#include <inttypes.h>
#include <string.h>

#define INDEX_VARIABLE "JOB_COMPLETION_INDEX"

enum {
    MAX_NAME_PREFIX = 58
};

void job_failures_add(struct job_failures *failures, int64_t time)
{
    int64_t *oldest = failures->times;

    for (size_t i = 0; i < JOB_FAILURES_REMEMBERED; i++)
        if (failures->times[i] < *oldest)
            oldest = &failures->times[i];
    if (time > *oldest)
        *oldest = time;
}

static int64_t ended_at(const struct job_pod *pod)
{
    return job_pod_ended_at(pod->brief->metadata, pod->brief->status);
}

/* Whether the delay after `earlier` + 1 failures still runs. If so, plans again for its end. */
static bool is_delayed(const struct job_pass *pass, int64_t failed_at, int64_t earlier)
{
    return !plan_is_due(pass->plan,
                        failed_at + clock_backoff((unsigned)earlier, 10 * SECOND, 10 * MINUTE));
}

static bool is_backing_off(const struct job_pass *pass)
{
    struct job_failures failures = pass->departed;
    int64_t success = failures.last_success, latest = 0, streak = 0;

    JOB_EACH_POD (pod, pass)
        if (pod->failed && (pod->tracked || !pod->brief->deleting))
            job_failures_add(&failures, ended_at(pod));
    if (!failures.times[0])
        return false;
    JOB_EACH_POD (pod, pass)
        if (pod->brief->phase == POD_SUCCEEDED && ended_at(pod) > success)
            success = ended_at(pod);
    for (size_t i = 0; i < JOB_FAILURES_REMEMBERED; i++) {
        streak += failures.times[i] > success;
        latest = int_max(latest, failures.times[i]);
    }
    if (!streak || !is_delayed(pass, latest, streak - 1))
        return false;
    if (pass->departed.times[0])
        plan_stay_awake(pass->plan);
    return true;
}

static int64_t wanted_active(const struct job_pass *pass)
{
    int64_t wanted = js_int_or(pass->job, "spec.parallelism", 1);

    if (pass->verdict || pass->suspended)
        return 0;
    if (pass->completions < 0 && pass->succeeded)
        return pass->active;
    if (pass->completions >= 0 && pass->completions - pass->succeeded < wanted)
        wanted = int_max(pass->completions - pass->succeeded, 0);
    return pods_check_limit(pass->plan, pass->job, wanted) ? PODS_PER_OWNER : wanted;
}

/* The pod that has come furthest is first. */
static int by_progress(const void *first, const void *second)
{
    const struct pod_brief *a = (*(const struct job_pod *const *)first)->brief;
    const struct pod_brief *b = (*(const struct job_pod *const *)second)->brief;
    int64_t tests[] = {!*a->node - !*b->node, (int)b->phase - (int)a->phase, b->ready - a->ready,
                       a->ready_since - b->ready_since, a->created - b->created};

    for (size_t i = 0; i < COUNT(tests); i++)
        if (tests[i])
            return tests[i] < 0 ? -1 : 1;
    return strcmp(a->key, b->key);
}

static void choose_stops(const struct job_pass *pass, int64_t wanted, struct job_moves *moves)
{
    const struct job_pod **active = scratch_alloc(pass->active * sizeof *active);
    struct indexes taken = {0};
    size_t count = 0;

    JOB_EACH_POD (pod, pass)
        if (pod->active)
            active[count++] = pod;
    qsort(active, count, sizeof *active, by_progress);
    for (size_t i = 0; i < count && moves->stops < PODS_PER_PLAN; i++) {
        int64_t index = active[i]->index;

        if (!wanted || (pass->indexed && (index < 0 || indexes_has(&taken, index)))) {
            moves->stop[moves->stops++] = active[i];
        } else {
            indexes_add(&taken, index, index);
            wanted--;
        }
    }
}

static struct indexes busy_indexes(const struct job_pass *pass)
{
    struct indexes busy = indexes_parse(indexes_format(&pass->done), pass->completions);

    for (size_t i = 0; i < pass->lost.count; i++)
        indexes_add(&busy, pass->lost.ranges[i].first, pass->lost.ranges[i].last);
    JOB_EACH_POD (pod, pass)
        if (pod->index >= 0 &&
            (pod->active || (pass->awaits_termination && !pod_brief_finished(pod->brief))))
            indexes_add(&busy, pod->index, pod->index);
    return busy;
}

/* An index that waits out its delay keeps its place among the `room` lowest. */
static void choose_indexes(const struct job_pass *pass, int64_t room, struct job_moves *moves)
{
    struct indexes busy = busy_indexes(pass);

    for (int64_t index = indexes_next_free(&busy, 0);
         index < pass->completions && room-- > 0 && moves->starts < PODS_PER_PLAN;
         index = indexes_next_free(&busy, index + 1)) {
        const struct job_pod *last = job_held_pod(pass, index);

        if (!last || !is_delayed(pass, ended_at(last), job_pod_earlier_tries(last)))
            moves->start[moves->starts++] = index;
    }
}

void job_choose_moves(const struct job_pass *pass, struct job_moves *moves)
{
    if (obj_deleting(pass->job) && !pass->verdict)
        return;

    int64_t wanted = wanted_active(pass);
    int64_t room = wanted - pass->active - (pass->awaits_termination ? pass->terminating : 0);

    choose_stops(pass, wanted, moves);
    if (moves->stops || room <= 0 || (!pass->per_index && is_backing_off(pass)))
        return;
    if (pass->indexed)
        choose_indexes(pass, room, moves);
    else
        while (room-- > 0 && moves->starts < PODS_PER_PLAN)
            moves->start[moves->starts++] = -1;
}

static void give_index(json_t *pod, const char *job_name, int64_t index)
{
    const char *number = scratch_printf("%" PRId64, index);

    obj_set_annotation(pod, JOB_INDEX, number);
    obj_set_label(pod, JOB_INDEX, number);
    js_set_str(pod, "spec.hostname", scratch_printf("%s-%s", job_name, number));
    js_set_str(
        pod, "metadata.generateName",
        scratch_printf("%s-%s-", text_cut(job_name, MAX_NAME_PREFIX - strlen(number) - 2), number));
    JS_EACH (container, pod_sized_containers(pod))
        if (!js_find(js_get(container, "env"), "name", INDEX_VARIABLE))
            js_append(container, "env",
                      json_pack("{ss s{s{ss}}}", "name", INDEX_VARIABLE, "valueFrom", "fieldRef",
                                "fieldPath", "metadata.labels['" JOB_INDEX "']"));
}

static void inherit_failures(json_t *pod, const struct job_pod *last)
{
    int64_t counted = 0, ignored = 0;

    if (last) {
        counted = job_pod_number(last, JOB_INDEX_FAILURES) + (last->action != JOB_IGNORE);
        ignored = job_pod_number(last, JOB_INDEX_IGNORED) + (last->action == JOB_IGNORE);
    }
    obj_set_annotation(pod, JOB_INDEX_FAILURES, scratch_printf("%" PRId64, counted));
    if (ignored)
        obj_set_annotation(pod, JOB_INDEX_IGNORED, scratch_printf("%" PRId64, ignored));
}

static json_t *new_pod(const struct job_pass *pass, int64_t index)
{
    json_t *pod = pods_from_template(pass->job, js_get(pass->job, "spec.template"));

    obj_set_finalizer(pod, JOB_TRACKING, true);
    if (index >= 0)
        give_index(pod, obj_name(pass->job), index);
    if (pass->per_index)
        inherit_failures(pod, job_held_pod(pass, index));
    return pod;
}

void job_plan_moves(const struct job_pass *pass, const struct job_moves *moves)
{
    /* A pod that is merely not needed loses its finalizer first, so that it counts as no failure.
     */
    for (size_t i = 0, nth = 0; i < moves->stops && !job_is_failing(pass); i++)
        if (moves->stop[i]->tracked)
            job_untrack(pass->plan, pass->pod_cache, moves->stop[i]->brief->key, nth++, false);
    for (size_t i = 0; i < moves->stops; i++)
        pods_delete(pass->plan, pass->pod_cache, pass->job, moves->stop[i]->brief->key, i);
    for (size_t i = 0; i < moves->starts; i++)
        pods_create(pass->plan, pass->pod_cache, pass->job, new_pod(pass, moves->start[i]), i);
}
