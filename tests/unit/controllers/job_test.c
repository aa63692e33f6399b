#include "controllers/registry.h"
#include "controllers/workloads/job/pass.h"
#include "model/pod.h"
#include "support/world.h"

#define INDEXED "'completionMode':'Indexed',"
#define ON_EXIT(action)                                                                            \
    "'podFailurePolicy':{'rules':[{'action':'" action "',"                                         \
    "'onExitCodes':{'operator':'In','values':[3]}}]}"

static void start(void)
{
    const struct controllers controllers = {world.executor, world.tenant};

    job_start(&controllers);
    job_orphans_start(&controllers);
    job_ttl_start(&controllers);
}

static void begin(uint64_t seed, const char *spec)
{
    world_begin(seed, start);
    world_put(TENANT, &RES_JOBS,
              js_merge_patch(J("{'metadata':{'namespace':'ns','name':'j'},'spec':{"
                               "'selector':{'matchLabels':{'a':'j'}},'template':{"
                               "'metadata':{'labels':{'a':'j'}},"
                               "'spec':{'nodeName':'n','containers':[{'name':'c'}]}}}}"),
                             J("{'spec':{%s}}", spec)));
    world_settle();
}

static json_t *job(void)
{
    return world_get(TENANT, &RES_JOBS, "ns/j");
}

static void change(const char *spec)
{
    world_patch(TENANT, &RES_JOBS, "ns/j", J("{'spec':{%s}}", spec));
    world_settle();
}

/* By index, then name. */
static json_t *running(void)
{
    json_t *pods = json_array();

    JS_EACH (pod, world_list(TENANT, &RES_PODS))
        if (!pod_is_finished(pod) && !obj_deleting(pod))
            json_array_append(pods, pod);
    return pods;
}

static void end_pod(const json_t *pod, int code)
{
    assert_non_null(pod);
    world_patch(TENANT, &RES_PODS, obj_key(pod),
                J("{'status':{'phase':'%s','containerStatuses':[{'name':'c','state':"
                  "{'terminated':{'exitCode':%d,'finishedAt':'%s'}}}]}}",
                  code ? "Failed" : "Succeeded", code, clock_format(clock_now())));
}

static void let_pods_terminate(void)
{
    JS_EACH (pod, world_list(TENANT, &RES_PODS)) {
        if (obj_deleting(pod) && !pod_is_finished(pod))
            end_pod(pod, 137);
        if (obj_deleting(pod))
            world_delete(TENANT, &RES_PODS, obj_key(pod), 0);
    }
}

static const char *summary(void)
{
    const json_t *status = js_get(job(), "status");
    const char *text =
        scratch_printf("%d/%d/%d", (int)js_int(status, "active"), (int)js_int(status, "succeeded"),
                       (int)js_int(status, "failed"));

    if (*js_str(status, "completedIndexes") || *js_str(status, "failedIndexes"))
        text = scratch_printf("%s +%s -%s", text, js_str(status, "completedIndexes"),
                              js_str(status, "failedIndexes"));
    JS_EACH (condition, js_get(status, "conditions"))
        if (!text_among(js_str(condition, "type"), "FailureTarget SuccessCriteriaMet"))
            text = scratch_printf("%s %s", text, js_str(condition, "reason"));
    return text;
}

static size_t tracked_pods(void)
{
    return json_array_size(js_select(world_list(TENANT, &RES_PODS), "[].metadata.finalizers[]"));
}

