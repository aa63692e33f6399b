#include "controllers/autoscale/usage.h"
#include "controllers/autoscale/usage_alarms.h"
#include "model/condition.h"
#include "support/load.h"

#include <string.h>

#define REQUESTS "{'requests':{'cpu':'100m','memory':'100Mi'}}"
#define CPU "{'type':'Resource','resource':{'name':'cpu','target':{'averageUtilization':50}}}"
#define NAMED(type, member, more, target)                                                          \
    "{'type':'" type "','" member "':{'metric':{'name':'m'}," more "'target':{" target "}}}"
#define INGRESS "'describedObject':{'apiVersion':'example.com/v1','kind':'Door','name':'d'},"
#define BROKEN "{'type':'External','external':{'metric':{'name':'x'},'target':{'value':'1'}}}"
#define AT_ONCE "'behavior':{'scaleDown':{'stabilizationWindowSeconds':0}}"

static const struct resource autoscalers = {"autoscaling/v2", "HorizontalPodAutoscaler",
                                            "horizontalpodautoscalers", true};

static struct usage_alarms *alarms;

static void start(void)
{
    struct controllers controllers = load_controllers();

    controllers.usage_alarms = alarms;
    controllers.usage = usage_start(&controllers);
    hpa_start(&controllers);
}

static void answer_custom_metrics(struct world_request *request)
{
    static const char *const replies[][2] = {
        {"/apis/example.com/v1?", "{'resources':[{'name':'doors','kind':'Door'}]}"},
        {"/apis/custom.metrics.k8s.io/v1beta1/namespaces/ns/doors.example.com/d/m?",
         "{'items':[{'value':'30'}]}"},
        {"/apis/custom.metrics.k8s.io/v1beta2/namespaces/ns/pods/*/m?&labelSelector=app%3Dweb",
         "{'items':[{'describedObject':{'name':'web-000'},'value':'30'},"
         "{'describedObject':{'name':'web-001'},'value':'30'}]}"},
        {"/apis/external.metrics.k8s.io/v1beta1/namespaces/ns/m?",
         "{'items':[{'value':'20'},{'value':'10000m'}]}"},
        {"/apis/external.metrics.k8s.io/v1beta1/namespaces/ns/huge?",
         "{'items':[{'value':'5P'},{'value':'4P'}]}"},
    };

    const char *target = scratch_printf("%s?%s", request->path, request->query);

    if (strstr(target, ".metrics.k8s.io/"))
        request->status = 404;
    for (size_t i = 0; i < COUNT(replies); i++) {
        if (text_eq(target, replies[i][0])) {
            request->status = 200;
            request->reply = J("%s", replies[i][1]);
        }
    }
}

static void put(const char *name, const char *spec)
{
    world_put(TENANT, &autoscalers,
              js_merge_patch(J("{'metadata':{'namespace':'ns','name':'%s'},'spec':{'minReplicas':1,"
                               "'maxReplicas':10,'metrics':[" CPU "],'scaleTargetRef':"
                               "{'apiVersion':'apps/v1','kind':'Deployment','name':'web'}}}",
                               name),
                             J("{'spec':{%s}}", spec)));
}

static void begin(uint64_t seed, int replicas, int millicores, const char *spec)
{
    load_begin(seed, start, replicas, REQUESTS);
    load.hook = answer_custom_metrics;
    load.millicores = millicores;
    load.bytes = 90 << 20;
    put("h", spec);
}

static const char *conditions(void)
{
    return js_dump(js_get(world_get(TENANT, &autoscalers, "ns/h"), "status.conditions"));
}

