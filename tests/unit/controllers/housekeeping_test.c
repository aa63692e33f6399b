/* The small housekeeping controllers, each under prompt and under rough delivery. */
#include "model/condition.h"
#include "support/keeping.h"

static const struct resource RANGES = {"networking.k8s.io/v1", "ServiceCIDR", "servicecidrs"},
                             ADDRESSES = {"networking.k8s.io/v1", "IPAddress", "ipaddresses"},
                             CLASSES = {"storage.k8s.io/v1", "VolumeAttributesClass",
                                        "volumeattributesclasses"};

static void start(void)
{
    struct controllers controllers = keeping_controllers();

    controllers.caches = all_caches_start(&controllers);
    ephemeral_volume_start(&controllers);
    legacy_token_cleaner_start(&controllers);
    policy_status_start(&controllers);
    pod_gc_start(&controllers);
    role_aggregation_start(&controllers);
    service_cidr_start(&controllers);
    storage_protection_start(&controllers);
}

static void begin(uint64_t seed)
{
    keeping_begin(seed, start, NULL);
    keeping_put(&RES_NODES, "n", "'spec':{}");
}

static void abandoned_pods_fail_and_go(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        begin(seed);
        keeping_put(&RES_NODES, "lost", "'spec':{}");
        keeping_put(&RES_NODES, "off",
                    "'spec':{'taints':[{'key':'node.kubernetes.io/out-of-service'}]}");
        keeping_put(&RES_PODS, "ns/fine", "'spec':{'nodeName':'n'}");
        keeping_put(&RES_PODS, "ns/nodeless",
                    "'metadata':{'finalizers':['x/y']},'spec':{'nodeName':'lost'}");
        keeping_put(&RES_PODS, "ns/stuck", "'spec':{'nodeName':'off'}");
        keeping_put(&RES_PODS, "ns/unbound", "'metadata':{'finalizers':['x/y']},'spec':{}");
        world_run_for(MINUTE);
        expect_text("before", world_take_writes(), "");
        world_delete(TENANT, &RES_NODES, "lost", 0);
        world_delete(TENANT, &RES_PODS, "ns/stuck", 30);
        world_delete(TENANT, &RES_PODS, "ns/unbound", 0);
        world_run_for(35 * SECOND);
        expect_json("within the node's grace",
                    js_select(world_list(TENANT, &RES_PODS), "[].status.phase"),
                    "['Pending','Pending','Failed']");
        world_run_for(15 * SECOND);

        const json_t *pod = world_get(TENANT, &RES_PODS, "ns/nodeless");
        assert_true(obj_deleting(pod) && js_is(pod, "status.phase", "Failed"));
        assert_true(condition_is_true(pod, "DisruptionTarget"));
        world_expect_quiet("collected");
        world_end();
    }
}

static void the_oldest_of_too_many_finished_pods_go(void **state UNUSED)
{
    begin(0);
    for (int i = 0; i < 12502; i++) {
        SCRATCH;

        keeping_put(&RES_PODS, scratch_printf("ns/p%d", i),
                    "'metadata':{'creationTimestamp':'202%d-01-01T00:00:00Z'},"
                    "'status':{'phase':'Failed','reason':'%s'}",
                    i == 77 ? 0 : 1, i == 99 ? "Evicted" : "");
    }
    expect_text("evicted, then oldest", keeping_writes(),
                "DELETE tenant pods ns/p99; DELETE tenant pods ns/p77");
    world_end();
}

static void rules_are_gathered_by_selector_and_then_name(void **state UNUSED)
{
#define ROLE(label, rules) "'metadata':{'labels':{'to':'" label "'}},'rules':[" rules "]"
#define RULE(verb) "{'verbs':['" verb "']}"
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        begin(seed);
        keeping_put(&RES_CLUSTER_ROLES, "a", ROLE("second", RULE("a") "," RULE("c")));
        keeping_put(&RES_CLUSTER_ROLES, "b", ROLE("first", RULE("b")));
        keeping_put(&RES_CLUSTER_ROLES, "c", ROLE("first", RULE("c")));
        keeping_put(&RES_CLUSTER_ROLES, "all",
                    ROLE("first", RULE("own")) ",'aggregationRule':{'clusterRoleSelectors':["
                                               "{'matchLabels':{'to':'first'}},"
                                               "{'matchLabels':{'to':'second'}}]}");
        world_settle();
        expect_json("all",
                    js_select(world_get(TENANT, &RES_CLUSTER_ROLES, "all"), "rules[].verbs[]"),
                    "['b','c','a']");
        world_delete(TENANT, &RES_CLUSTER_ROLES, "c", 0);
        world_expect_quiet("gathered");
        expect_json("less",
                    js_select(world_get(TENANT, &RES_CLUSTER_ROLES, "all"), "rules[].verbs[]"),
                    "['b','a','c']");
        world_end();
    }
}