/* A script has a digit for the exit code of the first running pod, or d to delete it. */
static void outcomes(void **state UNUSED)
{
    static const struct {
        const char *name, *spec, *script, *want; /* active/succeeded/failed */
    } rows[] = {
        {"one success", "'completions':1", "0", "0/1/0 CompletionsReached"},
        {"no more pods than needed", "'completions':3,'parallelism':5", "0", "2/1/0"},
        {"nothing to do", "'completions':0", "", "0/0/0 CompletionsReached"},
        {"a work queue drains", "'parallelism':3", "01", "1/1/1"},
        {"a work queue ends", "'parallelism':2", "01", "0/1/1 CompletionsReached"},
        {"retry", "'completions':1,'backoffLimit':1", "10", "0/1/1 CompletionsReached"},
        {"the limit stops the rest", "'parallelism':2,'backoffLimit':0", "1",
         "0/0/2 BackoffLimitExceeded"},
        {"deletion is failure", "'completions':1", "d", "1/0/1"},
        {"deadline", "'activeDeadlineSeconds':30", "1", "0/0/2 DeadlineExceeded"},
        {"ignored", "'backoffLimit':0," ON_EXIT("Ignore"), "330", "0/1/0 CompletionsReached"},
        {"fatal", ON_EXIT("FailJob"), "13", "0/0/2 PodFailurePolicy"},
        {"indexes", INDEXED "'completions':5,'parallelism':2", "0100", "2/3/1 +0-2 -"},
        {"an index fails", INDEXED "'completions':2,'backoffLimitPerIndex':1", "110",
         "0/1/2 +1 -0 FailedIndexes"},
        {"an index fails at once",
         INDEXED "'completions':3,'backoffLimitPerIndex':5," ON_EXIT("FailIndex"), "03",
         "1/1/1 +0 -1"},
        {"too many failed indexes",
         INDEXED "'completions':4,'backoffLimitPerIndex':0,'maxFailedIndexes':1", "11",
         "0/0/2 + -0,1 MaxFailedIndexesExceeded"},
        {"the leader is enough",
         INDEXED
         "'completions':3,'parallelism':3,'successPolicy':{'rules':[{'succeededIndexes':'0'}]}",
         "0", "0/1/0 +0 - SuccessPolicy"},
        {"two of some",
         INDEXED "'completions':5,'successPolicy':{'rules':[{'succeededIndexes':'1-4','"
                 "succeededCount':2}]}",
         "000", "0/3/0 +0-2 - SuccessPolicy"},
        {"suspended", "'suspend':true", "", "0/0/0 JobSuspended"},
        {"someone else's", "'managedBy':'example.com/queue'", "", "0/0/0"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, rows[i].spec);
        for (const char *step = rows[i].script; *step; step++) {
            if (*step == 'd')
                world_delete(TENANT, &RES_PODS, obj_key(json_array_get(running(), 0)), 30);
            else
                end_pod(json_array_get(running(), 0), *step - '0');
            world_run_for(MINUTE);
            let_pods_terminate();
            world_settle();
        }
        expect_text(rows[i].name, summary(), rows[i].want);
        assert_int_equal(tracked_pods(), json_array_size(running()));
        world_expect_quiet(rows[i].name);
        world_end();
    }
}

static void retries_wait_longer_each_time(void **state UNUSED)
{
    static const char *const specs[] = {"'completions':1", "'completions':2",
                                        INDEXED "'completions':1,'backoffLimitPerIndex':9"};

    for (size_t i = 0; i < COUNT(specs); i++) {
        begin(0, specs[i]);
        for (int64_t delay = 10 * SECOND; delay <= 40 * SECOND; delay *= 2) {
            if (i == 1)
                world_delete(TENANT, &RES_PODS, obj_key(json_array_get(running(), 0)), 0);
            else
                end_pod(json_array_get(running(), 0), 1);
            world_run_for(delay - 2 * SECOND);
            assert_int_equal(json_array_size(running()), 0);
            world_run_for(3 * SECOND);
            assert_int_equal(json_array_size(running()), 1);
        }
        world_end();
    }
}

static void suspension_counts_no_failure_and_resets_the_deadline(void **state UNUSED)
{
    begin(0, "'parallelism':2,'activeDeadlineSeconds':60");
    change("'suspend':true");
    let_pods_terminate();
    world_run_for(5 * MINUTE);
    expect_text("suspended", summary(), "0/0/0 JobSuspended");
    change("'suspend':false");
    expect_text("resumed", summary(), "2/0/0 JobResumed");
    assert_true(js_time(job(), "status.startTime") > clock_now() - 10 * SECOND);
    change("'parallelism':1");
    expect_text("narrowed", summary(), "1/0/0 JobResumed");
    world_end();
}

static void replacement_and_the_end_wait_for_termination(void **state UNUSED)
{
    begin(0, "'podReplacementPolicy':'Failed','activeDeadlineSeconds':100");
    world_delete(TENANT, &RES_PODS, obj_key(json_array_get(running(), 0)), 300);
    world_run_for(MINUTE);
    expect_text("terminating", summary(), "0/0/0");
    world_run_for(MINUTE);
    expect_json("past the deadline", js_select(job(), "status.conditions[].type"),
                "['FailureTarget']");
    let_pods_terminate();
    world_settle();
    expect_text("terminated", summary(), "0/0/1 DeadlineExceeded");
    world_end();
}

