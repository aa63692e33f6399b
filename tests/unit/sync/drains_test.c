/* A tenant cannot pin a host's node. The tests play the host. */
#include "support/sync_fixture.h"

#define WEB "'selector':{'matchLabels':{'app':'web'}}"
#define GRACE "metadata.deletionGracePeriodSeconds"
#define TEN_YEARS "315360000"

static void put_node(const char *name, const char *spec)
{
    world_put(HOST, &RES_NODES, J("{'metadata':{'name':'%s'},'spec':%s}", name, spec));
}

static void run_on_host(const char *name, const char *node, bool ready)
{
    json_t *copy = sync_copy(&RES_PODS, name);

    js_set_str(copy, "spec.nodeName", node);
    js_set(copy, "status",
           J("{'phase':'Running','conditions':[{'type':'Ready','status':'%s'}]}",
             ready ? "True" : "False"));
    world_put(HOST, &RES_PODS, copy);
}

static void put_pod(const char *name, const char *owner)
{
    sync_put_pod(
        name, scratch_printf("{'metadata':{'labels':{'app':'web'},'ownerReferences':[%s]}}",
                             owner ? scratch_printf("{'uid':'%s','controller':true}", owner) : ""));
    world_settle();
}

static const char *put_workload(const struct resource *resource, int replicas, const char *owner)
{
    return obj_uid(sync_put(
        resource, "web",
        scratch_printf("{'metadata':{'ownerReferences':[%s]},'spec':{'replicas':%d,"
                       "'template':{'metadata':{'labels':{'app':'web'}}}}}",
                       owner ? scratch_printf("{'uid':'%s','controller':true}", owner) : "",
                       replicas)));
}

static void put_budget(const char *name, const char *fields)
{
    sync_put(&RES_DISRUPTION_BUDGETS, name, fields);
    world_settle();
}

static bool is_on_host(const char *budget)
{
    return sync_copy(&RES_DISRUPTION_BUDGETS, budget) != NULL;
}

static int64_t on_host(void)
{
    return js_int_or(sync_copy(&RES_DISRUPTION_BUDGETS, "b"), "spec.minAvailable", -1);
}

static void a_budget_that_never_allows_an_eviction_allows_one(void **state UNUSED)
{
    static const struct {
        const char *spec;
        int desired, want;
        bool blocking;
    } rows[] = {
        {",'minAvailable':2", 2, 2},
        {",'minAvailable':3", 3, 2},
        {",'minAvailable':99", 99, 2},
        {",'minAvailable':'100%'", 3, 2},
        {",'maxUnavailable':0", 3, 2},
        {",'maxUnavailable':2", 1, 1},
        {"", 0, 2},
        {",'maxUnavailable':0", 3, 3, true},
        {",'minAvailable':3", 3, 3, true},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        sync_begin(0, rows[i].blocking ? J("{'isolation':{'drains':{'blockingBudgets':true}}}")
                                       : NULL);
        /* In a rollout, and with a pod missing. */
        put_pod("a", put_workload(&RES_REPLICA_SETS, 1, put_workload(&RES_DEPLOYMENTS, 3, NULL)));
        put_budget("b", scratch_printf("{'spec':{" WEB "%s},'status':{'observedGeneration':1,"
                                       "'expectedPods':3,'desiredHealthy':%d}}",
                                       rows[i].spec, rows[i].desired));
        expect_text(rows[i].spec, scratch_printf("%d", (int)on_host()),
                    scratch_printf("%d", rows[i].want));
        world_expect_quiet(rows[i].spec);
        world_end();
    }
}

static void only_a_known_size_loosens_a_budget(void **state UNUSED)
{
    sync_begin(0, NULL);
    put_pod("a", NULL);
    put_budget("b", "{'spec':{" WEB ",'minAvailable':2}}");
    assert_int_equal(on_host(), 0);
    expect_contains("event", world_take_events(), "isolation.drains.blockingBudgets");
    put_pod("b", "an-operator");
    assert_int_equal(on_host(), 2);
    world_end();
}

static void forbid_nodes(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->plural, "nodes"))
        request->status = 403;
}

/* Two pods of which one must stay, and only "a" is ready. */
static void begin_blocked(bool reads_nodes)
{
    sync_begin(0, NULL);
    world.hook = reads_nodes ? NULL : forbid_nodes;
    world_restart();
    put_node("n1", "{}");
    put_node("n2", "{}");

    const char *owner = put_workload(&RES_STATEFUL_SETS, 2, NULL);
    put_pod("a", owner);
    put_pod("b", owner);
    run_on_host("a", "n1", true);
    run_on_host("b", "n2", false);
    put_budget("b", "{'spec':{" WEB ",'minAvailable':1}}");
}

static void expect_expiry_in(int64_t duration, const char *budget)
{
    world_run_for(duration - MINUTE);
    assert_true(is_on_host(budget));
    world_run_for(2 * MINUTE);
    assert_false(is_on_host(budget));
}

