/* The host names that the manager grants. */
#include "spec/hostname_patterns.h"
#include "support/fleet_fixture.h"

static void begin_granting(const char *pattern)
{
    begin(0, scratch_printf("{'config':{'isolation':{'hostnames':['%s']}}}", pattern), NULL);
}

static void put_at(const char *key)
{
    world_put(TENANT, &RES_VIRTUAL_CLUSTERS,
              J("{'metadata':{'namespace':'%s','name':'%s'},'spec':{'clusterVersionName':'1.33'}}",
                key_namespace(key), key_name(key)));
    world_settle();
}

static const json_t *names_of(const char *key)
{
    const char *namespace =
        js_str(world_get(TENANT, &RES_VIRTUAL_CLUSTERS, key), "status.clusterNamespace");

    return js_get(
        objects_settings(world_get(TENANT, &RES_CONFIG_MAPS, key_join(namespace, OWN_NAME))),
        HOSTNAMES_KEY);
}

static void no_two_tenants_share_a_name_by_a_pattern(void **state UNUSED)
{
    static const struct {
        const char *pattern, *first, *second, *firsts, *seconds;
    } rows[] = {
        {"*.{name}.test", "b/blue", "a/green", "['*.blue.test']", "['*.green.test']"},
        {"*.{name}.test", "b/blue", "a/blue", "['*.blue.test']", "[]"},
        {"*.{name}.{namespace}.test", "b/x", "a/x", "['*.x.b.test']", "['*.x.a.test']"},
        {"{name}-{namespace}.test", "c/a-b", "b-c/a", "['a-b-c.test']", "[]"},
        {"*-{name}.test", "a/x-blue", "a/blue", "['*-x-blue.test']", "[]"},
        {"*.shared.test", "b/blue", "a/blue", "['*.shared.test']", "['*.shared.test']"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_granting(rows[i].pattern);
        put_at(rows[i].first);
        put_at(rows[i].second);
        expect_json(rows[i].pattern, names_of(rows[i].first), rows[i].firsts);
        expect_json(rows[i].pattern, names_of(rows[i].second), rows[i].seconds);
        assert_int_equal(count_in(world_take_events(), "HostnamesTaken"),
                         text_eq(rows[i].seconds, "[]"));
        world_expect_quiet(rows[i].pattern);
        world_end();
    }
}

static void names_pass_on_when_their_holder_is_gone(void **state UNUSED)
{
    begin_granting("*.{name}.test");
    put("{}");
    put_at("other/blue");
    delete_cluster();
    expect_json("passed on", names_of("other/blue"), "['*.blue.test']");
    world_end();
}

static void the_api_has_only_a_name_that_is_granted(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{'expose':{'ingress':{'host':'bank.test'}}}");
    expect_state("no grant", "Error Forbidden: spec.expose.ingress.host outside");
    change("{'config':{'isolation':{'hostnames':['bank.test']}}}");
    expect_state("its own grant", "Error Forbidden");
    world_end();

    begin_granting("*.{name}.test");
    put("{'expose':{'ingress':{'host':'api.green.test'}}}");
    expect_state("another's", "Error Forbidden");
    change("{'expose':{'ingress':{'host':'api.blue.test'}}}");
    expect_state("granted", "Pending Starting");
    world_end();
}

static void a_name_that_the_api_has_already_stays(void **state UNUSED)
{
    begin(0, "{}", "expose.ingress.host");
    put("{'expose':{'ingress':{'host':'old.test'}}}");
    policy.allowed = NULL;
    world_restart();
    change("{'sleepAfter':'1h'}");
    expect_state("as before", "Pending Starting");
    change("{'expose':{'ingress':{'host':'new.test'}}}");
    expect_state("another", "Error Forbidden");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(no_two_tenants_share_a_name_by_a_pattern),
        TEST(names_pass_on_when_their_holder_is_gone),
        TEST(the_api_has_only_a_name_that_is_granted),
        TEST(a_name_that_the_api_has_already_stays),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
