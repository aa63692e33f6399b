/* Claims are made from templates once, and freed when their last pod is done. */
#include "model/devices.h"
#include "support/keeping.h"

#define CLAIMS (&RES_RESOURCE_CLAIMS)
#define FROM_TEMPLATE "'spec':{'resourceClaims':[{'name':'gpu','resourceClaimTemplateName':'t'}]}"
#define SHARING "'spec':{'nodeName':'n','resourceClaims':[{'name':'gpu','resourceClaimName':'c'}]}"
#define PROTECTED "'metadata':{'finalizers':['" DEVICES_FINALIZER "']}"
#define POD(name) "{'resource':'pods','name':'" name "','uid':'" name "'}"
#define OTHER "{'apiGroup':'a.test','resource':'things','name':'x','uid':'x'}"

static void start(void)
{
    struct controllers controllers = keeping_controllers();

    resource_claim_start(&controllers);
}

static void put_template(void)
{
    keeping_put(&RES_CLAIM_TEMPLATES, "ns/t",
                "'spec':{'metadata':{'labels':{'a':'b'}},'spec':{'devices':{'requests':[{}]}}}");
}

static const json_t *only_claim(void)
{
    world_settle();
    assert_int_equal(json_array_size(world_list(TENANT, CLAIMS)), 1);

    const json_t *claim = json_array_get(world_list(TENANT, CLAIMS), 0);
    expect_json("recorded",
                js_get(world_get(TENANT, &RES_PODS, "ns/p"), "status.resourceClaimStatuses"),
                scratch_printf("[{'name':'gpu','resourceClaimName':'%s'}]", obj_name(claim)));
    return claim;
}

static void a_pod_has_one_claim_from_its_template_until_it_ends(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        keeping_begin(seed, start, NULL);
        keeping_put(&RES_PODS, "ns/p", FROM_TEMPLATE);
        world_settle();
        if (!seed)
            expect_contains("no template", world_take_events(), "template \"t\" not found");
        put_template();

        const json_t *claim = only_claim();
        expect_json("made", js_pick(claim, "metadata.labels metadata.annotations spec"),
                    "{'metadata':{'labels':{'a':'b'},"
                    "'annotations':{'resource.kubernetes.io/pod-claim-name':'gpu'}},"
                    "'spec':{'devices':{'requests':[{}]}}}");
        assert_true(text_starts(obj_name(claim), "p-gpu-"));
        expect_text("owner", js_str(obj_controller(claim), "uid"), "p");
        world_expect_quiet("made");

        world_delete(TENANT, CLAIMS, obj_key(claim), 0);
        assert_false(text_eq(obj_uid(only_claim()), obj_uid(claim)));
        world_patch(TENANT, &RES_PODS, "ns/p", J("{'status':{'phase':'Succeeded'}}"));
        world_settle();
        expect_text("ended", keeping_names(CLAIMS), "");
        world_expect_quiet("ended");
        world_end();
    }
}

static void a_long_name_keeps_both_of_its_parts(void **state UNUSED)
{
    keeping_begin(0, start, NULL);
    put_template();
    keeping_put(&RES_PODS, scratch_printf("ns/%0100d", 0), FROM_TEMPLATE);
    world_settle();
    expect_text("prefix",
                js_str(json_array_get(world_list(TENANT, CLAIMS), 0), "metadata.generateName"),
                scratch_printf("%054d-g", 0));
    world_end();
}

static void a_claim_is_freed_by_the_end_of_its_last_user(void **state UNUSED)
{
    static const struct {
        const char *name, *reserved, *want;
        bool is_freed;
    } rows[] = {
        {"a live pod", POD("live"), "[" POD("live") "]"},
        {"one of two has ended", POD("ended") "," POD("live"), "[" POD("live") "]"},
        {"the last has ended", POD("ended"), NULL, true},
        {"it is gone", POD("gone"), NULL, true},
        {"it has a namesake", "{'resource':'pods','name':'live','uid':'earlier'}", NULL, true},
        {"a user of another kind", POD("gone") "," OTHER, "[" OTHER "]"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        keeping_begin(0, start, NULL);
        keeping_put(&RES_PODS, "ns/live", "'spec':{}");
        keeping_put(&RES_PODS, "ns/ended", "'status':{'phase':'Failed'}");
        keeping_put(CLAIMS, "ns/c", PROTECTED ",'status':{'allocation':{'a':1},'reservedFor':[%s]}",
                    rows[i].reserved);
        world_settle();

        const json_t *claim = world_get(TENANT, CLAIMS, "ns/c");
        expect_json(rows[i].name, js_get(claim, "status.reservedFor"), rows[i].want);
        expect_json(rows[i].name, js_get(claim, "status.allocation"),
                    rows[i].is_freed ? NULL : "{'a':1}");
        assert_int_equal(obj_has_finalizer(claim, DEVICES_FINALIZER), !rows[i].is_freed);
        world_expect_quiet(rows[i].name);
        world_end();
    }
}

static void a_bound_pod_shares_a_claim_and_holds_its_deletion(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        keeping_begin(seed, start, NULL);
        keeping_put(CLAIMS, "ns/c", PROTECTED ",'status':{'allocation':{'a':1}}");
        expect_text("allocated ahead", keeping_writes(), "");
        keeping_put(&RES_PODS, "ns/p", SHARING);
        world_settle();
        world_delete(TENANT, CLAIMS, "ns/c", 0);
        world_settle();
        expect_json("held", js_get(world_get(TENANT, CLAIMS, "ns/c"), "status.reservedFor"),
                    "[" POD("p") "]");
        world_delete(TENANT, &RES_PODS, "ns/p", 0);
        world_settle();
        expect_text("released", keeping_names(CLAIMS), "");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pod_has_one_claim_from_its_template_until_it_ends),
        TEST(a_long_name_keeps_both_of_its_parts),
        TEST(a_claim_is_freed_by_the_end_of_its_last_user),
        TEST(a_bound_pod_shares_a_claim_and_holds_its_deletion),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
