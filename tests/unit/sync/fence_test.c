/* What the fence and a tenant's policies let through on the host. */
#include "base/digest.h"
#include "net/cidr.h"
#include "support/seeds.h"
#include "support/sync_fixture.h"
#include "sync/to_host/policy/host_ranges.h"
#include "sync/to_host/policy/peers.h"
#include "sync/to_host/service/network.h"

#define TCP(port) "{'protocol':'TCP','port':" port "}"
#define SERVICE_PORTS                                                                              \
    "'selector':{'app':'web'},'ports':[{'name':'a','protocol':'TCP','port':80,'targetPort':8080}," \
    "{'name':'b','protocol':'TCP','port':81,'targetPort':'admin'}]"

static json_t *host_policy(const char *prefix)
{
    JS_EACH (policy, world_list(HOST, &RES_NETWORK_POLICIES))
        if (text_starts(obj_name(policy), prefix))
            return policy;
    return NULL;
}

static bool admits(const json_t *peers, const char *ip)
{
    JS_EACH (peer, peers)
        if (cidr_contains(js_str(peer, "ipBlock.cidr"), ip) &&
            !cidr_list_contains(js_get(peer, "ipBlock.except"), ip))
            return true;
    return false;
}

static bool may_leave_for(const char *ip)
{
    return admits(js_select(host_policy("fence-out"), "spec.egress[].to[]"), ip);
}

static bool may_come_from(const char *ip)
{
    return admits(js_select(host_policy("fence-in"), "spec.ingress[].from[]"), ip);
}

static void put_service(const char *fields)
{
    sync_put(&RES_SERVICES, "web", scratch_printf("{'spec':{" SERVICE_PORTS ",%s}}", fields));
    world_settle();
}

static json_t *put_policy(const char *rule)
{
    sync_put(&RES_NETWORK_POLICIES, "x",
             scratch_printf("{'spec':{'policyTypes':['Ingress'],'ingress':[%s]}}", rule));
    world_settle();
    return sync_copy(&RES_NETWORK_POLICIES, "x");
}

static void end_quietly(const char *name)
{
    world_take_writes();
    world_expect_quiet(name);
    world_end();
}

static void each_direction_has_its_own_allowed_ranges(void **state UNUSED)
{
    sync_begin(0, J("{'isolation':{'network':{'allowEgress':['169.254.170.23','fd00:ec2::23'],"
                    "'allowIngress':['10.1.2.3/16']}}}"));
    assert_true(may_leave_for("169.254.170.23") && may_leave_for("fd00:ec2::23"));
    assert_true(may_leave_for("1.1.1.1") && may_come_from("10.1.0.1"));
    assert_false(may_come_from("169.254.170.23") || may_come_from("10.2.0.1"));

    const char *closed =
        "169.254.169.254 168.63.129.16 240.1.2.3 198.18.0.1 10.1.0.1 fd00:ec2::254";
    for (const char *ip; (ip = text_next(&closed, ' '));)
        assert_false(may_leave_for(ip));
    end_quietly("allowed");
}

static const char *random_range(void)
{
    return scratch_printf("10.0.0.%d/%d", (int)random_below(256), 24 + (int)random_below(5));
}

static json_t *random_ranges(void)
{
    json_t *ranges = json_array();

    for (size_t count = random_below(3); count--;)
        json_array_append(ranges, js_string(random_range()));
    return ranges;
}

static void expect_valid(const json_t *block)
{
    const char *range = js_str(block, "cidr");

    expect_text("masked", range, cidr_narrow(range, 0, NULL));
    JS_EACH (item, js_get(block, "except")) {
        const char *hole = js_str(item, "");

        expect_text("masked", hole, cidr_narrow(hole, 0, NULL));
        assert_true(cidr_contains(range, hole) && !cidr_contains(hole, range));
    }
}

