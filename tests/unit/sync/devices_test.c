/* ResourceClaims reach the host only for granted DeviceClasses, and their status comes back. */
#include "model/devices.h"
#include "support/sync_fixture.h"
#include "sync/to_host/pod/rules.h"

#define CLAIMS (&RES_RESOURCE_CLAIMS)
#define GRANTS "{'isolation':{'deviceClasses':['gpu'],'pods':{'tolerations':['slow']}}}"
#define GPU(more) "{'name':'r','exactly':{'deviceClassName':'gpu'" more "}}"
#define USES(entry) "{'spec':{'resourceClaims':[{'name':'e'," entry "}]}}"
#define RESULT(device) "{'devices':{'results':[{'request':'r','device':'" device "'}]}}"

static void put_claim(const char *name, const char *request)
{
    sync_put(CLAIMS, name, scratch_printf("{'spec':{'devices':{'requests':[%s]}}}", request));
}

/* As the host's scheduler. */
static void allocate(const char *result, const char *pod_name)
{
    const json_t *pod = sync_copy(&RES_PODS, pod_name);

    world_patch(HOST, CLAIMS, sync_host_key("c"),
                json_pack("{s{so s[oo]}}", "status", "allocation", J("%s", result), "reservedFor",
                          devices_reservation(pod),
                          J("{'resource':'pods','name':'stranger','uid':'x'}")));
    world_settle();
}

static const char *claim_named_by(const char *pod)
{
    return js_str(json_array_get(js_get(sync_copy(&RES_PODS, pod), "spec.resourceClaims"), 0),
                  "resourceClaimName");
}

static void what_is_not_granted_stays_in_the_tenant_with_its_pod(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"{'exactly':{'deviceClassName':'nic'}}", "\"nic\" is not in isolation.deviceClasses"},
        {"{'firstAvailable':[{'deviceClassName':'gpu'},{'deviceClassName':'nic'}]}", "\"nic\""},
        {GPU(",'adminAccess':true"), "adminAccess"},
        {"{'exactly':{'deviceClassName':'nic'}}," GPU(",'adminAccess':true"), "adminAccess"},
        {GPU(",'future':1"), "exactly.future"},
        {"{'future':{}}", "requests[].future"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        sync_begin(0, J(GRANTS));
        put_claim("c", rows[i][0]);
        sync_put_pod("p", USES("'resourceClaimName':'c'"));
        world_settle();

        const char *events = world_take_events();
        assert_int_equal(count_in(events, rows[i][1]), 2);
        expect_contains(rows[i][0], events, "FailedScheduling: resourceclaim \"c\": ");
        assert_null(sync_copy(CLAIMS, "c"));
        assert_null(sync_copy(&RES_PODS, "p"));
        world_expect_quiet(rows[i][0]);
        world_end();
    }
}

