/* How much of the host's etcd a tenant may fill. */
#include "support/sync_fixture.h"
#include "sync/kinds.h"

#include <string.h>

enum {
    FENCE = 3 /* policies of sublet's own, which count too */
};

static const struct resource widgets = {"a.test/v1", "Widget", "widgets", true};

static size_t count_copies(const struct resource *resource)
{
    size_t count = 0;

    JS_EACH (copy, world_list(HOST, resource))
        count += !obj_annotation(copy, ANNOTATION_ROLE);
    return count;
}

static void a_burst_stops_at_the_count_and_goes_on_after_a_deletion(void **state UNUSED)
{
    static const struct {
        const struct resource *resource;
        const char *setting, *fields;
    } rows[] = {
        {&RES_INGRESSES, "ingresses", "{'spec':{}}"},
        {&RES_NETWORK_POLICIES, "networkpolicies", "{'spec':{}}"},
        {&RES_DISRUPTION_BUDGETS, "poddisruptionbudgets", "{'spec':{'minAvailable':1}}"},
        {&RES_ENDPOINT_SLICES, "endpointslices",
         "{'metadata':{'labels':{'kubernetes.io/service-name':'web'}},'addressType':'IPv4',"
         "'endpoints':[{'addresses':['192.0.2.1']}]}"},
        {&RES_PODS, "pods", "{'spec':{'containers':[{'name':'app'}]}}"},
        {&widgets, "customResources", "{'spec':{}}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct resource *resource = rows[i].resource;

        sync_begin(0, J("{'isolation':{'copies':{'%s':%d},'endpointRanges':['192.0.2.0/24']},"
                        "'toHost':{'customResources':[{'apiVersion':'a.test/v1','kind':'Widget',"
                        "'definition':'tenant'}]}}",
                        rows[i].setting, resource == &RES_NETWORK_POLICIES ? 3 + FENCE : 3));
        sync_put(&RES_SERVICES, "web", "{'spec':{'clusterIP':'None'}}");
        for (int n = 0; n < 6; n++)
            sync_put(resource, scratch_printf("x%d", n), rows[i].fields);
        world_settle();
        expect_text(rows[i].setting, scratch_printf("%zu", count_copies(resource)), "3");

        const char *events = world_take_events();
        assert_int_equal(count_in(events, "HostLimitReached"), 3);
        expect_contains("setting", events, scratch_printf("isolation.copies.%s", rows[i].setting));
        world_expect_quiet(rows[i].setting);

        for (int n = 0; n < 6; n++)
            if (sync_copy(resource, scratch_printf("x%d", n)))
                world_delete(TENANT, resource, scratch_printf("ns/x%d", n), 0);
        world_run_for(2 * MINUTE);
        JS_EACH (original, world_list(TENANT, resource))
            assert_non_null(sync_copy(resource, obj_name(original)));
        world_end();
    }
}

static void put_data(const char *name, size_t size)
{
    char *data = memset(scratch_alloc(size + 1), 'a', size);

    sync_put(&RES_CONFIG_MAPS, name, scratch_printf("{'data':{'k':'%s'}}", data));
    world_run_for(2 * MINUTE);
}

static void use(const char *name)
{
    sync_put_pod(name, scratch_printf("{'spec':{'volumes':[{'configMap':{'name':'%s'}}]}}", name));
    world_settle();
}

static size_t size_on_host(const char *name)
{
    return strlen(js_str(sync_copy(&RES_CONFIG_MAPS, name), "data.k"));
}

static void bytes_are_bounded_and_shrinking_always_works(void **state UNUSED)
{
    sync_begin(0, J("{'isolation':{'copies':{'bytes':'100Ki'}}}"));
    put_data("a", 60000);
    put_data("b", 60000);
    use("a");
    use("b");
    assert_true(sync_copy(&RES_PODS, "a") && !sync_copy(&RES_PODS, "b") && !size_on_host("b"));
    expect_contains("event", world_take_events(), "limit of 100Ki in all");

    put_data("a", 120000);
    assert_int_equal(size_on_host("a"), 60000);
    put_data("a", 20000);
    assert_true(sync_copy(&RES_PODS, "b") && size_on_host("b") == 60000);

    js_set_str((json_t *)syncer.config, "isolation.copies.bytes", "10Ki");
    sync_take_writes();
    world_restart();
    world_settle();
    expect_text("what is there stays", sync_take_writes(), "");
    put_data("b", 50000);
    assert_int_equal(size_on_host("b"), 50000);
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_burst_stops_at_the_count_and_goes_on_after_a_deletion),
        TEST(bytes_are_bounded_and_shrinking_always_works),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