static void storage_stays_while_it_is_used(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        begin(seed);
        keeping_put(&RES_CLAIMS, "ns/used", "'spec':{'volumeAttributesClassName':'fast'}");
        keeping_put(&RES_CLAIMS, "ns/wanted", "'spec':{}");
        keeping_put(&RES_VOLUMES, "v", "'status':{'phase':'Bound'}");
        keeping_put(&CLASSES, "fast", "'metadata':{'finalizers':['kubernetes.io/vac-protection']}");
        keeping_put(&RES_PODS, "ns/unbound",
                    "'spec':{'volumes':[{'persistentVolumeClaim':{'claimName':'wanted'}}]}");
        world_settle();
        /* Under a rough seed the claim's deletion may be heard of before the pod. */
        keeping_put(&RES_PODS, "ns/p",
                    "'spec':{'nodeName':'n','volumes':[{'persistentVolumeClaim':"
                    "{'claimName':'used'}}]}");
        world_delete(TENANT, &RES_CLAIMS, "ns/used", 0);
        world_delete(TENANT, &RES_CLAIMS, "ns/wanted", 0);
        world_delete(TENANT, &RES_VOLUMES, "v", 0);
        world_delete(TENANT, &CLASSES, "fast", 0);
        world_expect_quiet("held");
        expect_text("claims", keeping_names(&RES_CLAIMS), "used");
        expect_text("volumes", keeping_names(&RES_VOLUMES), "v");
        expect_text("classes", keeping_names(&CLASSES), "fast");
        world_delete(TENANT, &RES_PODS, "ns/p", 0);
        world_patch(TENANT, &RES_VOLUMES, "v", J("{'status':{'phase':'Released'}}"));
        world_settle();
        expect_text("claims", keeping_names(&RES_CLAIMS), "");
        expect_text("volumes", keeping_names(&RES_VOLUMES), "");
        expect_text("classes", keeping_names(&CLASSES), "");
        world_end();
    }
}

static void an_ephemeral_volume_never_takes_a_namesake(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        begin(seed);
        keeping_put(&RES_CLAIMS, "ns/p-data", "'spec':{}");
        world_settle();
        keeping_put(&RES_PODS, "ns/p",
                    "'spec':{'volumes':[{'name':'data','ephemeral':{'volumeClaimTemplate':"
                    "{'metadata':{'labels':{'a':'b'}},'spec':{'x':1}}}}]}");
        world_settle();
        expect_contains("namesake", world_take_events(), "pod is not owner");
        world_delete(TENANT, &RES_CLAIMS, "ns/p-data", 0);
        world_expect_quiet("made");

        const json_t *claim = world_get(TENANT, &RES_CLAIMS, "ns/p-data");
        expect_text("owner", js_str(obj_controller(claim), "uid"), "p");
        expect_text("label", obj_label(claim, "a"), "b");
        expect_json("spec", js_get(claim, "spec"), "{'x':1}");
        world_end();
    }
}

static void a_range_stays_while_an_address_needs_it(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        begin(seed);
        keeping_put(&RANGES, "narrow", "'spec':{'cidrs':['10.1.0.0/24']}");
        keeping_put(&RANGES, "wide", "'spec':{'cidrs':['10.1.0.0/16']}");
        keeping_put(&ADDRESSES, "10.1.0.5", "'spec':{}");
        world_settle();
        assert_true(condition_is_true(world_get(TENANT, &RANGES, "wide"), "Ready"));
        world_delete(TENANT, &RANGES, "narrow", 0);
        world_run_for(20 * SECOND);
        world_delete(TENANT, &RANGES, "wide", 0);
        world_expect_quiet("held");
        expect_json("held", js_select(world_list(TENANT, &RANGES), "[].status.conditions[].reason"),
                    "['Terminating']");
        world_delete(TENANT, &ADDRESSES, "10.1.0.5", 0);
        world_settle();
        expect_text("released", keeping_names(&RANGES), "");
        world_end();
    }
}

