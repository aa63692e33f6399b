/* The quiet rules, seen through a toy planner that copies ReplicaSets down and their status up. */
#include "base/metrics.h"
#include "support/world.h"

#define DOWN(name) WORLD_HOST_NAMESPACE "/" name
#define KIND (&RES_REPLICA_SETS)

static void plan_copy(struct plan *plan, void *context UNUSED, const char *key)
{
    struct cache *originals = cluster_cache(world.tenant, KIND);
    struct cache *copies = cluster_cache(world.host, KIND);
    json_t *original = cache_get(originals, key);
    json_t *copy = cache_get(copies, key_join(WORLD_HOST_NAMESPACE, key_name(key)));
    json_t *wanted = obj_new(KIND, WORLD_HOST_NAMESPACE, key_name(key));

    js_copy_fields(wanted, original, "spec");
    if (original && !copy) {
        plan_create(plan, copies, wanted, .owned = "spec", .subject = original);
    } else if (original) {
        plan_update(plan, copies, copy, wanted, .owned = "spec", .subject = original);
        plan_status(plan, originals, original, copy, .set_once = "status.startTime");
    } else if (copy) {
        plan_confirm_gone(plan, originals, key, NULL);
        plan_delete(plan, copies, copy);
    }
}

static void on_copy(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    reconciler_enqueue(reconciler, key_join("ns", key_name(event->key)));
}

static void start(void)
{
    struct reconciler *copier = reconciler_new(world.executor, "copier", plan_copy, NULL);

    reconciler_watch(copier, cluster_cache(world.tenant, KIND), NULL);
    reconciler_watch(copier, cluster_cache(world.host, KIND), on_copy);
}

static void put(const char *name, const char *spec)
{
    world_put(TENANT, KIND, J("{'metadata':{'namespace':'ns','name':'%s'},'spec':%s}", name, spec));
}

static void begin_with_copy(void (*hook)(struct world_request *))
{
    world_begin(0, start);
    world.hook = hook;
    put("a", "{'x':1}");
    world_settle();
    expect_text("first sync", world_take_writes(), "POST host replicasets " DOWN("a"));
}

static void report(const char *status)
{
    world_patch(HOST, KIND, DOWN("a"), J("{'status':%s}", status));
    world_settle();
}

static void only_owned_fields_are_written(void **state UNUSED)
{
    begin_with_copy(NULL);
    world_patch(HOST, KIND, DOWN("a"), J("{'future':1,'spec':{'x':2}}"));
    world_settle();
    expect_text("repair", world_take_writes(), "PATCH host replicasets " DOWN("a"));
    expect_json("owned", js_get(world_get(HOST, KIND, DOWN("a")), "spec"), "{'x':1}");
    expect_json("foreign", js_get(world_get(HOST, KIND, DOWN("a")), "future"), "1");
    world_expect_quiet("repaired");
    world_end();
}

static void expect_metric(const char *line)
{
    AUTO_BUF struct buf metrics = {0};

    metrics_render(&metrics);
    expect_contains("metrics", buf_str(&metrics), line);
}

static void plans_that_write_are_timed_and_queues_are_counted(void **state UNUSED)
{
    begin_with_copy(NULL);
    world_expect_quiet("synced");
    expect_metric("sublet_writes_total{cluster=\"host\",kind=\"ReplicaSet\"} 1\n");
    expect_metric("sublet_sync_delay_seconds_count{reconciler=\"copier\",kind=\"ReplicaSet\"} 1\n");
    expect_metric("sublet_queue_depth{reconciler=\"copier\",kind=\"ReplicaSet\"} 0\n");

    struct reconciler *late = reconciler_new(world.executor, "late", plan_copy, NULL);
    reconciler_enqueue_all(late, J("['ns/a','ns/b','ns/a']"));
    expect_metric("sublet_queue_depth{reconciler=\"late\",kind=\"\"} 2\n");
    world_sleep();
    expect_metric("sublet_queue_depth{reconciler=\"late\",kind=\"\"} 0\n");
    world_wake();
    world_end();
}