static void a_block_admits_just_what_is_asked_for_and_open(void **state UNUSED)
{
    EACH_SEED (seed, 1, 5) {
        sync_begin(seed, NULL);
        for (int round = 0; round < 60; round++) {
            SCRATCH;
            json_t *blocked = random_ranges(), *allowed = random_ranges(), *peers = json_array();
            json_t *block = json_pack("{ss so}", "cidr", random_range(), "except", random_ranges());
            const json_t *asked = json_pack("[{so}]", "ipBlock", block);
            const struct syncer own = {
                .config = json_pack("{s{s{so}}}", "isolation", "network", "allowEgress", allowed)};

            peers_add_block(&own, EGRESS, blocked, peers, block);
            JS_EACH (peer, peers)
                expect_valid(js_get(peer, "ipBlock"));
            for (int last = 0; last < 256; last += 16) {
                const char *ip = scratch_printf("10.0.0.%d", last);

                assert_int_equal(admits(peers, ip),
                                 admits(asked, ip) && (!cidr_list_contains(blocked, ip) ||
                                                       cidr_list_contains(allowed, ip)));
            }
        }
        world_end();
    }
}

static void only_the_hosts_families_are_named_and_its_services_are_blocked(void **state UNUSED)
{
    sync_begin(0, NULL);
    for (int is_dual = 0; is_dual < 2; is_dual++) {
        struct syncer own = syncer;

        own.network = &(struct host_network){
            J(is_dual ? "['34.118.224.0/20','2600:1::/112']" : "['34.118.224.0/20']")};

        const json_t *peers = peers_everyone(&own, EGRESS, host_ranges_blocked(&own));
        assert_int_equal(js_find(peers, "ipBlock.cidr", "::/0") != NULL, is_dual);
        assert_false(admits(peers, "34.118.224.1") || admits(peers, "2600:1::1"));
        assert_true(admits(peers, "34.118.240.1"));
    }
    world_end();
}

static void the_hosts_public_ranges_are_blocked_once_they_are_seen(void **state UNUSED)
{
    sync_begin(0, NULL);
    put_policy("{'from':[{'ipBlock':{'cidr':'1.0.0.0/8'}}]}");
    world_take_writes();
    world_put(HOST, &RES_NODES, J("{'metadata':{'name':'a'},'spec':{'podCIDRs':['10.1.0.0/24']}}"));
    world_settle();
    expect_text("a private node", world_take_writes(), "POST tenant nodes a");

    world_put(HOST, &RES_NODES,
              J("{'metadata':{'name':'b'},'spec':{'podCIDRs':['1.2.0.0/16']},'status':{'addresses':"
                "[{'type':'InternalIP','address':'1.3.0.1'}]}}"));
    sync_put_pod("p", "{}");
    world_settle();
    world_patch(HOST, &RES_PODS, sync_host_key("p"),
                J("{'status':{'podIPs':[{'ip':'2600:2::7'}]}}"));
    world_settle();
    assert_false(may_leave_for("1.2.9.9") || may_leave_for("1.3.0.1") ||
                 may_leave_for("2600:2::8"));
    assert_true(may_leave_for("1.3.0.2") && may_leave_for("2600:3::8"));
    expect_json("policy",
                js_select(sync_copy(&RES_NETWORK_POLICIES, "x"), "spec.ingress[].from[].ipBlock"),
                "[{'cidr':'1.0.0.0/8','except':['1.2.0.0/16','1.3.0.1/32']}]");
    end_quietly("public");
}

static void expect_open(const char *name, const char *want)
{
    world_settle();
    expect_json(name, js_get(host_policy("expose-"), "spec.ingress"),
                want ? scratch_printf("[{'ports':[%s]}]", want) : NULL);
}

static void put_ingress(const char *host, const char *port)
{
    sync_put(&RES_INGRESSES, "i",
             scratch_printf("{'spec':{'rules':[{'host':'%s','http':{'paths':[{'backend':{'service':"
                            "{'name':'web','port':%s}}}]}}]}}",
                            host, port));
}

