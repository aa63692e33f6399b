#include "base/buf.h"
#include "controllers/autoscale/usage_alarms.h"
#include "controllers/autoscale/vpa/internal.h"
#include "model/condition.h"
#include "support/load.h"

#include <string.h>

#define SMALL "{'requests':{'cpu':'50m','memory':'100Mi'}}"
#define LIMITED "{'requests':{'cpu':'50m'},'limits':{'cpu':'100m'}}"
#define MODE(mode) "'updatePolicy':{'updateMode':'" mode "'}"
#define POLICY(fields) "'resourcePolicy':{'containerPolicies':[{'containerName':'*'," fields "}]}"
#define CPU_ONLY "'controlledResources':['cpu']"
#define STATUS_WRITE "PATCH tenant verticalpodautoscalers ns/v/status"
#define CRD "verticalpodautoscalers.autoscaling.k8s.io"
#define MIB (1 << 20)

static struct admission *admission;
static struct usage_alarms *alarms;

static void start(void)
{
    struct controllers controllers = load_controllers();

    admission_free(admission);
    controllers.admission = admission = admission_new();
    controllers.config = J("{'verticalPodAutoscaler':{'enabled':true,'interval':'1m'}}");
    controllers.usage = usage_start(&controllers);
    controllers.usage_alarms = alarms;
    vpa_start(&controllers);
}

/* The hook only adds and replaces members. */
static void apply_patch(json_t *pod, const char *text)
{
    JS_EACH (step, js_parse(text, strlen(text), NULL)) {
        const char *path = js_str(step, "path"), *key = text_next(&path, '/');
        json_t *at = pod;

        for (const char *next; (next = text_next(&path, '/')); key = next)
            at = json_is_array(at) ? json_array_get(at, 0) : json_object_get(at, key);
        json_object_set(at, key, js_get(step, "value"));
    }
}

static void keep_patch(void *patch, const json_t *review)
{
    buf_add_str(patch, text_unbase64(js_str(review, "response.patch"), NULL));
}

static json_t *admit(json_t *pod)
{
    const char *review =
        js_dump(J("{'kind':'AdmissionReview','request':{'uid':'u','namespace':'ns',"
                  "'operation':'CREATE','resource':{'resource':'pods'},'object':%s}}",
                  js_dump(pod)));
    AUTO_BUF struct buf patch = {0};

    assert_true(admission_review(admission, "vpa", review, strlen(review), keep_patch, &patch));
    apply_patch(pod, buf_str(&patch));
    return pod;
}

static void begin(uint64_t seed, int replicas, const char *resources, const char *spec)
{
    load_begin(seed, start, replicas, resources);
    load.admit = admit;
    load.millicores = 200;
    load.bytes = 400 * MIB;
    world_settle();
    world_patch(TENANT, &RES_CRDS, CRD,
                J("{'status':{'conditions':[{'type':'Established','status':'True'}]}}"));
    world_take_writes();
    world_put(TENANT, &RES_VERTICAL_AUTOSCALERS,
              js_merge_patch(J("{'metadata':{'namespace':'ns','name':'v'},'spec':{'targetRef':"
                               "{'apiVersion':'apps/v1','kind':'Deployment','name':'web'}}}"),
                             J("{'spec':{%s}}", spec)));
}

static json_t *autoscaler(void)
{
    return world_get(TENANT, &RES_VERTICAL_AUTOSCALERS, "ns/v");
}

static int64_t figure(const char *name, enum vpa_resource resource)
{
    return vpa_amount(js_get(vpa_recommendation(autoscaler(), "app"), name), resource);
}

/* Each pod's number and CPU request, and its limit if it has one. */
static const char *pods(void)
{
    const char *text = "";

    JS_EACH (pod, world_list(TENANT, &RES_PODS)) {
        const json_t *resources =
            js_get(json_array_get(js_get(pod, "spec.containers"), 0), "resources");

        text =
            scratch_printf("%s%s%s:%s%s%s", text, pod_index ? " " : "",
                           obj_name(pod) + strlen("web-00"), js_str(resources, "requests.cpu"),
                           js_get(resources, "limits") ? "/" : "", js_str(resources, "limits.cpu"));
    }
    return text;
}

