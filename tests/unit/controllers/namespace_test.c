/* What a namespace is given, and how it is emptied. */
#include "model/condition.h"
#include "support/keeping.h"

#define MAPS (&RES_CONFIG_MAPS)

static void start(void)
{
    struct controllers controllers = keeping_controllers();

    service_account_start(&controllers);
    root_ca_start(&controllers);
}

static void start_deleting(void)
{
    struct controllers controllers = keeping_controllers();

    controllers.caches = all_caches_start(&controllers);
    namespace_start(&controllers);
}

static void put_namespace(const char *name)
{
    keeping_put(&RES_NAMESPACES, name, "'spec':{'finalizers':['kubernetes']}");
}

static const char *message_of(const char *type)
{
    return js_str(condition_find(world_get(TENANT, &RES_NAMESPACES, "ns"), type), "message");
}

static void a_live_namespace_keeps_its_account_and_root_ca(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        keeping_begin(seed, start, NULL);
        put_namespace("ns");
        put_namespace("closing");
        world_delete(TENANT, &RES_NAMESPACES, "closing", 0);
        world_settle();
        world_delete(TENANT, &RES_SERVICE_ACCOUNTS, "ns/default", 0);
        world_patch(TENANT, MAPS, "ns/kube-root-ca.crt", J("{'data':{'ca.crt':'x','b':'y'}}"));
        world_expect_quiet("repaired");
        expect_text("accounts", keeping_names(&RES_SERVICE_ACCOUNTS), "default");
        expect_json("CA", js_select(world_list(TENANT, MAPS), "[].data"),
                    "[{'ca.crt':'" KEEPING_CA "'}]");
        world_end();
    }
}

static void everything_in_it_goes_and_nothing_else(void **state UNUSED)
{
    const struct resource *kinds[] = {MAPS, &RES_WIDGETS, &RES_EVENTS, &RES_PODS};

    EACH_SEED (round, 0, KEEPING_SEEDS - 1) {
        SCRATCH;
        uint64_t seed = round + 1;

        keeping_begin(round, start_deleting, NULL);
        put_namespace("ns");
        put_namespace("other");
        for (size_t i = 0; i < COUNT(kinds); i++) {
            keeping_put(kinds[i], "other/kept", "'data':{}");
            for (uint32_t n = seeded_below(&seed, i ? 4 : 50); n > 0; n--)
                keeping_put(kinds[i], scratch_printf("ns/x%u", n), "'data':{}");
        }
        world_run_for(seeded_below(&seed, 2000));
        world_delete(TENANT, &RES_NAMESPACES, "ns", 0);
        world_run_for(30 * SECOND);
        expect_text("namespaces", keeping_names(&RES_NAMESPACES), "other");
        for (size_t i = 0; i < COUNT(kinds); i++)
            expect_text(kinds[i]->plural, keeping_names(kinds[i]), "kept");
        world_expect_quiet("deleted");
        world_end();
    }
}

static void pods_go_first_where_upstream_has_them_do_so(void **state UNUSED)
{
    static const struct {
        const char *version, *left;
    } rows[] = {{"v1.32.0", ""}, {"v1.33.0", "m"}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        keeping_begin(0, start_deleting, NULL);
        world_set_version(TENANT, rows[i].version);
        put_namespace("ns");
        keeping_put(&RES_PODS, "ns/p", "'metadata':{'finalizers':['x/y']}");
        keeping_put(MAPS, "ns/m", "'data':{}");
        world_delete(TENANT, &RES_NAMESPACES, "ns", 0);
        world_expect_quiet("held");
        expect_text(rows[i].version, keeping_names(MAPS), rows[i].left);
        expect_text("content", message_of("NamespaceContentRemaining"),
                    "Some resources are remaining: pods. has 1 resource instances");
        expect_contains("finalizers", message_of("NamespaceFinalizersRemaining"), "x/y in 1");
        world_patch(TENANT, &RES_PODS, "ns/p", J("{'metadata':{'finalizers':null}}"));
        world_settle();
        expect_text("released", keeping_names(&RES_NAMESPACES), "");
        world_end();
    }
}

static void a_broken_group_holds_it_until_it_is_mended(void **state UNUSED)
{
    keeping_begin(0, start_deleting, NULL);
    keeping_set_custom_group(CUSTOM_BROKEN);
    put_namespace("ns");
    keeping_put(MAPS, "ns/m", "'data':{}");
    keeping_put(&RES_WIDGETS, "ns/w", "'data':{}");
    world_delete(TENANT, &RES_NAMESPACES, "ns", 0);
    world_expect_quiet("broken");
    expect_text("other kinds", keeping_names(MAPS), "");
    expect_contains("cause", message_of("NamespaceDeletionDiscoveryFailure"), "example.com/v1");
    keeping_set_custom_group(CUSTOM_SERVED);
    world_settle();
    expect_text("widgets", keeping_names(&RES_WIDGETS), "");
    expect_text("namespaces", keeping_names(&RES_NAMESPACES), "");
    world_end();
}

static bool refusing;

static void break_widgets(struct world_request *request)
{
    if (refusing && text_eq(request->plural, "widgets"))
        request->status = 503;
}

static void so_does_one_that_breaks_with_objects_in_it(void **state UNUSED)
{
    keeping_begin(0, start_deleting, break_widgets);
    refusing = false;
    put_namespace("ns");
    keeping_put(&RES_WIDGETS, "ns/w", "'data':{}");
    world_settle();
    refusing = true;
    keeping_set_custom_group(CUSTOM_BROKEN);
    world_delete(TENANT, &RES_NAMESPACES, "ns", 0);
    world_run_for(MINUTE);
    expect_contains("cause", message_of("NamespaceDeletionDiscoveryFailure"), "example.com/v1");
    expect_contains("content", message_of("NamespaceContentRemaining"), "widgets.example.com");
    world_end();
}

static void refuse_one(struct world_request *request)
{
    if (refusing && text_eq(request->method, "DELETE") && text_eq(request->key, "ns/guarded")) {
        request->status = 403;
        request->message = "the webhook says no";
    }
}

static void a_refusal_is_shown_and_stops_nothing_else(void **state UNUSED)
{
    keeping_begin(0, start_deleting, refuse_one);
    refusing = true;
    put_namespace("ns");
    keeping_put(&RES_WIDGETS, "ns/guarded", "'data':{}");
    keeping_put(MAPS, "ns/m", "'data':{}");
    world_delete(TENANT, &RES_NAMESPACES, "ns", 0);
    world_run_for(MINUTE);
    expect_text("other objects", keeping_names(MAPS), "");
    expect_contains("cause", message_of("NamespaceDeletionContentFailure"), "the webhook says no");
    refusing = false;
    world_run_for(MINUTE);
    expect_text("namespaces", keeping_names(&RES_NAMESPACES), "");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_live_namespace_keeps_its_account_and_root_ca),
        TEST(everything_in_it_goes_and_nothing_else),
        TEST(pods_go_first_where_upstream_has_them_do_so),
        TEST(a_broken_group_holds_it_until_it_is_mended),
        TEST(so_does_one_that_breaks_with_objects_in_it),
        TEST(a_refusal_is_shown_and_stops_nothing_else),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
