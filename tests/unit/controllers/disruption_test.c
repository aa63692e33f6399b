#include "controllers/registry.h"
#include "kube/selector.h"
#include "model/condition.h"
#include "support/world.h"

#define OWNER(version, kind, name)                                                                 \
    "'ownerReferences':[{'apiVersion':'" version "','kind':'" kind "','name':'" name "',"          \
    "'uid':'" name "','controller':true}]"
#define OF_SET OWNER("apps/v1", "ReplicaSet", "set")

static void start(void)
{
    const struct controllers controllers = {world.executor, world.tenant};

    disruption_start(&controllers);
    disruption_target_start(&controllers);
}

static void answer_for_custom_kinds(struct world_request *request)
{
    if (text_eq(request->path, "/apis/example.com/v1")) {
        request->status = 200;
        request->reply = J("{'resources':[{'name':'herds/scale','kind':'Scale'},"
                           "{'name':'herds','kind':'Herd','namespaced':true},"
                           "{'name':'rocks','kind':'Rock','namespaced':true}]}");
    } else if (text_eq(request->subresource, "scale")) {
        request->status = text_eq(request->plural, "herds") ? 200 : 404;
        request->reply = J("{'metadata':{'uid':'h'},'spec':{'replicas':4}}");
    }
}

static void put_pod(int number, const char *metadata, bool ready)
{
    world_put(TENANT, &RES_PODS,
              J("{'metadata':{'namespace':'ns','name':'p%d','labels':{'a':'b'}%s%s},"
                "'status':{'phase':'Running','conditions':[{'type':'Ready','status':'%s'}]}}",
                number, *metadata ? "," : "", metadata, ready ? "True" : "False"));
}

/* Three of four pods are ready. Their Deployment asks for five. */
static void begin(uint64_t seed, const char *spec, const char *pod_metadata)
{
    world_begin(seed, start);
    world.hook = answer_for_custom_kinds;
    world_put(TENANT, &RES_DEPLOYMENTS,
              J("{'metadata':{'namespace':'ns','name':'d','uid':'d'},'spec':{'replicas':5}}"));
    world_put(TENANT, &RES_REPLICA_SETS,
              J("{'metadata':{'namespace':'ns','name':'set','uid':'set',%s},'spec':{'replicas':4}}",
                OWNER("apps/v1", "Deployment", "d")));
    for (int i = 0; i < 4; i++)
        put_pod(i, pod_metadata, i < 3);
    world_put(TENANT, &RES_DISRUPTION_BUDGETS,
              js_merge_patch(J("{'metadata':{'namespace':'ns','name':'b'},"
                               "'spec':{'selector':{'matchLabels':{'a':'b'}}}}"),
                             J("{'spec':{%s}}", spec)));
    world_settle();
}

/* Allowed, healthy, needed, expected, and why. */
static const char *summary(void)
{
    const json_t *budget = world_get(TENANT, &RES_DISRUPTION_BUDGETS, "ns/b");
    const json_t *status = js_get(budget, "status"),
                 *condition = condition_find(budget, "DisruptionAllowed");

    return scratch_printf(
        "%d %d %d %d %s", (int)js_int(status, "disruptionsAllowed"),
        (int)js_int(status, "currentHealthy"), (int)js_int(status, "desiredHealthy"),
        (int)js_int(status, "expectedPods"),
        js_str(condition, js_is(condition, "message", "") ? "reason" : "message"));
}

static void budgets(void **state UNUSED)
{
    static const struct {
        const char *spec, *pods, *want;
    } rows[] = {
        {"'minAvailable':2", "", "1 3 2 4 SufficientPods"},
        {"'minAvailable':'50%'", OF_SET, "0 3 3 5 InsufficientPods"},
        {"'maxUnavailable':'50%'", OF_SET, "1 3 2 5 SufficientPods"},
        {"'maxUnavailable':9", OF_SET, "3 3 0 5 SufficientPods"},
        {"'maxUnavailable':1", "", "0 3 0 0 InsufficientPods"},
        {"'maxUnavailable':2", OWNER("example.com/v1", "Herd", "h"), "1 3 2 4 SufficientPods"},
        {"'maxUnavailable':1", OWNER("example.com/v1", "Rock", "r"),
         "0 0 0 0 rocks.example.com does not implement the scale subresource"},
        {"'maxUnavailable':1", OWNER("../..", "Rock", "r"),
         "0 0 0 0 invalid API version \"../..\""},
        {"'maxUnavailable':1", OWNER("apps/v1", "StatefulSet", "gone"),
         "0 0 0 0 found no controllers for pod \"p0\""},
        {"'minAvailable':0,'selector':null", "", "0 0 0 0 InsufficientPods"},
        {"'minAvailable':1,'selector':{'matchLabels':null}", "", "2 3 1 4 SufficientPods"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, rows[i].spec, rows[i].pods);
        expect_text(rows[i].spec, summary(), rows[i].want);
        world_expect_quiet(rows[i].spec);
        assert_true(world_is_idle());
        world_end();
    }
}

