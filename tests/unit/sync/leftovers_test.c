/* What the host is left with when a custom resource, a namespace or a kind's sync goes. */
#include "support/sync_fixture.h"
#include "sync/kinds.h"

#define WIDGETS                                                                                    \
    "{'toHost':{'customResources':[{'apiVersion':'a.test/v1','kind':'Widget',"                     \
    "'madeSecrets':['spec.out']}]},'isolation':{'hostnames':['*'],'storageClasses':['fast'],"      \
    "'network':{'fence':true}}}"
#define ASKER "{'spec':{'out':'key'}}"
#define USER "{'spec':{'volumes':[{'name':'v','secret':{'secretName':'key'}}]}}"

static const struct resource widgets = {"a.test/v1", "Widget", "widgets", true};

static void begin(void)
{
    sync_begin(0, J(WIDGETS));
    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'kube-system'}}"));
    world_settle();
}

static void end_quietly(const char *name)
{
    world_expect_quiet(name);
    world_end();
}

static void put(const struct resource *resource, const char *name, const char *fields)
{
    sync_put(resource, name, fields);
    world_settle();
}

/* As if the store had never had it. */
static void forget(const struct resource *resource, const char *key)
{
    world_patch(TENANT, resource, key, J("{'metadata':{'finalizers':null}}"));
    world_delete(TENANT, resource, key, 0);
}

static void issue_key(void)
{
    world_put(HOST, &RES_SECRETS,
              obj_new(&RES_SECRETS, WORLD_HOST_NAMESPACE, key_name(sync_host_key("key"))));
    world_settle();
}

static void replace_namespace(void)
{
    world_run_for(MINUTE);
    world_delete(TENANT, &RES_SECRETS, "ns/key", 0);
    world_delete(TENANT, &RES_NAMESPACES, "ns", 0);
    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'ns'}}"));
}

static void a_custom_resource_goes_only_for_a_deletion_that_was_seen(void **state UNUSED)
{
    begin();
    put(&widgets, "deleted", "{}");
    put(&widgets, "unknown", "{}");
    put(&widgets, "unlisted", "{}");
    forget(&widgets, "ns/unlisted");
    world_settle();
    world_sleep();
    world_delete(TENANT, &widgets, "ns/deleted", 0);
    forget(&widgets, "ns/unknown");
    world_wake();
    world_settle();
    assert_null(sync_copy(&widgets, "deleted"));
    assert_true(sync_copy(&widgets, "unknown") && sync_copy(&widgets, "unlisted"));
    expect_json("tenant", world_list(TENANT, &widgets), "[]");
    end_quietly("custom");
}

static void forbid_widgets(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->plural, "widgets"))
        request->status = 403;
}

static void a_kind_that_the_host_withholds_holds_up_no_deletion(void **state UNUSED)
{
    begin();
    put(&widgets, "x", "{}");
    world.hook = forbid_widgets;
    world_restart();
    world_delete(TENANT, &widgets, "ns/x", 0);
    world_settle();
    assert_null(world_get(TENANT, &widgets, "ns/x"));
    world.hook = NULL;
    world_run_for(10 * MINUTE);
    assert_null(sync_copy(&widgets, "x"));
    end_quietly("rights are back");
}

