/* The tests play the host's garbage collector. */
#include "contract/own_objects.h"
#include "support/sync_fixture.h"

#define RUNNING_KEY WORLD_HOST_NAMESPACE "/" OWN_RUNNING

static void put_owner(const char *name)
{
    json_t *owner = obj_new(&RES_CONFIG_MAPS, WORLD_HOST_NAMESPACE, name);

    js_set_str(owner, "metadata.creationTimestamp", clock_format(clock_now()));
    world_put(HOST, &RES_CONFIG_MAPS, owner);
}

static void begin(void)
{
    sync_has_owners = true;
    sync_begin(0, J("{'isolation':{'storageClasses':['*','']}}"));
    put_owner(OWN_NAME);
    put_owner(OWN_RUNNING);
    put_owner(OWN_VOLUMES);
    world_run_for(MINUTE);
}

static void expect_owner(const struct resource *resource, const char *name, const char *owner)
{
    const json_t *stored = world_get(HOST, &RES_CONFIG_MAPS, key_join(WORLD_HOST_NAMESPACE, owner));

    expect_json(resource->kind,
                js_select(sync_copy(resource, name), "metadata.ownerReferences[].uid"),
                scratch_printf("['%s']", obj_uid(stored)));
}

static void run_on_host(const char *name)
{
    const char *now = clock_format(clock_now());

    world_patch(HOST, &RES_PODS, sync_host_key(name),
                J("{'spec':{'nodeName':'n1'},'status':{'phase':'Running','startTime':'%s',"
                  "'containerStatuses':[{'name':'app','state':{'running':{'startedAt':'%s'}}}]}}",
                  now, now));
    world_settle();
}

static void each_copy_has_the_owner_of_its_kind(void **state UNUSED)
{
    begin();
    sync_put(&RES_CONFIG_MAPS, "c", "{}");
    sync_put(&RES_CLAIMS, "v", "{'spec':{}}");
    sync_put_pod("p", "{'spec':{'volumes':[{'name':'c','configMap':{'name':'c'}}]}}");
    world_settle();
    expect_owner(&RES_PODS, "p", OWN_RUNNING);
    expect_json("claim", js_select(sync_copy(&RES_CLAIMS, "v"), "metadata.ownerReferences[].name"),
                "['" OWN_VOLUMES "','" OWN_NAME "']");
    expect_owner(&RES_CONFIG_MAPS, "c", OWN_NAME);
    sync_take_writes();
    world_expect_quiet("owned");
    world_end();
}

static void a_claim_is_given_an_owner_that_is_made_again(void **state UNUSED)
{
    begin();
    sync_put(&RES_CLAIMS, "v", "{'spec':{}}");
    world_settle();

    const json_t *owners = js_get(sync_copy(&RES_CLAIMS, "v"), "metadata.ownerReferences");
    world_delete(HOST, &RES_CONFIG_MAPS, WORLD_HOST_NAMESPACE "/" OWN_VOLUMES, 0);
    world_settle();
    world_patch(HOST, &RES_CLAIMS, sync_host_key("v"),
                J("{'metadata':{'ownerReferences':[%s]}}", js_dump(json_array_get(owners, 1))));
    world_settle();
    expect_owner(&RES_CLAIMS, "v", OWN_NAME);

    put_owner(OWN_VOLUMES);
    world_put(HOST, &RES_CLAIMS, obj_new(&RES_CLAIMS, WORLD_HOST_NAMESPACE, OWN_NAME));
    world_settle();
    expect_json("all three",
                js_select(sync_copy(&RES_CLAIMS, "v"), "metadata.ownerReferences[].kind"),
                "['ConfigMap','ConfigMap','PersistentVolumeClaim']");
    world_expect_quiet("owned again");
    world_end();
}

static void only_a_bare_pod_that_wants_restarts_comes_back(void **state UNUSED)
{
    static const struct {
        const char *name, *fields;
        bool comes_back;
    } rows[] = {
        {"bare", "{'spec':{'restartPolicy':'Always'}}", true},
        {"once", "{'spec':{'restartPolicy':'Never'}}", false},
        {"kept",
         "{'metadata':{'ownerReferences':[{'kind':'ReplicaSet','name':'r','uid':'u',"
         "'controller':true}]},'spec':{'restartPolicy':'Always'}}",
         false},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin();
        sync_put_pod("p", rows[i].fields);
        world_settle();
        run_on_host("p");
        sync_take_writes();

        world_delete(HOST, &RES_CONFIG_MAPS, RUNNING_KEY, 0);
        world_settle();
        world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
        world_run_for(2 * MINUTE);
        assert_non_null(world_get(TENANT, &RES_PODS, "ns/p"));
        assert_null(sync_copy(&RES_PODS, "p"));

        put_owner(OWN_RUNNING);
        world_restart();
        world_settle();
        assert_int_equal(sync_copy(&RES_PODS, "p") != NULL, rows[i].comes_back);
        assert_int_equal(world_get(TENANT, &RES_PODS, "ns/p") != NULL, rows[i].comes_back);
        world_end();
    }
}

static void a_pod_that_is_lost_without_a_pause_never_runs_again(void **state UNUSED)
{
    begin();
    sync_put_pod("p", "{'spec':{'restartPolicy':'Always'}}");
    world_settle();
    run_on_host("p");
    world_sleep();
    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    world_wake();
    world_restart();
    world_settle();
    assert_null(sync_copy(&RES_PODS, "p"));
    assert_null(world_get(TENANT, &RES_PODS, "ns/p"));
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_copy_has_the_owner_of_its_kind),
        TEST(a_claim_is_given_an_owner_that_is_made_again),
        TEST(only_a_bare_pod_that_wants_restarts_comes_back),
        TEST(a_pod_that_is_lost_without_a_pause_never_runs_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