static void a_granted_eviction_counts_for_two_minutes(void **state UNUSED)
{
    begin(0, "'minAvailable':2", "");
    world_patch(TENANT, &RES_DISRUPTION_BUDGETS, "ns/b",
                J("{'status':{'disruptionsAllowed':0,'disruptedPods':{'p0':'%s'}}}",
                  clock_format(clock_now())));
    world_patch(TENANT, &RES_PODS, "ns/p3",
                J("{'status':{'conditions':[{'type':'DisruptionTarget','status':'True',"
                  "'lastTransitionTime':'%s'}]}}",
                  clock_format(clock_now())));
    world_run_for(110 * SECOND);
    expect_text("granted", summary(), "0 2 2 4 InsufficientPods");
    assert_true(condition_is_true(world_get(TENANT, &RES_PODS, "ns/p3"), "DisruptionTarget"));
    world_run_for(15 * SECOND);
    expect_text("expired", summary(), "1 3 2 4 SufficientPods");
    expect_contains("event", world_take_events(), "NotDeleted");
    assert_false(condition_is_true(world_get(TENANT, &RES_PODS, "ns/p3"), "DisruptionTarget"));
    world_end();
}

static void budgets_converge_on_a_rough_network(void **state UNUSED)
{
    EACH_SEED (seed, 1, 25) {
        uint64_t dice = seed;
        int healthy = 0, size = 3 + (int)seeded_below(&dice, 4);

        begin(seed, "'maxUnavailable':3", OF_SET);
        for (int step = 0; step < 30; step++) {
            put_pod((int)seeded_below(&dice, 6), OF_SET, seeded_below(&dice, 3));
            world_run_for(seeded_below(&dice, 200));
        }
        world_patch(TENANT, &RES_DEPLOYMENTS, "ns/d", J("{'spec':{'replicas':%d}}", size));
        world_expect_quiet("converged");
        JS_EACH (pod, world_list(TENANT, &RES_PODS))
            healthy += condition_is_true(pod, "Ready");
        expect_contains("status", summary(), scratch_printf(" %d %d %d ", healthy, size - 3, size));
        world_end();
    }
}

static void selectors_survive_their_text_form(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"b==2, a = 1", "a=1,b=2"},
        {"a=1,a=2", "a=1,a in (2)"},
        {"a!=1,!b,c", "a notin (1),!b,c"},
        {"x/in in (a, b),e=", "e=,x/in in (a,b)"},
        {"a in b", "bad"},
        {"a=1,", "bad"},
        {"a>1", "bad"},
        {"=1", "bad"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *selector = selector_parse(rows[i][0]);

        expect_text(rows[i][0], selector ? selector_format(selector) : "bad", rows[i][1]);
    }
}

static int scale_status;

static void answer_badly(struct world_request *request)
{
    answer_for_custom_kinds(request);
    if (text_eq(request->subresource, "scale")) {
        request->status = scale_status;
        js_set_int(request->reply, "spec.replicas", INT64_MAX);
    }
}

static void a_scale_that_fails_is_read_again_and_an_absurd_one_is_capped(void **state UNUSED)
{
    begin(0, "'maxUnavailable':'50%'", OWNER("example.com/v1", "Herd", "h"));
    world.hook = answer_badly;
    scale_status = 503;
    put_pod(0, OWNER("example.com/v1", "Herd", "h"), false);
    world_settle();
    expect_contains("failed", js_dump(world_list(TENANT, &RES_DISRUPTION_BUDGETS)), "SyncFailed");
    scale_status = 200;
    world_run_for(MINUTE);
    expect_text("capped", summary(), "0 2 1073741823 2147483647 InsufficientPods");
    world_end();
}

static void stale_targets_are_withdrawn_on_a_rough_network(void **state UNUSED)
{
    EACH_SEED (seed, 1, 25) {
        uint64_t dice = seed;
        bool stays[4] = {0};

        begin(seed, "'minAvailable':2", "");
        for (int step = 0; step < 10; step++) {
            unsigned number = seeded_below(&dice, 4);

            stays[number] = seeded_below(&dice, 2);
            world_patch(TENANT, &RES_PODS, scratch_printf("ns/p%u", number),
                        J("{'status':{'conditions':[{'type':'DisruptionTarget','status':'True',"
                          "'reason':'%s','lastTransitionTime':'%s'}]}}",
                          stays[number] ? "TerminationByKubelet" : "EvictionByEvictionAPI",
                          clock_format(clock_now())));
            world_run_for(seeded_below(&dice, 40000));
        }
        world_run_for(3 * MINUTE);
        JS_EACH (pod, world_list(TENANT, &RES_PODS))
            assert_int_equal(condition_is_true(pod, "DisruptionTarget"), stays[pod_index]);
        world_expect_quiet("withdrawn");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(budgets),
        TEST(a_granted_eviction_counts_for_two_minutes),
        TEST(budgets_converge_on_a_rough_network),
        TEST(selectors_survive_their_text_form),
        TEST(a_scale_that_fails_is_read_again_and_an_absurd_one_is_capped),
        TEST(stale_targets_are_withdrawn_on_a_rough_network),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