static void the_first_round(void **state UNUSED)
{
    static const struct {
        const char *name, *spec;
        int replicas, millicores, unmeasured, want;
        const char *condition;
    } rows[] = {
        {"up", "", 4, 70, 0, 6, "SucceededRescale"},
        {"tolerated", "", 4, 55, 0, 4, "ReadyForNewScale"},
        {"own tolerance", "'behavior':{'scaleUp':{'tolerance':'10m'}}", 4, 55, 0, 5, ""},
        {"at most double", "", 3, 500, 0, 6, "ScaleUpLimit"},
        {"maximum", "", 8, 500, 0, 10, "TooManyReplicas"},
        {"down waits", "", 4, 10, 0, 4, "ScaleDownStabilized"},
        {"down", AT_ONCE, 4, 20, 0, 2, "DesiredWithinRange"},
        {"minimum", AT_ONCE, 4, 0, 0, 1, "TooFewReplicas"},
        {"above the maximum", "", 12, 50, 0, 10, ""},
        {"switched off", "", 0, 50, 0, 0, "ScalingDisabled"},
        {"missing values damp a rise", "", 4, 100, 2, 4, ""},
        {"missing values damp a fall", AT_ONCE, 4, 10, 1, 3, ""},
        {"no values", "", 4, 10, 4, 4, "no metrics returned"},
        {"a container's memory",
         "'metrics':[{'type':'ContainerResource','containerResource':{'name':'memory',"
         "'container':'app','target':{'averageValue':'60Mi'}}}]",
         2, 0, 0, 3, "memory resource"},
        {"pods", "'metrics':[" NAMED("Pods", "pods", "", "'averageValue':'20'") "]", 2, 0, 0, 3,
         "pods metric m"},
        {"object", "'metrics':[" NAMED("Object", "object", INGRESS, "'value':'15'") "]", 2, 0, 0, 4,
         "Door metric m"},
        {"external", "'metrics':[" NAMED("External", "external", "", "'averageValue':'6'") "]", 3,
         0, 0, 5, "external metric m"},
        {"petabytes",
         "'metrics':[{'type':'External','external':{'metric':{'name':'huge'},"
         "'target':{'averageValue':'3P'}}}]",
         2, 0, 0, 3, "external metric huge"},
        {"a broken metric allows a rise", "'metrics':[" BROKEN "," CPU "]", 2, 100, 0, 4, ""},
        {"but no fall", AT_ONCE ",'metrics':[" BROKEN "," CPU "]", 4, 1, 0, 4,
         "FailedGetExternalMetric"},
        {"no such target", "'scaleTargetRef':{'name':'x'}", 2, 100, 0, 2, "FailedGetScale"},
        {"no such kind", "'scaleTargetRef':{'kind':'X'}", 2, 100, 0, 2, "no matches for kind"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, rows[i].replicas, rows[i].millicores, rows[i].spec);
        load.unmeasured = rows[i].unmeasured;
        world_run_for(10 * SECOND);
        expect_contains(rows[i].name, conditions(), rows[i].condition);
        expect_text(rows[i].name, scratch_printf("%d", load_replicas()),
                    scratch_printf("%d", rows[i].want));
        world_end();
    }
}

