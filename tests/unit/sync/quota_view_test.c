/* What a tenant reads of its host namespace's quotas. */
#include "support/sync_fixture.h"

#define KEY "kube-public/sublet-quota"

static void put_quota(const char *used)
{
    world_put(HOST, &RES_RESOURCE_QUOTAS,
              J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'q'},"
                "'spec':{'hard':{'requests.cpu':'2','pods':'9'}},'status':{'used':{%s}}}",
                used));
    world_settle();
}

static const char *shown(void)
{
    return js_str(world_get(TENANT, &RES_CONFIG_MAPS, KEY), "data.q");
}

static void the_tenant_sees_its_quota_and_what_is_in_use(void **state UNUSED)
{
    EACH_SEED (seed, 0, 5) {
        sync_begin(seed, NULL);
        put_quota("");
        world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'kube-public'}}"));
        world_settle();
        expect_text("uncounted", shown(), "pods:\n  hard: \"9\"\nrequests.cpu:\n  hard: \"2\"\n");
        put_quota("'pods':'3'");
        world_patch(TENANT, &RES_CONFIG_MAPS, KEY, J("{'data':{'q':'plenty'}}"));
        world_settle();
        expect_contains("counted", shown(), "pods:\n  hard: \"9\"\n  used: \"3\"\n");
        world_expect_quiet("shown");

        world_delete(HOST, &RES_RESOURCE_QUOTAS, WORLD_HOST_NAMESPACE "/q", 0);
        world_settle();
        assert_null(world_get(TENANT, &RES_CONFIG_MAPS, KEY));
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(the_tenant_sees_its_quota_and_what_is_in_use)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