static void a_kind_that_is_turned_off_loses_its_copies_unless_they_hold_data(void **state UNUSED)
{
    static const struct {
        const struct resource *resource;
        const char *spec;
        bool stays;
    } rows[] = {
        {&RES_INGRESSES, "{'rules':[{'host':'a.test'}]}"},
        {&RES_NETWORK_POLICIES, "{}"},
        {&RES_DISRUPTION_BUDGETS, "{}"},
        {&RES_CLAIMS, "{'storageClassName':'fast'}", true},
        {&RES_SNAPSHOTS, "{}", true},
        {&widgets, "{}", true},
    };

    begin();
    for (size_t i = 0; i < COUNT(rows); i++) {
        world_put(HOST, rows[i].resource, obj_new(rows[i].resource, WORLD_HOST_NAMESPACE, "its"));
        put(rows[i].resource, "x", scratch_printf("{'spec':%s}", rows[i].spec));
        assert_non_null(sync_copy(rows[i].resource, "x"));
    }
    JS_EACH_KEY (kind, value, js_copy(js_get(syncer.config, "sync")))
        js_set(js_get(syncer.config, "sync"), kind, json_false());
    js_del((json_t *)syncer.config, "toHost");
    world_restart();
    world_expect_quiet("turned off");
    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_int_equal(json_array_size(world_list(HOST, rows[i].resource)), 1 + rows[i].stays);
        world_delete(TENANT, rows[i].resource, "ns/x", 0);
        world_settle();
        assert_null(world_get(TENANT, rows[i].resource, "ns/x"));
        assert_int_equal(json_array_size(world_list(HOST, rows[i].resource)), 1 + rows[i].stays);
    }
    end_quietly("deleted");
}

static void an_issued_secret_goes_with_the_last_use_of_it(void **state UNUSED)
{
    begin();
    put(&widgets, "x", ASKER);
    issue_key();
    world_delete(TENANT, &widgets, "ns/x", 0);
    world_expect_quiet("still shown");
    assert_non_null(sync_copy(&RES_SECRETS, "key"));
    world_sleep();
    world_delete(TENANT, &RES_SECRETS, "ns/key", 0);
    world_wake();
    world_settle();
    assert_null(sync_copy(&RES_SECRETS, "key"));
    end_quietly("unused");
}

static void a_later_namespace_is_not_given_an_earlier_ones_secret(void **state UNUSED)
{
    for (int was_shown = 0; was_shown < 2; was_shown++) {
        begin();
        if (was_shown)
            put(&widgets, "x", ASKER);
        issue_key();
        world_delete(TENANT, &widgets, "ns/x", 0);
        world_settle();
        world_sleep();
        replace_namespace();
        sync_put(&widgets, "x", ASKER);
        sync_take_writes();
        world_wake();
        world_settle();
        expect_text(
            "writes", sync_take_writes(),
            "DELETE host secrets key-ns; PATCH tenant widgets ns/x; POST host widgets x-ns");
        issue_key();
        assert_non_null(world_get(TENANT, &RES_SECRETS, "ns/key"));
        end_quietly("issued anew");
    }
}

static void the_secret_of_a_kept_resource_is_neither_deleted_nor_given_away(void **state UNUSED)
{
    begin();
    put(&widgets, "x", ASKER);
    issue_key();
    world_sleep();
    forget(&widgets, "ns/x");
    replace_namespace();
    world_wake();
    put(&widgets, "y", ASKER);
    sync_put_pod("p", USER);
    world_expect_quiet("held");
    assert_true(sync_copy(&RES_SECRETS, "key") && !world_get(TENANT, &RES_SECRETS, "ns/key"));
    assert_true(!sync_copy(&RES_PODS, "p") && !sync_copy(&widgets, "y"));

    world_patch(HOST, &RES_SECRETS, sync_host_key("key"),
                J("{'metadata':{'annotations':{'sublet.dev/namespace-uid':'%s'}}}",
                  obj_uid(world_get(TENANT, &RES_NAMESPACES, "ns"))));
    world_run_for(MINUTE);
    assert_true(sync_copy(&RES_PODS, "p") && world_get(TENANT, &RES_SECRETS, "ns/key"));
    end_quietly("handed over");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_custom_resource_goes_only_for_a_deletion_that_was_seen),
        TEST(a_kind_that_the_host_withholds_holds_up_no_deletion),
        TEST(a_kind_that_is_turned_off_loses_its_copies_unless_they_hold_data),
        TEST(an_issued_secret_goes_with_the_last_use_of_it),
        TEST(a_later_namespace_is_not_given_an_earlier_ones_secret),
        TEST(the_secret_of_a_kept_resource_is_neither_deleted_nor_given_away),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