static void times_move_only_with_their_status(void **state UNUSED)
{
    begin_with_copy(NULL);
    report(
        "{'startTime':'1','conditions':[{'type':'A','status':'True','lastTransitionTime':'1'}]}");
    world_take_writes();
    report(
        "{'startTime':'2','conditions':[{'type':'A','status':'True','lastTransitionTime':'2'}]}");
    expect_text("same status", world_take_writes(), "");
    report("{'conditions':[{'type':'A','status':'False','lastTransitionTime':'3'}]}");
    expect_json("new status", js_get(world_get(TENANT, KIND, "ns/a"), "status"),
                "{'startTime':'1','conditions':[{'type':'A','status':'False',"
                "'lastTransitionTime':'3'}]}");
    world_end();
}

static void drop_new_field(struct world_request *request)
{
    if (request->side == TENANT)
        JS_EACH (item, js_get(request->object, "status.items"))
            js_del(item, "new");
}

static void a_dropped_field_is_not_sent_again_until_an_upgrade(void **state UNUSED)
{
    begin_with_copy(drop_new_field);
    report("{'items':[{'name':'i','new':1}]}");
    expect_text("lesson", world_take_writes(), "PATCH tenant replicasets ns/a/status");
    world_restart();
    report("{'items':[{'name':'i','new':2}]}");
    expect_text("another value", world_take_writes(), "");

    world.hook = NULL;
    world_set_version(TENANT, "v1.35.0-eks-1");
    world_settle();
    report("{'items':[{'name':'i','new':3}]}");
    expect_json("upgraded", js_get(world_get(TENANT, KIND, "ns/a"), "status.items"),
                "[{'name':'i','new':3}]");
    world_end();
}

static void rewrite_spec(struct world_request *request)
{
    if (request->side == HOST && request->object && !text_eq(request->method, "GET")) {
        js_set_int(request->object, "spec.x", js_int(request->object, "spec.x") | 100);
        js_set_str(request->object, "spec.defaulted", "yes");
    }
}

static void a_rewritten_value_is_accepted(void **state UNUSED)
{
    begin_with_copy(rewrite_spec);
    world_expect_quiet("after a create");
    put("a", "{'x':2}");
    world_settle();
    expect_text("a real change", world_take_writes(), "PATCH host replicasets " DOWN("a"));
    world_expect_quiet("after an update");
    world_end();
}

static void refuse_creates(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->method, "POST")) {
        request->status = 403;
        request->message = scratch_printf("quota used: %d", (int)(clock_monotonic() % 1000));
    }
}

static void a_refusal_is_shown_once_and_retried(void **state UNUSED)
{
    world_begin(0, start);
    world.hook = refuse_creates;
    put("a", "{'x':1}");
    world_run_for(2 * MINUTE);
    assert_in_range(count_in(world_take_writes(), "POST"), 8, 14);
    assert_int_equal(count_in(world_take_events(), "HostRefused: quota used"), 1);
    world.hook = NULL;
    world_run_for(20 * SECOND);
    assert_non_null(world_get(HOST, KIND, DOWN("a")));
    world_end();
}

static void a_fight_trips_the_breaker(void **state UNUSED)
{
    AUTO_BUF struct buf metrics = {0};

    begin_with_copy(NULL);
    for (int round = 0; round < 20; round++) {
        world_patch(HOST, KIND, DOWN("a"),
                    J("{'spec':{'x':7},'metadata':{'managedFields':[{'manager':'rival',"
                      "'fieldsV1':{'f:spec':{'f:x':{}}}},{'manager':'bystander'}]}}"));
        world_run_for(SECOND);
    }
    assert_int_equal(count_in(world_take_writes(), "PATCH"), 5);
    expect_contains("event", world_take_events(),
                    "WriteConflict: spec.x of ReplicaSet a on the host keeps being changed back by "
                    "rival");
    metrics_render(&metrics);
    expect_contains("metric", buf_str(&metrics), "field=\"spec.x\",writer=\"rival\"} 1");

    put("a", "{'x':1,'y':1}");
    world_settle();
    expect_json("other fields", js_get(world_get(HOST, KIND, DOWN("a")), "spec"), "{'x':7,'y':1}");
    world_run_for(6 * MINUTE);
    expect_json("later", js_get(world_get(HOST, KIND, DOWN("a")), "spec"), "{'x':1,'y':1}");
    world_end();
}