/* The first pod is deleted once there is a recommendation. */
static void modes_and_policies(void **state UNUSED)
{
    static const struct {
        const char *name, *spec, *resources, *want;
    } rows[] = {
        {"off", MODE("Off"), SMALL, "1:50m 2:50m"},
        {"initial", MODE("Initial"), SMALL, "1:50m 2:241m"},
        {"recreate", "", SMALL, "2:241m 3:241m"},
        {"in place", MODE("InPlaceOrRecreate"), SMALL, "1:241m 2:241m"},
        {"within the bounds", POLICY(CPU_ONLY), "{'requests':{'cpu':'300m'}}", "1:300m 2:241m"},
        {"too few to evict", "'updatePolicy':{'minReplicas':3}", SMALL, "1:50m 2:241m"},
        {"only downwards",
         "'updatePolicy':{'evictionRequirements':[{'resources':['cpu'],"
         "'changeRequirement':'TargetLowerThanRequests'}]}",
         SMALL, "1:50m 2:241m"},
        {"limits keep their ratio", "", LIMITED, "2:241m/482m 3:241m/482m"},
        {"or cap the request", POLICY("'controlledValues':'RequestsOnly'"), LIMITED,
         "2:100m/100m 3:100m/100m"},
        {"maximum", POLICY("'maxAllowed':{'cpu':'0.1'}"), SMALL, "2:100m 3:100m"},
        {"minimum", POLICY("'minAllowed':{'cpu':1}"), SMALL, "2:1 3:1"},
        {"container off", POLICY("'mode':'Off'"), SMALL, "1:50m 2:50m"},
        {"another recommender", "'recommenders':[{'name':'x'}]", SMALL, "1:50m 2:50m"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, 2, rows[i].resources, rows[i].spec);
        load_run_for(MINUTE);
        world_delete(TENANT, &RES_PODS, "ns/web-000", 0);
        load_run_for(8 * MINUTE);
        expect_text(rows[i].name, pods(), rows[i].want);
        world_expect_quiet(rows[i].name);
        world_end();
    }
}

static void refuse_resizes(struct world_request *request)
{
    if (text_eq(request->subresource, "resize"))
        request->status = 422;
}

static void half_stay_up_and_limit_ranges_hold(void **state UNUSED)
{
    begin(0, 4, LIMITED, MODE("InPlaceOrRecreate"));
    load.hook = refuse_resizes;
    world_put(TENANT, &(struct resource){"v1", "LimitRange", "limitranges", true},
              J("{'metadata':{'namespace':'ns','name':'r'},"
                "'spec':{'limits':[{'type':'Container','max':{'cpu':'300m'}}]}}"));
    world_run_for(10 * MINUTE);
    expect_text("no replacements yet", pods(), "2:50m/100m 3:50m/100m");
    load_run_for(3 * MINUTE);
    expect_text("all", pods(), "4:150m/300m 5:150m/300m 6:150m/300m 7:150m/300m");
    world_end();
}

static void a_replacement_that_is_no_better_stays(void **state UNUSED)
{
    begin(0, 2, SMALL, "");
    load.admit = NULL;
    load_run_for(20 * MINUTE);
    expect_text("each evicted once", pods(), "2:50m 3:50m");
    world_end();
}

static void a_kill_for_memory_raises_the_target(void **state UNUSED)
{
    begin(0, 1, "{'limits':{'memory':'1000Mi'}}", MODE("Off"));
    load_run_for(2 * MINUTE);
    world_patch(TENANT, &RES_PODS, "ns/web-000",
                J("{'status':{'containerStatuses':[{'name':'app','lastState':{'terminated':"
                  "{'reason':'OOMKilled','finishedAt':'%s'}}}]}}",
                  clock_format(clock_now())));
    load_run_for(2 * MINUTE);
    assert_in_range(figure("target", VPA_MEMORY) / MIB, 1380, 1460);
    world_end();
}

static void usage_comes_from_kubelets_or_a_condition_says_why_not(void **state UNUSED)
{
    begin(0, 2, SMALL, MODE("Off"));
    load.sources = 0;
    load_run_for(5 * MINUTE);
    expect_text("once", world_take_writes(), STATUS_WRITE);
    expect_json("reason", js_get(condition_find(autoscaler(), "RecommendationProvided"), "reason"),
                "'UsageUnavailable'");
    world_expect_quiet("without usage");
    load.sources = LOAD_KUBELET;
    load_run_for(3 * MINUTE);
    assert_int_equal(figure("target", VPA_CPU), 241);
    assert_in_range(figure("target", VPA_MEMORY) / MIB, 460, 490);
    assert_int_equal(js_len(autoscaler(), "status.conditions"), 1);
    world_end();
}

