#include "support/keeping.h"

#include <string.h>

#define SLICES (&RES_ENDPOINT_SLICES)
#define READY(status) "'conditions':[{'type':'Ready','status':'" status "'}]"

static void start(void)
{
    struct controllers controllers = keeping_controllers();

    endpoints_start(&controllers);
    endpoint_slices_start(&controllers);
    endpoint_mirror_start(&controllers);
}

static void begin(uint64_t seed, const char *spec)
{
    keeping_begin(seed, start, NULL);
    keeping_put(&RES_NODES, "n", "'metadata':{'labels':{'topology.kubernetes.io/zone':'z'}}");
    keeping_put(&RES_SERVICES, "ns/web",
                "'spec':{'selector':{'app':'web'},'ipFamilies':['IPv4'],"
                "'ports':[{'port':80,'targetPort':8080,'protocol':'TCP'}]}");
    world_patch(TENANT, &RES_SERVICES, "ns/web", J("{'spec':{%s}}", spec));
}

static void put_pod(unsigned number, const char *change)
{
    const char *key = scratch_printf("ns/p%u", number);
    json_t *pod = J("{'metadata':{'namespace':'ns','name':'p%u','labels':{'app':'web'}},"
                    "'spec':{'nodeName':'n','containers':[{'ports':[{'name':'http',"
                    "'containerPort':81,'protocol':'TCP'}]}]},'status':{'phase':'Running',"
                    "'podIPs':[{'ip':'10.0.%u.%u'}]," READY("True") "}}",
                    number, number / 250, number % 250);

    js_set_str(pod, "metadata.uid", key);
    world_put(TENANT, &RES_PODS, js_merge_patch(pod, J("{%s}", change)));
}

static json_t *from_slices(const char *pattern)
{
    return js_select(world_list(TENANT, SLICES), pattern);
}

static json_t *from_endpoints(const char *pattern)
{
    return js_select(world_get(TENANT, &RES_ENDPOINTS, "ns/web"), pattern);
}

static void a_pod_is_listed_by_its_state(void **state UNUSED)
{
#define CONDITIONS(ready, serving, terminating)                                                    \
    "[{'ready':" #ready ",'serving':" #serving ",'terminating':" #terminating "}]"
#define TERMINATING                                                                                \
    "'metadata':{'deletionTimestamp':'2030-01-01T00:00:30Z','deletionGracePeriodSeconds':30}"
#define ALL "'publishNotReadyAddresses':true"
    static const struct {
        const char *name, *spec, *pod;
        size_t ready, not_ready;
        const char *conditions;
    } rows[] = {
        {"ready", "", "", 1, 0, CONDITIONS(true, true, false)},
        {"not ready", "", "'status':{" READY("False") "}", 0, 1, CONDITIONS(false, false, false)},
        {"published", ALL, "'status':{" READY("False") "}", 1, 0, CONDITIONS(true, false, false)},
        {"terminating", "", TERMINATING, 0, 0, CONDITIONS(false, true, true)},
        {"terminating, published", ALL, TERMINATING, 1, 0, CONDITIONS(true, true, true)},
        {"finished", "", "'status':{'phase':'Failed'}", 0, 0, "[]"},
        {"no address", "", "'status':{'podIPs':null}", 0, 0, "[]"},
        {"other family", "'ipFamilies':['IPv6']", "", 0, 0, "[]"},
        {"other labels", "'selector':{'tier':'x'}", "", 0, 0, "[]"},
        {"no ports", "'clusterIP':'None','ports':null", "", 1, 0, CONDITIONS(true, true, false)},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, rows[i].spec);
        put_pod(1, rows[i].pod);
        world_expect_quiet(rows[i].name);
        expect_json(rows[i].name, from_slices("[].endpoints[].conditions"), rows[i].conditions);
        assert_int_equal(json_array_size(from_slices("[]")), 1);
        assert_int_equal(json_array_size(from_endpoints("subsets[].addresses[]")), rows[i].ready);
        assert_int_equal(json_array_size(from_endpoints("subsets[].notReadyAddresses[]")),
                         rows[i].not_ready);
        world_end();
    }
}

static void named_ports_split_pods_and_families_split_slices(void **state UNUSED)
{
    begin(0, "'ipFamilies':['IPv4','IPv6'],'trafficDistribution':'PreferClose',"
             "'ports':[{'name':'a','targetPort':'http','protocol':'TCP'}]");
    put_pod(1, "'spec':{'hostname':'h','subdomain':'web'}");
    put_pod(2, "'spec':{'containers':[{'ports':[{'name':'http','containerPort':82,"
               "'protocol':'TCP'}]}]}");
    world_expect_quiet("split");
    expect_json("ports", from_endpoints("subsets[].ports[].port"), "[81,82]");
    expect_json("hostname", from_slices("[].endpoints[].hostname"), "['h']");
    expect_json("hints", from_slices("[].endpoints[].hints.forZones[].name"), "['z','z']");
    assert_int_equal(json_array_size(from_slices("[]")), 3);
    world_end();
}