static void sleep_does_not_spare_a_pod_without_a_node(void **state UNUSED)
{
    begin(0);
    keeping_put(&RES_PODS, "ns/p", "'spec':{'nodeName':'lost'}");
    world_doze_for(5 * MINUTE);
    expect_text("pods", keeping_names(&RES_PODS), "");
    world_end();
}

static void put_token(const char *name, const char *labels)
{
    keeping_put(&RES_SECRETS, key_join("ns", name),
                "'type':'kubernetes.io/service-account-token','metadata':{'labels':{%s},"
                "'creationTimestamp':'2020-01-01T00:00:00Z',"
                "'annotations':{'kubernetes.io/service-account.name':'a'}}",
                labels);
}

static void a_generated_token_is_marked_after_a_year_and_deleted_after_two(void **state UNUSED)
{
#define LEGACY(label, date) "'kubernetes.io/legacy-token-" label "':'" date "'"
    begin(0);
    keeping_put(&RES_SERVICE_ACCOUNTS, "ns/a",
                "'secrets':[{'name':'idle'},{'name':'invalid'},{'name':'mounted'},{'name':'used'},"
                "{'name':'vague'}]");
    keeping_put(&RES_PODS, "ns/p", "'spec':{'volumes':[{'secret':{'secretName':'mounted'}}]}");
    put_token("by-hand", "");
    put_token("idle", LEGACY("last-used", "2028-12-31"));
    put_token("invalid", LEGACY("invalid-since", "2028-12-31"));
    put_token("mounted", "");
    put_token("used", LEGACY("last-used", "2029-01-01"));
    put_token("vague", LEGACY("last-used", "once"));
    expect_text("while uses are not tracked", keeping_writes(), "");

    keeping_put(&RES_CONFIG_MAPS,
                "kube-system/kube-apiserver-legacy-service-account-token-tracking",
                "'data':{'since':'2025-01-01'}");
    expect_text("tracked", keeping_writes(),
                "PATCH tenant secrets ns/idle; DELETE tenant secrets ns/invalid");
    expect_text("date",
                obj_label(world_get(TENANT, &RES_SECRETS, "ns/idle"),
                          "kubernetes.io/legacy-token-invalid-since"),
                "2030-01-01");
    world_expect_quiet("cleaned");
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    expect_text("no longer mounted", keeping_writes(), "PATCH tenant secrets ns/mounted");
    world_end();
}

static void a_policy_shows_its_generation_and_no_stale_check(void **state UNUSED)
{
    static const struct resource policies = {"admissionregistration.k8s.io/v1",
                                             "ValidatingAdmissionPolicy",
                                             "validatingadmissionpolicies"};

    begin(0);
    keeping_put(&policies, "p",
                "'spec':{'a':1},'status':{'observedGeneration':1,'typeChecking':{'a':1}}");
    expect_text("checked by upstream", keeping_writes(), "");
    world_patch(TENANT, &policies, "p", J("{'spec':{'a':2}}"));
    world_expect_quiet("changed");
    expect_json("status", js_get(world_get(TENANT, &policies, "p"), "status"),
                "{'observedGeneration':2}");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(abandoned_pods_fail_and_go),
        TEST(the_oldest_of_too_many_finished_pods_go),
        TEST(rules_are_gathered_by_selector_and_then_name),
        TEST(storage_stays_while_it_is_used),
        TEST(an_ephemeral_volume_never_takes_a_namesake),
        TEST(a_range_stays_while_an_address_needs_it),
        TEST(sleep_does_not_spare_a_pod_without_a_node),
        TEST(a_generated_token_is_marked_after_a_year_and_deleted_after_two),
        TEST(a_policy_shows_its_generation_and_no_stale_check),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