static void sizes_minute_by_minute(void **state UNUSED)
{
    static const struct {
        const char *spec;
        int replicas, millicores;
        const char *want;
    } rows[] = {
        {"", 8, 100, "8 8 8 8 8 2"},
        {"'behavior':{'scaleUp':{'policies':[{'type':'Pods','value':2,'periodSeconds':60},"
         "{'type':'Percent','value':100,'periodSeconds':60}],'selectPolicy':'Min'}}",
         1, 5000, "2 4 6 8 10 10"},
        {"'behavior':{'scaleDown':{'stabilizationWindowSeconds':0,"
         "'policies':[{'type':'Percent','value':30,'periodSeconds':120}]}}",
         10, 10, "7 7 4 4 2 2"},
        {"'behavior':{'scaleDown':{'selectPolicy':'Disabled'}}", 5, 10, "5 5 5 5 5 5"},
        {"'behavior':{'scaleUp':{'stabilizationWindowSeconds':120}}", 2, 200, "2 2 4 4 4 4"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *sizes = "";

        begin(0, rows[i].replicas, rows[i].millicores, rows[i].spec);
        load.is_shared = true;
        for (int minute = 0; minute < 6; minute++) {
            load_run_for(minute ? MINUTE : 50 * SECOND);
            sizes = scratch_printf("%s%s%d", sizes, minute ? " " : "", load_replicas());
        }
        expect_text(rows[i].spec, sizes, rows[i].want);
        world_end();
    }
}

static void usage_comes_from_whatever_serves_it(void **state UNUSED)
{
    static const unsigned sources[] = {LOAD_HOST_API, LOAD_KUBELET, 0};

    for (size_t i = 0; i < COUNT(sources); i++) {
        begin(0, 2, 190, "");
        load.sources = sources[i];
        load.is_shared = true;
        load_run_for(2 * MINUTE);
        assert_int_equal(load_replicas(), sources[i] ? 4 : 2);
        expect_contains("condition", conditions(), sources[i] ? "ValidMetricFound" : "no such API");
        if (!sources[i]) {
            expect_text("once", world_take_writes(),
                        "PATCH tenant horizontalpodautoscalers ns/h/status");
            world_expect_quiet("without usage");
        }
        world_end();
    }
}

static void two_autoscalers_do_not_fight(void **state UNUSED)
{
    begin(0, 2, 50, "");
    put("other", "");
    load_run_for(20 * SECOND);
    load.millicores = 500;
    load_run_for(MINUTE);
    assert_int_equal(load_replicas(), 2);
    expect_contains("condition", conditions(), "multiple HPAs: [ns/h ns/other]");
    world_expect_quiet("ambiguous");
    world_end();
}

static void noise_writes_nothing_on_a_rough_network(void **state UNUSED)
{
    static const int totals[] = {0, 145, 290, 2000};

    EACH_SEED (seed, 1, 16) {
        int total = totals[seed % COUNT(totals)];

        begin(seed, 1 + (int)seed % 2, total, "");
        load.is_shared = true;
        load.noise = 3;
        load_run_for(12 * MINUTE);
        assert_int_equal(load_replicas(), total == 2000 ? 10 : total / 50 + 1);

        const char *before = conditions();
        world_take_writes();
        load_run_for(10 * MINUTE);
        world_restart();
        load_run_for(6 * MINUTE);
        expect_text(scratch_printf("seed %d", (int)seed), world_take_writes(), "");
        expect_text("conditions", conditions(), before);
        world_end();
    }
}

static void a_target_that_is_absent_or_off_needs_no_timer(void **state UNUSED)
{
    begin(0, 0, 500, "");
    put("stray", "'scaleTargetRef':{'apiVersion':'apps/v1','kind':'StatefulSet','name':'later'}");
    load_run_for(MINUTE);
    expect_contains("off", conditions(), "ScalingDisabled");
    assert_true(world_is_idle());
    world_patch(TENANT, &RES_DEPLOYMENTS, "ns/web", J("{'spec':{'replicas':1}}"));
    world_put(TENANT, &RES_STATEFUL_SETS, J("{'metadata':{'namespace':'ns','name':'later'}}"));
    load_run_for(10 * MINUTE);
    assert_int_equal(load_replicas(), 10);
    expect_contains("found", js_dump(world_get(TENANT, &autoscalers, "ns/stray")),
                    "ScalingDisabled");
    world_end();
}

static int queue_length;

static void answer_queue_length(struct world_request *request)
{
    answer_custom_metrics(request);
    if (strstr(request->path, "/external.metrics.k8s.io/v1beta1/"))
        request->reply = J("{'items':[{'value':'%d'}]}", queue_length);
}

static void only_a_target_that_it_emptied_is_filled_again(void **state UNUSED)
{
    begin(0, 2, 0,
          AT_ONCE ",'minReplicas':0,'metrics':[" NAMED("External", "external", "",
                                                       "'averageValue':'10'") "]");
    load.hook = answer_queue_length;
    queue_length = 0;
    world_set_version(TENANT, "v1.37.0");
    world_restart();
    load_run_for(MINUTE);
    assert_int_equal(load_replicas(), 0);
    assert_true(condition_is_true(world_get(TENANT, &autoscalers, "ns/h"), "ScaledToZero"));
    assert_int_equal(js_int(world_get(TENANT, &autoscalers, "ns/h"), "status.observedGeneration"),
                     1);
    world_expect_quiet("empty");

    queue_length = 30;
    load_run_for(MINUTE);
    assert_int_equal(load_replicas(), 3);
    expect_contains("filled", conditions(), "NotScaledToZero");

    world_patch(TENANT, &RES_DEPLOYMENTS, "ns/web", J("{'spec':{'replicas':0}}"));
    load_run_for(MINUTE);
    assert_int_equal(load_replicas(), 0);
    expect_contains("by hand", conditions(), "ScalingDisabled");
    world_end();
}

static void offer_only_v1(struct world_request *request)
{
    if (text_starts(request->path, "/apis/metrics.k8s.io/v1beta1/"))
        request->status = 404;
}

static void usage_is_read_from_a_host_with_only_v1(void **state UNUSED)
{
    begin(0, 4, 70, "");
    load.sources = LOAD_HOST_API;
    load.hook = offer_only_v1;
    world_run_for(10 * SECOND);
    assert_int_equal(load_replicas(), 6);
    world_end();
}

static void count_wake(void *wakes)
{
    ++*(int *)wakes;
}

static void fall_asleep(int *wakes)
{
    struct controllers controllers = load_controllers();

    controllers.tenant = NULL;
    world_sleep();
    usage_alarms_arm(alarms, controllers, count_wake, wakes);
}

static bool may_sleep(void)
{
    return executor_activity(world.executor).next_deadline == INT64_MAX;
}

static void it_wakes_exactly_when_its_answer_would_change(void **state UNUSED)
{
    static const struct {
        const char *spec;
        int replicas, before, after, want;
    } rows[] = {
        {"", 4, 50, 55, 4},
        {"", 4, 50, 56, 5},
        {"", 4, 50, 38, 4},
        {"", 4, 50, 37, 3},
        {"", 1, 0, 55, 1},
        {"", 1, 20, 0, 1},
        {"", 1, 0, 56, 2},
        {"", 10, 90, 900, 10},
        {"'metrics':[" CPU ",{'type':'Resource','resource':{'name':'memory','target':"
         "{'averageValue':'90Mi'}}}]",
         4, 50, 1, 4},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        int wakes = 0;

        alarms = usage_alarms_new();
        begin(0, rows[i].replicas, rows[i].before, rows[i].spec);
        load_run_for(MINUTE);
        assert_true(may_sleep());
        fall_asleep(&wakes);
        world_run_for(HOUR);
        assert_int_equal(wakes, 0);
        load.millicores = rows[i].after;
        world_run_for(16 * SECOND);
        assert_int_equal(wakes, rows[i].want != rows[i].replicas);

        usage_alarms_disarm(alarms);
        world_wake();
        load_run_for(10 * SECOND);
        assert_true(wakes || load_replicas() == rows[i].replicas);
        for (int n = 0; n < 40 && load_replicas() == rows[i].replicas; n++) {
            assert_true(!wakes || !may_sleep());
            load_run_for(10 * SECOND);
        }
        assert_int_equal(load_replicas(), rows[i].want);
        world_end();
        usage_alarms_free(alarms);
        alarms = NULL;
    }
}

static void figures_that_the_host_lacks_keep_it_awake(void **state UNUSED)
{
    int wakes = 0;

    alarms = usage_alarms_new();
    begin(0, 3, 0, "'metrics':[" NAMED("Pods", "pods", "", "'averageValue':'30'") "]");
    load_run_for(MINUTE);
    assert_false(may_sleep());

    load.sources = LOAD_TENANT_API;
    load.millicores = 50;
    put("h", "");
    load_run_for(10 * MINUTE);
    assert_true(may_sleep());
    fall_asleep(&wakes);
    world_run_for(MINUTE);
    assert_int_equal(wakes, 1);
    usage_alarms_disarm(alarms);
    world_wake();
    load_run_for(10 * MINUTE);
    assert_false(may_sleep());
    world_end();
    usage_alarms_free(alarms);
    alarms = NULL;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_first_round),
        TEST(sizes_minute_by_minute),
        TEST(usage_comes_from_whatever_serves_it),
        TEST(two_autoscalers_do_not_fight),
        TEST(noise_writes_nothing_on_a_rough_network),
        TEST(a_target_that_is_absent_or_off_needs_no_timer),
        TEST(only_a_target_that_it_emptied_is_filled_again),
        TEST(usage_is_read_from_a_host_with_only_v1),
        TEST(it_wakes_exactly_when_its_answer_would_change),
        TEST(figures_that_the_host_lacks_keep_it_awake),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
