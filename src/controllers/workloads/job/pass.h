/* One plan of one Job, shared by the files of this folder.
 *
 * A finished pod is counted exactly once, in three writes that may each be repeated: its UID (or
 * its index) goes into the status, its finalizer comes off, and then the UID becomes a count. */
#pragma once

#include "controllers/lib/pods.h"
#include "controllers/workloads/job/indexes.h"
#include "controllers/workloads/job/tracking.h"

#define JOB_INDEX "batch.kubernetes.io/job-completion-index"
#define JOB_INDEX_FAILURES "batch.kubernetes.io/job-index-failure-count"
#define JOB_INDEX_IGNORED "batch.kubernetes.io/job-index-ignored-failure-count"

enum {
    /* After this many failures in a row the delay grows no more. */
    JOB_FAILURES_REMEMBERED = 7
};

/* When pods failed that may be gone by now; unused places hold 0. */
struct job_failures {
    int64_t times[JOB_FAILURES_REMEMBERED];
    int64_t last_success; /* likewise; the failures before it no longer count */
};

enum job_action {
    JOB_COUNT,
    JOB_IGNORE,
    JOB_FAIL_INDEX,
    JOB_FAIL_JOB
};

struct job_pod {
    const struct pod_brief *brief;
    const char *uid;
    int64_t index; /* -1 if it has none that the Job needs */
    bool tracked;  /* it has the finalizer */
    bool active, failed;
    bool is_news; /* it has ended, and the status does not say so yet */
    bool held;    /* it carries its index's failure count until the replacement exists */
    enum job_action action;
    const char *fatal; /* with JOB_FAIL_JOB: why */
};

struct job_pass {
    struct plan *plan;
    struct cache *jobs, *pod_cache;
    const json_t *job;
    struct job_failures departed;
    bool indexed, per_index, suspended;
    bool awaits_termination; /* a pod is replaced, and counted, only once it has stopped */
    int64_t completions;     /* -1 if one success is enough */

    struct job_pod *pods;
    size_t pod_count;
    json_t *held;                                          /* index -> position in `pods` */
    int64_t active, ready, terminating, succeeded, failed; /* the last two include the news */
    struct indexes done, lost;

    /* FailureTarget or SuccessCriteriaMet, once the outcome is certain. */
    json_t *verdict;
};

#define JOB_EACH_POD(pod, pass)                                                                    \
    for (struct job_pod *pod = (pass)->pods; (pod) < (pass)->pods + (pass)->pod_count; (pod)++)

/* tally.c */
void job_tally(struct job_pass *pass, const json_t *pod_keys);
int64_t job_pod_number(const struct job_pod *pod, const char *annotation);
int64_t job_pod_earlier_tries(const struct job_pod *pod);
/* The pod whose failure the next one for `index` follows, or NULL. */
const struct job_pod *job_held_pod(const struct job_pass *pass, int64_t index);
int64_t job_pod_ended_at(struct span metadata, struct span status);

/* verdict.c */
void job_apply_failure_policy(const struct job_pass *pass, struct job_pod *pod);
void job_evaluate(struct job_pass *pass);
json_t *job_condition(const struct job_pass *pass, const char *type, const char *status,
                      const char *reason, const char *message);
bool job_is_failing(const struct job_pass *pass);
bool job_is_resuming(const struct job_pass *pass);

/* status.c. */
bool job_has_pods_to_count(const struct job_pass *pass);
void job_plan_status(const struct job_pass *pass);

/* manage.c */
struct job_moves {
    const struct job_pod *stop[PODS_PER_PLAN];
    int64_t start[PODS_PER_PLAN]; /* indexes, or -1 */
    size_t stops, starts;
};

void job_choose_moves(const struct job_pass *pass, struct job_moves *moves);
void job_plan_moves(const struct job_pass *pass, const struct job_moves *moves);
void job_failures_add(struct job_failures *failures, int64_t time);