static void put_zoned_node(char zone, const char *cpu)
{
    keeping_put(&RES_NODES, scratch_printf("%c", zone),
                "'metadata':{'labels':{'topology.kubernetes.io/zone':'%c'}},"
                "'status':{'allocatable':{'cpu':'%s'}," READY("True") "}",
                zone, cpu);
}

static const char *served_zones(void)
{
    json_t *zones = from_slices("[].endpoints[].hints.forZones[].name");

    js_sort_by(zones, "");
    return js_join(zones, "");
}

static void automatic_hints_follow_the_cpu_of_the_zones(void **state UNUSED)
{
    static const struct {
        const char *cpu_of_a, *homes, *served, *event;
    } rows[] = {
        {"1", "aabb", "aabb", "TopologyAwareHintsEnabled"},
        {"1", "aaaa", "aabb", "TopologyAwareHintsEnabled"},
        {"3", "abbb", "aaab", "TopologyAwareHintsEnabled"},
        {"1", "aaabbbb", "aaabbbb", "TopologyAwareHintsEnabled"},
        {"1", "a", "", "Insufficient number of endpoints (1 endpoints, 2 zones)"},
        {"1", "aab", "", "overload threshold (3 endpoints, 2 zones)"},
        {"0", "aabb", "", "Insufficient Node information"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, "");
        world_patch(
            TENANT, &RES_SERVICES, "ns/web",
            J("{'metadata':{'annotations':{'service.kubernetes.io/topology-mode':'Auto'}}}"));
        put_zoned_node('a', rows[i].cpu_of_a);
        put_zoned_node('b', "1");
        for (unsigned at = 0; rows[i].homes[at]; at++)
            put_pod(at, scratch_printf("'spec':{'nodeName':'%c'}", rows[i].homes[at]));
        world_settle();
        expect_text(rows[i].homes, served_zones(), rows[i].served);
        expect_contains(rows[i].homes, world_take_events(), rows[i].event);
        world_expect_quiet(rows[i].homes);

        world_patch(TENANT, &RES_NODES, "b", J("{'status':{" READY("False") "}}"));
        world_settle();
        expect_text("with one zone left", served_zones(), "");
        world_end();
    }
}

static void one_change_is_one_write_and_keeps_the_order(void **state UNUSED)
{
    begin(0, "");
    for (unsigned number = 3; number > 0; number--) {
        put_pod(number, "");
        world_settle();
    }
    world_take_writes();

    const char *write = scratch_printf("PATCH tenant endpointslices ns/%s", keeping_names(SLICES));
    world_delete(TENANT, &RES_PODS, "ns/p2", 30);
    const char *writes = keeping_writes();
    assert_int_equal(strlen(writes), strlen(write) + strlen("; PATCH tenant endpoints ns/web"));
    expect_contains("terminating", writes, write);
    put_pod(4, "'metadata':{'labels':{'app':'other'}}");
    world_patch(TENANT, &RES_PODS, "ns/p2", J("{'status':{'message':'stopping'}}"));
    expect_text("unrelated changes", keeping_writes(), "");
    expect_json("order", from_slices("[].endpoints[].targetRef.name"), "['p3','p2','p1']");
    world_end();
}

static void a_flapping_pod_is_always_followed(void **state UNUSED)
{
    begin(0, "");
    for (int turn = 0; turn < 20; turn++) {
        put_pod(1, turn % 2 ? "" : "'status':{" READY("False") "}");
        world_run_for(SECOND);
        expect_json("slice", from_slices("[].endpoints[].conditions.ready"),
                    turn % 2 ? "[true]" : "[false]");
        assert_int_equal(json_array_size(from_endpoints("subsets[].addresses[]")), turn % 2);
    }
    world_end();
}

static void published_addresses_do_not_follow_readiness(void **state UNUSED)
{
    begin(0, ALL);
    put_pod(1, "");
    keeping_writes();
    put_pod(1, "'status':{" READY("False") "}");
    assert_null(strstr(keeping_writes(), "tenant endpoints "));
    world_end();
}

static void a_large_service_is_spread_and_truncated(void **state UNUSED)
{
    begin(0, "");
    for (unsigned number = 0; number < 1001; number++)
        put_pod(number, "");
    keeping_writes();
    assert_int_equal(json_array_size(from_slices("[]")), 11);
    assert_int_equal(json_array_size(from_slices("[].endpoints[]")), 1001);
    assert_int_equal(json_array_size(from_endpoints("subsets[].addresses[]")), 1000);
    expect_contains("mark", js_dump(from_endpoints("metadata.annotations")), "truncated");
    put_pod(7, "'status':{" READY("False") "}");

    const char *first = strstr(keeping_writes(), "endpointslices");
    assert_non_null(first);
    assert_null(strstr(first + 1, "endpointslices"));
    world_end();
}