static void the_definition_is_installed_once_and_restored(void **state UNUSED)
{
    begin(0, 1, SMALL, "'targetRef':{'name':'absent'}");
    world_expect_quiet("installed");
    assert_true(condition_is_true(autoscaler(), "ConfigUnsupported"));
    world_delete(TENANT, &RES_CRDS, CRD, 0);
    world_settle();
    expect_text("restored", world_take_writes(), "POST tenant customresourcedefinitions " CRD);
    /* An API server refuses a definition in a k8s.io group without it. */
    assert_non_null(
        obj_annotation(world_get(TENANT, &RES_CRDS, CRD), "api-approved.kubernetes.io"));
    world_put(TENANT, &RES_CRDS, J("{'metadata':{'name':'" CRD "'},'spec':{'theirs':true}}"));
    world_restart();
    world_settle();
    expect_text("the tenant's own", world_take_writes(), "");
    world_end();
}

static void noise_and_restarts_do_not_move_it(void **state UNUSED)
{
    static const char *const specs[] = {MODE("Off"), "", POLICY("'maxAllowed':{'cpu':'150m'}")};

    EACH_SEED (seed, 1, 18) {
        begin(seed, 3, SMALL, specs[seed % 3]);
        load.millicores = 1 << seed % 11;
        load.bytes = (int64_t)MIB << seed % 13;
        load.noise = 5;
        load_run_for(10 * MINUTE);
        assert_true(figure("uncappedTarget", VPA_CPU) > load.millicores);
        world_take_writes();
        for (int round = 0; round < 2; round++) {
            load_run_for(15 * MINUTE);
            world_restart();
        }
        load_run_for(10 * MINUTE);
        expect_text(scratch_printf("seed %d", (int)seed), world_take_writes(), "");
        world_end();
    }
}

static void it_follows_a_lasting_change_and_grows_sure(void **state UNUSED)
{
    begin(0, 1, SMALL, MODE("Off"));
    load_run_for(25 * HOUR);
    expect_text("first, and after 6 and 24 hours", world_take_writes(),
                STATUS_WRITE "; " STATUS_WRITE "; " STATUS_WRITE);
    assert_int_equal(figure("upperBound", VPA_CPU), 482);
    load.millicores = 2000;
    load_run_for(10 * MINUTE);
    assert_int_equal(figure("target", VPA_CPU), 241);
    load_run_for(3 * HOUR);
    assert_in_range(figure("target", VPA_CPU), 2300, 2450);
    world_end();
}

/* Millicores and KiB, as a kubelet reported them for a container that sorts and compresses. */
static const int recording[][2] = {
    {30, 600},  {28, 460},  {31, 412},  {28, 424}, {31, 420},  {31, 416},  {33, 1580}, {34, 2064},
    {33, 636},  {43, 2728}, {35, 480},  {29, 524}, {31, 2932}, {26, 1988}, {4, 776},   {22, 412},
    {21, 600},  {14, 612},  {26, 896},  {29, 580}, {33, 424},  {33, 656},  {32, 448},  {29, 412},
    {31, 688},  {24, 548},  {28, 812},  {26, 824}, {27, 1056}, {31, 548},  {25, 420},  {33, 424},
    {25, 1332}, {19, 420},  {28, 1836}, {32, 416}, {30, 664}};

static void recorded_usage_gives_one_recommendation(void **state UNUSED)
{
    size_t covered = 0;

    begin(0, 1, SMALL, MODE("Off"));
    for (size_t minute = 0; minute < 5 * COUNT(recording); minute++) {
        load.millicores = recording[minute % COUNT(recording)][0];
        load.bytes = recording[minute % COUNT(recording)][1] << 10;
        load_run_for(MINUTE);
        covered += load.millicores <= figure("target", VPA_CPU);
    }
    expect_text("writes", world_take_writes(), STATUS_WRITE);
    assert_true(covered >= 5 * COUNT(recording) * 9 / 10);
    assert_in_range(figure("target", VPA_CPU), 33, 43);
    assert_int_equal(figure("target", VPA_MEMORY), 250 * MIB);
    world_end();
}

