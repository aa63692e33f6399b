/* What a sleeping tenant keeps of its host, and which changes there wake it. */
#include "support/sync_fixture.h"
#include "tenant/control/workers.h"
#include "tenant/control/workers_state.h"

static struct workers workers;
static struct tenant tenant;
static unsigned wakes;

static void wake(struct tenant *woken UNUSED)
{
    wakes++;
}

static void put_node(const char *heartbeat)
{
    world_put(HOST, &RES_NODES,
              J("{'metadata':{'name':'n','labels':{'a':'b'},'annotations':{'c':'d'}},'status':{"
                "'conditions':[{'type':'Ready','status':'True','lastHeartbeatTime':'%s'}],"
                "'images':[{'names':['i']}],'volumesInUse':['v'],'volumesAttached':[{'name':'v'}],"
                "'runtimeHandlers':[{'name':'runc'}]}}",
                heartbeat));
}

static void put_class(const char *name)
{
    world_put(HOST, &RES_STORAGE_CLASSES, obj_new(&RES_STORAGE_CLASSES, NULL, name));
}

static void fall_asleep(uint64_t seed)
{
    sync_begin(seed, NULL);
    put_node("2030-01-01T00:00:00Z");
    world_settle();
    workers = (struct workers){world.host};
    tenant = (struct tenant){.options.name = "blue", .config = syncer.config, .workers = &workers};
    wakes = 0;
    workers_watch_host(&tenant, wake);
}

static void end(void)
{
    workers_watch_host(&tenant, NULL);
    world_end();
}

static void a_node_is_kept_small_and_its_heartbeat_wakes_nobody(void **state UNUSED)
{
    fall_asleep(0);
    put_node("2030-01-01T00:05:00Z");
    world_run_for(10 * MINUTE);
    assert_int_equal(wakes, 0);

    const json_t *node = cache_get(syncer.host_nodes, "n");
    expect_json("status", js_keys(js_get(node, "status")), "['conditions']");
    expect_json("labels", js_get(node, "metadata.labels"), "{'a':'b'}");
    assert_null(js_get(node, "metadata.annotations"));
    end();
}

static void a_class_wakes_the_hosts_tenants_at_different_times(void **state UNUSED)
{
    unsigned early = 0;

    EACH_SEED (seed, 0, 19) {
        fall_asleep(seed);
        put_class("fast");
        world_run_for(MINUTE);
        early += wakes;
        put_class("slow");
        world_run_for(4 * MINUTE + 10 * SECOND);
        assert_int_equal(wakes, 1);
        end();
    }
    assert_in_range(early, 0, 10);
}

static void a_class_wakes_no_tenant_that_has_been_awake_since(void **state UNUSED)
{
    fall_asleep(0);
    put_class("fast");
    world_run_for(SECOND);
    wakes = 0;
    workers_watch_host(&tenant, wake);
    world_run_for(10 * MINUTE);
    assert_int_equal(wakes, 0);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_node_is_kept_small_and_its_heartbeat_wakes_nobody),
        TEST(a_class_wakes_the_hosts_tenants_at_different_times),
        TEST(a_class_wakes_no_tenant_that_has_been_awake_since),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
