/* Decides whether a Job has failed or succeeded. */
#include "controllers/workloads/job/pass.h"
#include "model/condition.h"
#include "model/pod.h"

#include <inttypes.h>

json_t *job_condition(const struct job_pass *pass, const char *type, const char *status,
                      const char *reason, const char *message)
{
    json_t *condition = condition_set(json_object(), type, status, reason, message);

    js_set_str(condition, "lastProbeTime", clock_format(pass->plan->now));
    return condition;
}

/* These two say what in the pod meets a rule, or return NULL. */
static const char *match_exit_codes(const json_t *test, const char *key, const json_t *status)
{
    JS_EACH (container, js_select_all(status, "containerStatuses[] initContainerStatuses[]")) {
        int64_t code = js_int(container, "state.terminated.exitCode");
        const char *name = js_str(container, "name");

        if (code && (!js_get(test, "containerName") || js_is(test, "containerName", name)) &&
            pod_exit_code_matches(test, code))
            return scratch_printf("Container %s for pod %s failed with exit code %" PRId64, name,
                                  key, code);
    }
    return NULL;
}

static const char *match_conditions(const json_t *patterns, const char *key, const json_t *status)
{
    JS_EACH (condition, js_get(status, "conditions"))
        JS_EACH (pattern, patterns)
            if (js_is(pattern, "type", js_str(condition, "type")) &&
                js_is(pattern, "status", js_str(condition, "status")))
                return scratch_printf("Pod %s has condition %s", key, js_str(condition, "type"));
    return NULL;
}

void job_apply_failure_policy(const struct job_pass *pass, struct job_pod *pod)
{
    static const char *const actions[] = {"Count", "Ignore", "FailIndex", "FailJob"};
    const json_t *rules = js_get(pass->job, "spec.podFailurePolicy.rules");
    const struct pod_brief *brief = pod->brief;
    const json_t *status = rules ? scan_tree(brief->status, "") : NULL;

    JS_EACH (rule, rules) {
        const json_t *codes = js_get(rule, "onExitCodes");
        const char *cause =
            codes ? match_exit_codes(codes, brief->key, status)
                  : match_conditions(js_get(rule, "onPodConditions"), brief->key, status);

        for (size_t i = 0; cause && i < COUNT(actions); i++) {
            if (!js_is(rule, "action", actions[i]))
                continue;
            pod->action = (enum job_action)i;
            if (pod->action == JOB_FAIL_JOB)
                pod->fatal =
                    scratch_printf("%s matching FailJob rule at index %zu", cause, rule_index);
            return;
        }
    }
}

static int64_t restarts_in(struct span statuses)
{
    SCRATCH;
    int64_t restarts = 0;

    for (struct span status = {0}; scan_next_item(statuses, &status);)
        restarts += js_int(scan_tree(status, "restartCount"), "");
    return restarts;
}

static bool is_past_backoff_limit(const struct job_pass *pass)
{
    int64_t limit = js_int_or(pass->job, "spec.backoffLimit", pass->per_index ? INT32_MAX : 6);
    int64_t restarts = 0;

    if (js_is(pass->job, "spec.template.spec.restartPolicy", "OnFailure"))
        JOB_EACH_POD (pod, pass)
            if (pod->brief->phase == POD_RUNNING || pod->brief->phase == POD_PENDING)
                restarts += restarts_in(scan_get(pod->brief->status, "containerStatuses")) +
                            restarts_in(scan_get(pod->brief->status, "initContainerStatuses"));
    return pass->failed > limit || (restarts && restarts >= limit);
}

bool job_is_resuming(const struct job_pass *pass)
{
    return !pass->suspended && condition_is_true(pass->job, "Suspended");
}

static bool is_past_deadline(const struct job_pass *pass)
{
    int64_t seconds = js_int_or(pass->job, "spec.activeDeadlineSeconds", INT64_MAX);
    int64_t start = js_time(pass->job, "status.startTime");
    /* Some servers refuse the new startTime of a resumed Job. */
    int64_t resumed = js_time(condition_find(pass->job, "Suspended"), "lastTransitionTime");

    if (seconds > INT32_MAX || pass->suspended || job_is_resuming(pass))
        return false;
    start = start ? int_max(start, resumed) : pass->plan->now;
    return plan_is_due(pass->plan, start + seconds * SECOND);
}

static json_t *failure(const struct job_pass *pass, const char *reason, const char *message)
{
    return job_condition(pass, "FailureTarget", "True", reason, message);
}

static json_t *find_failure(const struct job_pass *pass)
{
    int64_t lost = indexes_count(&pass->lost);

    JOB_EACH_POD (pod, pass)
        if (pod->fatal)
            return failure(pass, "PodFailurePolicy", pod->fatal);
    if (is_past_backoff_limit(pass))
        return failure(pass, "BackoffLimitExceeded", "Job has reached the specified backoff limit");
    if (is_past_deadline(pass))
        return failure(pass, "DeadlineExceeded", "Job was active longer than specified deadline");
    if (lost > js_int_or(pass->job, "spec.maxFailedIndexes", INT64_MAX))
        return failure(pass, "MaxFailedIndexesExceeded",
                       "Job has exceeded the specified maximal number of failed indexes");
    if (lost && lost + pass->succeeded >= pass->completions)
        return failure(pass, "FailedIndexes", "Job has failed indexes");
    return NULL;
}

static bool meets_success_rule(const struct job_pass *pass, const json_t *rule)
{
    struct indexes named = indexes_parse(js_str(rule, "succeededIndexes"), pass->completions);
    int64_t have = js_get(rule, "succeededIndexes") ? 0 : pass->succeeded;

    for (size_t i = 0; i < named.count; i++)
        have += indexes_count_in(&pass->done, named.ranges[i].first, named.ranges[i].last);
    return have && have >= js_int_or(rule, "succeededCount", indexes_count(&named));
}

static json_t *find_success(const struct job_pass *pass)
{
    JS_EACH (rule, js_get(pass->job, "spec.successPolicy.rules"))
        if (meets_success_rule(pass, rule))
            return job_condition(pass, "SuccessCriteriaMet", "True", "SuccessPolicy",
                                 scratch_printf("Matched rules at index %zu", rule_index));
    if (pass->active || pass->succeeded < (pass->completions < 0 ? 1 : pass->completions))
        return NULL;
    return job_condition(pass, "SuccessCriteriaMet", "True", "CompletionsReached",
                         "Reached expected number of succeeded pods");
}

bool job_is_failing(const struct job_pass *pass)
{
    return js_is(pass->verdict, "type", "FailureTarget");
}

void job_evaluate(struct job_pass *pass)
{
    if (condition_is_true(pass->job, "SuccessCriteriaMet"))
        pass->verdict = condition_find(pass->job, "SuccessCriteriaMet");
    else if (condition_is_true(pass->job, "FailureTarget"))
        pass->verdict = condition_find(pass->job, "FailureTarget");
    else
        pass->verdict = find_failure(pass);
    if (!pass->verdict)
        pass->verdict = find_success(pass);
}