static void orphans_lose_the_finalizer(void **state UNUSED)
{
    begin(0, "'parallelism':2");

    const char *key = obj_key(json_array_get(running(), 0));
    world_patch(TENANT, &RES_PODS, key, J("{'metadata':{'labels':{'a':'other'}}}"));
    world_settle();
    assert_int_equal(json_array_size(running()), 3);
    assert_int_equal(tracked_pods(), 2);
    world_delete(TENANT, &RES_JOBS, "ns/j", 0);
    world_settle();
    assert_int_equal(tracked_pods(), 0);
    world_end();
}

static void a_finished_job_expires(void **state UNUSED)
{
    begin(0, "'ttlSecondsAfterFinished':30");
    world_run_for(MINUTE);
    end_pod(json_array_get(running(), 0), 0);
    world_run_for(20 * SECOND);
    change("'ttlSecondsAfterFinished':60");
    world_run_for(30 * SECOND);
    assert_false(obj_deleting(job()));
    world_run_for(10 * SECOND);
    assert_true(obj_has_finalizer(job(), "foregroundDeletion"));
    world_expect_quiet("expired");
    world_end();
}

static void refuse_pods(struct world_request *request)
{
    if (text_eq(request->method, "POST") && text_eq(request->plural, "pods")) {
        request->status = 403;
        request->message = "exceeded quota";
    }
}

static void a_huge_job_meets_a_limit_and_the_quota(void **state UNUSED)
{
    begin(0, INDEXED "'completions':2000000000,'parallelism':0");
    world.hook = refuse_pods;
    world_patch(TENANT, &RES_JOBS, "ns/j", J("{'spec':{'parallelism':1000000}}"));
    world_run_for(MINUTE);
    expect_text("events", world_take_events(),
                "TooManyReplicas: sublet runs at most 10000 pods for one Job; "
                "FailedCreate: Error creating: exceeded quota");
    world_end();
}

static void every_pod_is_counted_once_on_a_rough_network(void **state UNUSED)
{
    static const char *const specs[] = {"'backoffLimit':99", INDEXED "'backoffLimit':99",
                                        INDEXED "'backoffLimitPerIndex':99"};

    EACH_SEED (seed, 1, 30) {
        uint64_t dice = seed;
        int successes = 0, failures = 0;

        begin(seed, scratch_printf("'completions':12,'parallelism':4,%s", specs[seed % 3]));
        for (int step = 0; step < 500 && !job_outcome(job()); step++) {
            const json_t *pods = running(), *pod = json_array_get(pods, seeded_below(&dice, 2));
            bool fails = !seeded_below(&dice, 5);

            assert_true(json_array_size(pods) <= 4);
            if (pod) {
                end_pod(pod, fails);
                *(fails ? &failures : &successes) += 1;
                if (!seeded_below(&dice, 3))
                    world_delete(TENANT, &RES_PODS, obj_key(pod), 0);
            }
            world_run_for(seeded_below(&dice, pod ? 400 : 10000));
            if (!seeded_below(&dice, 20))
                world_restart();
        }
        world_expect_quiet("complete");
        expect_text("outcome", job_outcome(job()), "Complete");
        assert_int_equal(successes, 12);
        assert_int_equal(js_int(job(), "status.succeeded"), 12);
        assert_int_equal(js_int(job(), "status.failed"), failures);
        assert_int_equal(tracked_pods(), 0);
        world_end();
    }
}

static int reads_to_lose;

static void lose_replies(struct world_request *request)
{
    if (!text_eq(request->plural, "pods") || !*request->key || !reads_to_lose)
        return;
    if (text_eq(request->method, "POST")) {
        world_hold_watches(TENANT, true);
        world_put(TENANT, &RES_PODS, request->object);
    } else {
        reads_to_lose--;
    }
    request->status = WORLD_CUT;
}

/* A twin would be deleted again, and the Job could not end until a kubelet had stopped it. */
static void a_create_whose_outcome_is_unknown_makes_no_twin(void **state UNUSED)
{
    for (int restarts = 0; restarts < 2; restarts++) {
        begin(0, INDEXED "'completions':1,'suspend':true");
        world.hook = lose_replies;
        reads_to_lose = 4;
        world_patch(TENANT, &RES_JOBS, "ns/j", J("{'spec':{'suspend':false}}"));
        world_run_for(SECOND);
        if (restarts)
            world_restart();
        world_run_for(20 * SECOND);
        world_hold_watches(TENANT, false);
        reads_to_lose = 0;
        world_settle();
        assert_int_equal(json_array_size(world_list(TENANT, &RES_PODS)), 1);
        end_pod(json_array_get(running(), 0), 0);
        world_settle();
        expect_text("outcome", job_outcome(job()), "Complete");
        world_end();
    }
}