static void pods_need_a_grant_for_claims_and_for_requests_by_class(void **state UNUSED)
{
    const char *claims = "{'resourceClaims':[{'name':'e'}]}";
    const char *request =
        "{'containers':[{'resources':{'limits':{'" DEVICES_RESOURCE_PREFIX "gpu':'1'}}}]}";
    const struct {
        const char *spec, *config;
        size_t violations;
    } rows[] = {
        {claims, "{'sync':{'resourceClaims':true}}", 1},
        {claims, "{'sync':{'resourceClaims':false},'isolation':{'deviceClasses':['gpu']}}", 1},
        {claims, "{'sync':{'resourceClaims':true},'isolation':{'deviceClasses':['gpu']}}", 0},
        {claims, "{'isolation':{'pods':{'resourceClaims':true}}}", 0},
        {request, "{'isolation':{'deviceClasses':['nic']}}", 1},
        {request, "{'isolation':{'deviceClasses':['gpu']}}", 0},
        {"{'overhead':{'" DEVICES_RESOURCE_PREFIX "gpu':'1'}}", "{}", 1},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        assert_int_equal(
            json_array_size(pod_violations(J("%s", rows[i].config), J("%s", rows[i].spec), "spec")),
            rows[i].violations);
}

static void only_granted_tolerations_reach_the_host(void **state UNUSED)
{
    sync_begin(0, J(GRANTS));
    put_claim("c", GPU(",'tolerations':[{'key':'slow'},{'key':'broken'},{'operator':'Exists'}]"));
    world_settle();
    expect_json("sent", js_get(sync_copy(CLAIMS, "c"), "spec.devices.requests"),
                "[" GPU(",'tolerations':[{'key':'slow'}]") "]");
    expect_contains("told", world_take_events(), "isolation.pods.tolerations");
    world_end();
}

static void an_allocation_is_shown_while_a_pod_needs_it(void **state UNUSED)
{
    EACH_SEED (seed, 0, 15) {
        sync_begin(seed, J(GRANTS));

        const json_t *pod = sync_put_pod("p", USES("'resourceClaimName':'c'"));
        world_settle();
        assert_null(sync_copy(&RES_PODS, "p"));
        put_claim("c", GPU(""));
        world_settle();
        expect_text("renamed", claim_named_by("p"), key_name(sync_host_key("c")));

        allocate(RESULT("a"), "p");
        allocate(RESULT("b"), "p");

        const json_t *claim = world_get(TENANT, CLAIMS, "ns/c");
        expect_json("shown", js_get(claim, "status"),
                    scratch_printf("{'allocation':" RESULT("b") ",'reservedFor':[%s]}",
                                   js_dump(devices_reservation(pod))));
        assert_true(obj_has_finalizer(claim, DEVICES_FINALIZER));
        world_expect_quiet("allocated");

        world_patch(HOST, CLAIMS, sync_host_key("c"), J("{'status':null}"));
        world_settle();
        claim = world_get(TENANT, CLAIMS, "ns/c");
        assert_int_equal(js_len(claim, "status") + js_len(claim, "metadata.finalizers"), 0);
        world_delete(TENANT, CLAIMS, "ns/c", 0);
        world_settle();
        assert_null(sync_copy(CLAIMS, "c"));
        world_end();
    }
}

static void record_claim(const char *name)
{
    put_claim(name, GPU(""));
    world_patch(
        TENANT, &RES_PODS, "ns/p",
        J("{'status':{'resourceClaimStatuses':[{'name':'e','resourceClaimName':'%s'}]}}", name));
    world_settle();
}

static void a_waiting_pod_follows_the_claim_that_was_made_for_it(void **state UNUSED)
{
    EACH_SEED (seed, 0, 15) {
        sync_begin(seed, J(GRANTS));
        sync_put_pod("p", USES("'resourceClaimTemplateName':'t'"));
        world_settle();
        assert_null(sync_copy(&RES_PODS, "p"));
        record_claim("first");
        expect_json("made", js_get(sync_copy(&RES_PODS, "p"), "spec.resourceClaims"),
                    scratch_printf("[{'name':'e','resourceClaimName':'%s'}]",
                                   key_name(sync_host_key("first"))));
        world_delete(TENANT, CLAIMS, "ns/first", 0);
        record_claim("second");
        expect_text("made again", claim_named_by("p"), key_name(sync_host_key("second")));
        world_expect_quiet("waiting");
        world_end();
    }
}

static void a_withdrawn_grant_takes_the_class_and_the_copies(void **state UNUSED)
{
    json_t *config = J(GRANTS);

    sync_begin(0, config);
    world_put(HOST, &RES_DEVICE_CLASSES, J("{'metadata':{'name':'gpu'},'spec':{'a':1}}"));
    world_put(HOST, &RES_DEVICE_CLASSES, J("{'metadata':{'name':'nic'},'spec':{'a':2}}"));
    put_claim("c", GPU(""));
    world_settle();
    expect_json("granted", js_select(world_list(TENANT, &RES_DEVICE_CLASSES), "[].spec"),
                "[{'a':1}]");
    assert_non_null(sync_copy(CLAIMS, "c"));

    json_array_clear(js_get(syncer.config, DEVICES_GRANTED));
    world_restart();
    world_settle();
    expect_json("classes", world_list(TENANT, &RES_DEVICE_CLASSES), "[]");
    expect_json("copies", world_list(HOST, CLAIMS), "[]");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(what_is_not_granted_stays_in_the_tenant_with_its_pod),
        TEST(pods_need_a_grant_for_claims_and_for_requests_by_class),
        TEST(only_granted_tolerations_reach_the_host),
        TEST(an_allocation_is_shown_while_a_pod_needs_it),
        TEST(a_waiting_pod_follows_the_claim_that_was_made_for_it),
        TEST(a_withdrawn_grant_takes_the_class_and_the_copies),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
