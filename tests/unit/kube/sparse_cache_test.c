/* The content of a tenant's Secrets and ConfigMaps is held only while something uses them. */
#include "support/keeping.h"
#include "support/sync_fixture.h"

#include <string.h>

#define CONTENT "{'metadata':{'annotations':{'last-applied':'needle'}},'data':{'a':'needle'}}"
#define USER                                                                                       \
    "{'spec':{'volumes':[{'name':'c','configMap':{'name':'x'}},"                                   \
    "{'name':'s','secret':{'secretName':'x'}}]}}"

static const struct resource *const kinds[] = {&RES_CONFIG_MAPS, &RES_SECRETS};

/* In any of the tenant's caches, so that a second one of whole objects is caught. */
static size_t count_held(void)
{
    size_t count = 0;

    MAP_EACH (slot, &world.tenant->caches) {
        struct span bytes = cache_peek(slot->value, "ns/x");

        count += bytes.len && memmem(bytes.start, bytes.len, "needle", strlen("needle"));
    }
    return count;
}

static void expect_copies(const char *name, const char *value)
{
    for (size_t i = 0; i < COUNT(kinds); i++)
        expect_text(name, js_str(sync_copy(kinds[i], "x"), "data.a"), value);
}

static void content_comes_with_the_first_user_and_goes_with_the_last(void **state UNUSED)
{
    EACH_SEED (seed, 0, 19) {
        SCRATCH;

        sync_begin(seed, NULL);
        for (size_t i = 0; i < COUNT(kinds); i++)
            sync_put(kinds[i], "x", CONTENT);
        world_expect_quiet("unused");
        assert_int_equal(count_held(), 0);

        sync_put_pod("p", USER);
        world_expect_quiet("used");
        expect_copies("used", "needle");
        for (size_t i = 0; i < COUNT(kinds); i++)
            world_patch(TENANT, kinds[i], "ns/x", J("{'data':{'a':'needle2'}}"));
        world_run_for(MINUTE);
        expect_copies("changed", "needle2");
        assert_int_equal(count_held(), 2);

        world_delete(TENANT, &RES_PODS, "ns/p", 0);
        world_run_for(MINUTE);
        world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
        world_run_for(MINUTE);
        expect_copies("unused again", "");
        assert_int_equal(count_held(), 0);
        world_end();
    }
}

static bool refusing;

static void refuse_reads(struct world_request *request)
{
    if (refusing && request->side == TENANT && text_eq(request->key, "ns/x"))
        request->status = 503;
}

static void a_pod_waits_for_content_that_cannot_be_read(void **state UNUSED)
{
    sync_begin(0, NULL);
    world.hook = refuse_reads;
    for (size_t i = 0; i < COUNT(kinds); i++)
        sync_put(kinds[i], "x", CONTENT);
    world_settle();
    refusing = true;
    sync_put_pod("p", USER);
    world_run_for(MINUTE);
    assert_null(sync_copy(&RES_PODS, "p"));
    assert_null(sync_copy(&RES_SECRETS, "x"));
    refusing = false;
    world_run_for(MINUTE);
    expect_copies("read", "needle");
    assert_non_null(sync_copy(&RES_PODS, "p"));
    world_end();
}

static void start_controllers(void)
{
    struct controllers controllers = keeping_controllers();

    root_ca_start(&controllers);
    token_secret_start(&controllers);
    controllers.caches = all_caches_start(&controllers);
    garbage_start(&controllers);
}

static void controllers_hold_none_and_still_collect_them(void **state UNUSED)
{
    keeping_begin(0, start_controllers, NULL);
    keeping_put(&RES_SECRETS, "ns/top", "'data':{}");
    for (size_t i = 0; i < COUNT(kinds); i++)
        keeping_put(kinds[i], "ns/x",
                    "'data':{'a':'needle'},'metadata':{'uid':'u%zu','ownerReferences':"
                    "[{'apiVersion':'v1','kind':'Secret','name':'top','uid':'top'}]}",
                    i);
    world_expect_quiet("owned");
    assert_int_equal(count_held(), 0);
    world_delete(TENANT, &RES_SECRETS, "ns/top", 0);
    world_settle();
    for (size_t i = 0; i < COUNT(kinds); i++)
        expect_text("collected", keeping_names(kinds[i]), "");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(content_comes_with_the_first_user_and_goes_with_the_last),
        TEST(a_pod_waits_for_content_that_cannot_be_read),
        TEST(controllers_hold_none_and_still_collect_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