static void a_success_ends_the_delay_even_if_its_pod_is_deleted(void **state UNUSED)
{
    begin(0, "'completions':2,'backoffLimit':9");
    for (int failures = 0; failures < 3; failures++) {
        end_pod(json_array_get(running(), 0), 1);
        world_run_for(MINUTE);
    }

    const json_t *pod = json_array_get(running(), 0);
    end_pod(pod, 0);
    world_delete(TENANT, &RES_PODS, obj_key(pod), 0);
    world_settle();
    end_pod(json_array_get(running(), 0), 1);
    world_run_for(11 * SECOND);
    assert_int_equal(json_array_size(running()), 1);
    world_end();
}

static void index_sets_agree_with_a_bitmap(void **state UNUSED)
{
    struct indexes messy = indexes_parse("9,x,3-1,-4,1,2,4-6,8-99", 12);

    expect_text("parse", indexes_format(&messy), "1,2,4-6,8-11");
    EACH_SEED (seed, 1, 200) {
        uint64_t dice = seed, bits = 0;
        struct indexes set = {0};

        for (int step = 0; step < 20; step++) {
            int first = (int)seeded_below(&dice, 60), len = 1 + (int)seeded_below(&dice, 3);

            indexes_add(&set, first, first + len - 1);
            bits |= ((UINT64_C(1) << len) - 1) << first;
        }
        set = indexes_parse(indexes_format(&set), 64);
        assert_int_equal(indexes_count(&set), __builtin_popcountll(bits));
        for (int index = 0; index < 64; index++)
            assert_int_equal(indexes_has(&set, index), bits >> index & 1);
    }
}

static void sleep_does_not_shorten_the_delay_after_deleted_pods(void **state UNUSED)
{
    begin(0, "'backoffLimit':9");
    for (int64_t delay = 10 * SECOND; delay <= 160 * SECOND; delay *= 2) {
        int64_t deleted_at = clock_now();

        world_delete(TENANT, &RES_PODS, obj_key(json_array_get(running(), 0)), 30);
        world_run_for(SECOND);
        let_pods_terminate();
        while (!json_array_size(running()) && clock_now() < deleted_at + HOUR)
            world_doze_for(SECOND);
        assert_in_range(clock_now() - deleted_at, delay - SECOND, delay + 3 * SECOND);
    }
    world_end();
}

static void expiry_and_orphans_converge_on_a_rough_network(void **state UNUSED)
{
    EACH_SEED (seed, 1, 20) {
        uint64_t dice = seed;
        bool finishes = seed % 2;

        begin(seed, "'completions':3,'parallelism':3,'ttlSecondsAfterFinished':5");
        world_run_for(20 * SECOND);
        JS_EACH (pod, running()) {
            if (finishes || pod_index)
                end_pod(pod, 0);
            world_run_for(seeded_below(&dice, 200));
        }
        if (!finishes)
            world_delete(TENANT, &RES_JOBS, "ns/j", 0);
        world_run_for(30 * SECOND);
        assert_true(finishes ? obj_deleting(job()) : !job());
        assert_int_equal(tracked_pods(), 0);
        world_expect_quiet("gone");
        world_end();
    }
}

static void suspending_clears_the_start_time_from_1_36(void **state UNUSED)
{
    for (int minor = 35; minor <= 36; minor++) {
        begin(0, "");
        world_set_version(TENANT, scratch_printf("v1.%d.0", minor));
        world_restart();
        change("'suspend':true");
        assert_int_equal(!js_get(job(), "status.startTime"), minor == 36);
        world_expect_quiet("suspended");
        change("'suspend':false");
        assert_non_null(js_get(job(), "status.startTime"));
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(outcomes),
        TEST(retries_wait_longer_each_time),
        TEST(suspension_counts_no_failure_and_resets_the_deadline),
        TEST(replacement_and_the_end_wait_for_termination),
        TEST(orphans_lose_the_finalizer),
        TEST(a_finished_job_expires),
        TEST(a_huge_job_meets_a_limit_and_the_quota),
        TEST(every_pod_is_counted_once_on_a_rough_network),
        TEST(a_create_whose_outcome_is_unknown_makes_no_twin),
        TEST(a_success_ends_the_delay_even_if_its_pod_is_deleted),
        TEST(index_sets_agree_with_a_bitmap),
        TEST(sleep_does_not_shorten_the_delay_after_deleted_pods),
        TEST(expiry_and_orphans_converge_on_a_rough_network),
        TEST(suspending_clears_the_start_time_from_1_36),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