static void only_the_ports_that_the_host_exposes_are_open(void **state UNUSED)
{
    EACH_SEED (seed, 0, 3) {
        sync_begin(seed, J("{'isolation':{'hostnames':['blue.test']}}"));
        put_service("'type':'ClusterIP'");
        expect_open("inner", NULL);
        put_service("'type':'LoadBalancer'");
        expect_open("load balancer", TCP("8080") "," TCP("'admin'"));
        expect_json(
            "selector", js_get(host_policy("expose-"), "spec.podSelector"),
            scratch_printf("{'matchLabels':%s,'matchExpressions':[{'key':'%s',"
                           "'operator':'DoesNotExist'}]}",
                           js_dump(js_get(sync_copy(&RES_SERVICES, "web"), "spec.selector")),
                           INGRESS->label));
        put_service("'type':'ClusterIP'");
        put_ingress("red.test", "{'number':80}");
        expect_open("no grant", NULL);
        put_ingress("blue.test", "{'number':80}");
        expect_open("by number", TCP("8080"));
        put_ingress("blue.test", "{'name':'b'}");
        expect_open("by name", TCP("'admin'"));
        world_sleep();
        world_delete(TENANT, &RES_SERVICES, "ns/web", 0);
        world_wake();
        expect_open("deleted", NULL);
        end_quietly("exposed");
    }
}

static void naming_the_ingress_controller_closes_its_backends_to_others(void **state UNUSED)
{
    sync_begin(0,
               J("{'isolation':{'hostnames':['blue.test'],'network':{'ingressFrom':['edge']}}}"));
    put_ingress("blue.test", "{'number':80}");
    put_service("'type':'ClusterIP'");
    expect_open("ingress", NULL);
    put_service("'type':'NodePort'");
    expect_open("node port", TCP("8080") "," TCP("'admin'"));
    end_quietly("named");
}

static void a_tenants_rule_holds_as_written_on_exposed_ports(void **state UNUSED)
{
    static const struct {
        const char *rule, *want;
    } rows[] = {
        {"{}", "{'ports':[" TCP("8080") "," TCP("'admin'") "]}"},
        {"{'ports':[" TCP("8080") "," TCP("22") "]}", "{'ports':[" TCP("8080") "]}"},
        {"{'ports':[" TCP("9000") "]}", "{'ports':[" TCP("9000") "]}"},
        {"{'ports':[" TCP("'admin'") "]}", "{'ports':[" TCP("'admin'") "]}"},
        {"{'ports':[{'protocol':'TCP','port':8500,'endPort':9500}]}",
         "{'ports':[" TCP("9000") "]}"},
        {"{'ports':[{'protocol':'UDP','port':8080}]}", NULL},
        {"{'ports':[" TCP("22") "]}", NULL},
        {"{'from':[{'podSelector':{}}]}", NULL},
        {"{'from':[{'ipBlock':{'cidr':'0.0.0.0/1'}}],'ports':[" TCP("8080") "]}",
         "{'from':[{'ipBlock':{'cidr':'0.0.0.0/1'}}],'ports':[" TCP("8080") "]}"},
    };

    sync_begin(0, NULL);
    put_service("'type':'NodePort'");
    sync_put(&RES_ENDPOINT_SLICES, "web-1",
             "{'metadata':{'labels':{'kubernetes.io/service-name':'web'}},"
             "'ports':[{'name':'b','port':9000}]}");
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_json(rows[i].rule,
                    json_array_get(js_get(put_policy(rows[i].rule), "spec.ingress"), 1),
                    rows[i].want);
    put_service("'type':'ClusterIP'");
    assert_int_equal(js_len(sync_copy(&RES_NETWORK_POLICIES, "x"), "spec.ingress"), 1);
    end_quietly("rules");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_direction_has_its_own_allowed_ranges),
        TEST(a_block_admits_just_what_is_asked_for_and_open),
        TEST(only_the_hosts_families_are_named_and_its_services_are_blocked),
        TEST(the_hosts_public_ranges_are_blocked_once_they_are_seen),
        TEST(only_the_ports_that_the_host_exposes_are_open),
        TEST(naming_the_ingress_controller_closes_its_backends_to_others),
        TEST(a_tenants_rule_holds_as_written_on_exposed_ports),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