static void sleep_does_not_keep_it_from_following_usage(void **state UNUSED)
{
    begin(0, 2, SMALL, MODE("Off"));
    load_run_for(3 * MINUTE);
    load.millicores = 900;
    world_doze_for(30 * MINUTE);
    assert_in_range(figure("target", VPA_CPU), 900, 1200);
    world_end();
}

static void serve_no_custom_group(struct world_request *request)
{
    if (text_eq(request->path, "/apis/example.com/v1"))
        request->status = 404;
}

static void a_target_of_an_unknown_kind_needs_no_timer(void **state UNUSED)
{
    begin(0, 2, SMALL, "'targetRef':{'apiVersion':'example.com/v1','kind':'Herd'}");
    load.hook = serve_no_custom_group;
    load_run_for(3 * MINUTE);
    expect_contains("condition", js_dump(autoscaler()), "no matches for kind");
    assert_true(world_is_idle());
    world_end();
}

static void count_wake(void *wakes)
{
    ++*(int *)wakes;
}

static bool may_sleep(void)
{
    struct executor_activity activity = executor_activity(world.executor);

    return !activity.busy && activity.next_deadline > clock_monotonic() + 2 * MINUTE;
}

/* Sleeps whenever it may, if `sleeps`. Returns for how many minutes it did. */
static int pass_minutes(int minutes, bool sleeps)
{
    int asleep = 0;

    while (minutes > 0) {
        int64_t alarm_at = executor_activity(world.executor).next_deadline - MINUTE;
        struct controllers controllers = load_controllers();
        int wakes = 0;

        if (!sleeps || !may_sleep()) {
            load_run_for(MINUTE);
            minutes--;
            continue;
        }
        controllers.tenant = NULL;
        world_sleep();
        usage_alarms_arm(alarms, controllers, count_wake, &wakes);
        for (; minutes > 0 && !wakes && clock_monotonic() < alarm_at; minutes--, asleep++)
            world_run_for(MINUTE);
        usage_alarms_disarm(alarms);
        world_wake();
        load_run_for(SECOND);
    }
    return asleep;
}

static void it_gives_the_same_advice_with_sleep_as_without(void **state UNUSED)
{
    static const struct {
        const char *spec;
        int replicas, millicores, mebibytes; /* from the second hour on */
        unsigned sources;
    } rows[] = {
        {MODE("Off"), 2, 200, 400, LOAD_KUBELET},
        {MODE("Off"), 2, 900, 400, LOAD_KUBELET},
        {MODE("Off"), 2, 200, 900, LOAD_KUBELET},
        {MODE("Off"), 2, 200, 400, 0},
        {"", 1, 900, 400, LOAD_KUBELET},
        {MODE("InPlaceOrRecreate"), 2, 900, 400, LOAD_KUBELET},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *outcomes[2];

        for (int sleeps = 0; sleeps < 2; sleeps++) {
            alarms = usage_alarms_new();
            begin(0, rows[i].replicas, SMALL, rows[i].spec);
            load.sources = LOAD_KUBELET;

            int asleep = pass_minutes(60, sleeps);
            load.millicores = rows[i].millicores;
            load.bytes = (int64_t)rows[i].mebibytes * MIB;
            load.sources = rows[i].sources;
            asleep += pass_minutes(30, sleeps);
            assert_in_range(asleep, sleeps * 70, sleeps * 90);
            outcomes[sleeps] =
                scratch_printf("%s %s %zu", js_dump(js_get(autoscaler(), "status.recommendation")),
                               pods(), js_len(autoscaler(), "status.conditions"));
            world_end();
            usage_alarms_free(alarms);
            alarms = NULL;
        }
        expect_text(rows[i].spec, outcomes[1], outcomes[0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(modes_and_policies),
        TEST(half_stay_up_and_limit_ranges_hold),
        TEST(a_replacement_that_is_no_better_stays),
        TEST(recorded_usage_gives_one_recommendation),
        TEST(a_kill_for_memory_raises_the_target),
        TEST(usage_comes_from_kubelets_or_a_condition_says_why_not),
        TEST(the_definition_is_installed_once_and_restored),
        TEST(noise_and_restarts_do_not_move_it),
        TEST(it_gives_the_same_advice_with_sleep_as_without),
        TEST(it_follows_a_lasting_change_and_grows_sure),
        TEST(sleep_does_not_keep_it_from_following_usage),
        TEST(a_target_of_an_unknown_kind_needs_no_timer),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    admission_free(admission);
    return failed;
}