static void hand_written_endpoints_are_mirrored_and_spared(void **state UNUSED)
{
    begin(0, "'selector':null");
    keeping_put(&RES_ENDPOINTS, "ns/early", "'subsets':[{'addresses':[{'ip':'10.1.0.9'}]}]");
    keeping_put(&RES_ENDPOINTS, "ns/web",
                "'subsets':[{'addresses':[{'ip':'10.1.0.1'},{'ip':'FD00::0001'},{'ip':'bad'}],"
                "'notReadyAddresses':[{'ip':'10.1.0.2'}],'ports':[{'port':1}]}]");
    world_expect_quiet("mirrored");
    json_t *addresses = from_slices("[].endpoints[].addresses[]");
    js_sort_by(addresses, "");
    expect_json("addresses", addresses, "['10.1.0.1','10.1.0.2','fd00::1']");
    world_patch(TENANT, &RES_ENDPOINTS, "ns/web",
                J("{'metadata':{'labels':{'endpointslice.kubernetes.io/skip-mirror':'true'}}}"));
    world_settle();
    expect_text("skipped", keeping_names(SLICES), "");
    world_delete(TENANT, &RES_SERVICES, "ns/web", 0);
    world_settle();
    expect_text("after the Service", keeping_names(&RES_ENDPOINTS), "early");
    world_end();
}

static void any_history_ends_with_the_live_pods(void **state UNUSED)
{
    EACH_SEED (round, 1, KEEPING_SEEDS) {
        SCRATCH;
        uint64_t seed = round;

        begin(round, "");
        for (int step = 0; step < 30; step++) {
            unsigned number = seeded_below(&seed, 8);

            if (seeded_below(&seed, 3))
                put_pod(number, "");
            else
                world_delete(TENANT, &RES_PODS, scratch_printf("ns/p%u", number), 0);
            if (!seeded_below(&seed, 8))
                world_patch(TENANT, &RES_SERVICES, "ns/web",
                            J("{'spec':{'ports':[{'targetPort':%d}]}}", step + 1));
            world_run_for(seeded_below(&seed, 200));
        }
        world_expect_quiet("churned");

        const char *want = js_dump(js_select(world_list(TENANT, &RES_PODS), "[].metadata.name"));
        json_t *sliced = from_slices("[].endpoints[].targetRef.name");
        js_sort_by(sliced, "");
        expect_text("slices", js_dump(sliced), want);
        expect_text("Endpoints", js_dump(from_endpoints("subsets[].addresses[].targetRef.name")),
                    want);
        world_end();
    }
}

static void any_history_ends_with_a_true_mirror(void **state UNUSED)
{
    EACH_SEED (round, 1, KEEPING_SEEDS) {
        SCRATCH;
        uint64_t seed = round;
        json_t *written = NULL;

        begin(round, "");
        world_delete(TENANT, &RES_SERVICES, "ns/web", 0);
        keeping_put(&RES_SERVICES, "ns/hand", "'spec':{}");
        for (int step = 0; step < 20; step++) {
            written = keeping_put(
                &RES_ENDPOINTS, "ns/hand",
                "'subsets':[{'addresses':[{'ip':'10.0.0.%u'}],'ports':[{'port':%u}]},"
                "{'addresses':[{'ip':'fd00::%u'}],'ports':[{'port':9}]}]",
                seeded_below(&seed, 4), 1 + seeded_below(&seed, 3), 1 + seeded_below(&seed, 3));
            if (!seeded_below(&seed, 5))
                world_delete(TENANT, SLICES, obj_key(json_array_get(world_list(TENANT, SLICES), 0)),
                             0);
            world_run_for(seeded_below(&seed, 200));
        }
        world_expect_quiet("mirrored");

        json_t *mirrored = from_slices("[].endpoints[].addresses[]");
        js_sort_by(mirrored, "");
        expect_text("addresses", js_dump(mirrored),
                    js_dump(js_select(written, "subsets[].addresses[].ip")));
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pod_is_listed_by_its_state),
        TEST(named_ports_split_pods_and_families_split_slices),
        TEST(automatic_hints_follow_the_cpu_of_the_zones),
        TEST(one_change_is_one_write_and_keeps_the_order),
        TEST(a_flapping_pod_is_always_followed),
        TEST(published_addresses_do_not_follow_readiness),
        TEST(a_large_service_is_spread_and_truncated),
        TEST(hand_written_endpoints_are_mirrored_and_spared),
        TEST(any_history_ends_with_the_live_pods),
        TEST(any_history_ends_with_a_true_mirror),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