static void a_list_that_drains_is_no_fight(void **state UNUSED)
{
    static const char ready[] = ",{'ready':true}";
    AUTO_BUF struct buf rest = {0};

    for (int i = 0; i < 10; i++)
        buf_printf(&rest, "%s", ready);
    begin_with_copy(NULL);
    for (; rest.len; buf_truncate(&rest, rest.len - (sizeof ready - 1))) {
        for (int is_ready = 1; is_ready >= 0; is_ready--) {
            const char *spec = scratch_printf("{'list':[{'ready':%s}%s]}",
                                              is_ready ? "true" : "false", buf_str(&rest));

            put("a", spec);
            world_run_for(SECOND);
            expect_json("copy", js_get(world_get(HOST, KIND, DOWN("a")), "spec"), spec);
        }
    }
    world_end();
}

static const char *list_reply;

static void spoil_tenant_lists(struct world_request *request)
{
    if (request->side == TENANT && *request->plural && !*request->key) {
        request->status = list_reply ? 200 : 500;
        request->reply = list_reply ? J("%s", list_reply) : NULL;
    }
}

static void absence_is_not_deletion(void **state UNUSED)
{
    static const char *const replies[] = {NULL, "{}",
                                          "{'metadata':{'resourceVersion':'99'},'items':[]}"};

    for (size_t i = 0; i < COUNT(replies); i++) {
        begin_with_copy(NULL);
        list_reply = replies[i];
        world.hook = spoil_tenant_lists;
        world_restart();
        world_run_for(MINUTE);
        expect_text(replies[i] ? replies[i] : "failed list", world_take_writes(), "");
        world_end();
    }
}

static void copies_converge_on_a_rough_network(void **state UNUSED)
{
    EACH_SEED (seed, 1, 30) {
        uint64_t dice = seed;

        world_begin(seed, start);
        for (int step = 0; step < 40; step++) {
            const char *name = scratch_printf("n%u", seeded_below(&dice, 4));

            if (seeded_below(&dice, 3))
                put(name, scratch_printf("{'x':%d}", step));
            else
                world_delete(TENANT, KIND, key_join("ns", name), 0);
            world_run_for(seeded_below(&dice, 200));
        }
        world_settle();
        expect_text(scratch_printf("seed %d", (int)seed),
                    js_dump(js_select(world_list(HOST, KIND), "[].spec")),
                    js_dump(js_select(world_list(TENANT, KIND), "[].spec")));
        world_expect_quiet("converged");
        world_end();
    }
}

static void test_standby_sets_plans_aside_and_keeps_only_what_is_still_to_do(void **state UNUSED)
{
    EACH_SEED (seed, 0, 9) {
        world_begin(seed, start);
        executor_set_standby(world.executor, true);
        world_put(TENANT, KIND, J("{'metadata':{'namespace':'ns','name':'done'},'spec':{'a':1}}"));
        world_put(TENANT, KIND, J("{'metadata':{'namespace':'ns','name':'due'},'spec':{'a':1}}"));
        world_run_for(MINUTE);
        world_delete(TENANT, KIND, "ns/done", 0);
        world_run_for(MINUTE);
        expect_text("on standby", world_take_writes(), "");
        executor_set_standby(world.executor, false);
        world_settle();
        expect_json("afterwards", js_select(world_list(HOST, KIND), "[].metadata.name"), "['due']");
        world_expect_quiet("afterwards");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_standby_sets_plans_aside_and_keeps_only_what_is_still_to_do),
        TEST(only_owned_fields_are_written),
        TEST(plans_that_write_are_timed_and_queues_are_counted),
        TEST(times_move_only_with_their_status),
        TEST(a_dropped_field_is_not_sent_again_until_an_upgrade),
        TEST(a_rewritten_value_is_accepted),
        TEST(a_refusal_is_shown_once_and_retried),
        TEST(a_fight_trips_the_breaker),
        TEST(a_list_that_drains_is_no_fight),
        TEST(absence_is_not_deletion),
        TEST(copies_converge_on_a_rough_network),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