static void a_cordoned_node_is_held_for_an_hour_across_restarts(void **state UNUSED)
{
    begin_blocked(true);
    sync_take_writes();
    world_run_for(2 * HOUR);
    expect_text("no cordon", sync_take_writes(), "");

    put_node("n1", "{'unschedulable':true}");
    world_run_for(30 * MINUTE);
    world_restart();
    expect_expiry_in(30 * MINUTE, "b");
    expect_contains("event", world_take_events(), "isolation.drains.maxHold (1h)");
    world_expect_quiet("expired");

    world_delete(HOST, &RES_PODS, sync_host_key("a"), 30);
    world_settle();
    assert_true(is_on_host("b"));
    world_run_for(5 * MINUTE);
    JS_EACH (config_map, world_list(HOST, &RES_CONFIG_MAPS))
        assert_false(text_starts(obj_name(config_map), "held-"));
    assert_true(world_is_idle());
    world_end();
}

static void without_nodes_any_may_be_cordoned_and_sleep_loses_no_time(void **state UNUSED)
{
    begin_blocked(false);
    int64_t began = clock_now();

    while (is_on_host("b") && clock_now() < began + 2 * HOUR)
        world_doze_for(MINUTE);
    assert_in_range(clock_now() - began, 59 * MINUTE, 62 * MINUTE);
    run_on_host("b", "n2", true);
    world_settle();
    assert_true(is_on_host("b"));
    world_end();
}

static void neither_a_new_budget_nor_a_moment_of_health_restarts_the_hour(void **state UNUSED)
{
    begin_blocked(false);
    world_run_for(30 * MINUTE);
    run_on_host("b", "n2", true);
    world_run_for(3 * SECOND);
    run_on_host("b", "n2", false);
    world_delete(TENANT, &RES_DISRUPTION_BUDGETS, "ns/b", 0);
    put_budget("c", "{'spec':{" WEB ",'minAvailable':1}}");
    expect_expiry_in(30 * MINUTE, "c");
    world_end();
}

static void a_short_hold_is_forgotten_without_a_write(void **state UNUSED)
{
    begin_blocked(false);
    world_run_for(MINUTE);
    run_on_host("b", "n2", true);
    world_settle();
    assert_int_equal(count_in(sync_take_writes(), "held-"), 0);
    world_run_for(2 * HOUR);
    expect_text("healthy", sync_take_writes(), "");
    run_on_host("b", "n2", false);
    expect_expiry_in(HOUR, "b");
    world_end();
}

static void overlapping_budgets_expire_though_each_allows_an_eviction(void **state UNUSED)
{
    begin_blocked(true);
    run_on_host("b", "n2", true);
    put_budget("c", "{'spec':{'selector':{},'minAvailable':0}}");
    put_node("n1", "{'taints':[{'key':'ToBeDeletedByClusterAutoscaler'}]}");
    expect_expiry_in(HOUR, "b");
    assert_false(is_on_host("c"));
    world_end();
}

static void grace_periods_are_capped(void **state UNUSED)
{
    sync_begin(0, NULL);
    sync_put_pod("p", "{'spec':{'terminationGracePeriodSeconds':" TEN_YEARS ",'containers':[{"
                      "'name':'app','livenessProbe':{'terminationGracePeriodSeconds':4000},"
                      "'lifecycle':{'preStop':{'sleep':{'seconds':4000}}}}]}}");
    sync_put_pod("old", "{}");
    world_settle();
    expect_contains("event", world_take_events(), "isolation.drains.maxGracePeriod (1h)");
    assert_int_equal(count_in(js_dump(js_get(sync_copy(&RES_PODS, "p"), "spec")), "econds\":3600"),
                     3);
    run_on_host("p", "n1", true);
    run_on_host("old", "n1", true);
    world_settle();
    world_delete(TENANT, &RES_PODS, "ns/p", 315360000);
    world_delete(HOST, &RES_PODS, sync_host_key("old"), 315360000);
    world_settle();
    assert_int_equal(js_int(sync_copy(&RES_PODS, "p"), GRACE), 3600);
    assert_int_equal(js_int(sync_copy(&RES_PODS, "old"), GRACE), 3600);
    world_expect_quiet("grace");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_budget_that_never_allows_an_eviction_allows_one),
        TEST(only_a_known_size_loosens_a_budget),
        TEST(a_cordoned_node_is_held_for_an_hour_across_restarts),
        TEST(without_nodes_any_may_be_cordoned_and_sleep_loses_no_time),
        TEST(neither_a_new_budget_nor_a_moment_of_health_restarts_the_hour),
        TEST(a_short_hold_is_forgotten_without_a_write),
        TEST(overlapping_budgets_expire_though_each_allows_an_eviction),
        TEST(grace_periods_are_capped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
