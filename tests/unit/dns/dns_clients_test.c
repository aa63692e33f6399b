/* Which addresses are the tenant's and which the host's. Nothing is sent to any of them. */
#include "dns/access.h"
#include "support/sync_fixture.h"
#include "sync/kinds.h"
#include "sync/tenant_addresses.h"

#include <arpa/inet.h>

static struct dns_clients *clients;
static struct dns_access *gate;
static unsigned served;

static void serve(void *arg UNUSED, const struct dns_arrival *arrival)
{
    assert_memory_equal(arrival->query.start, "query", arrival->query.len);
    served++;
}

static void begin(const char *ranges)
{
    sync_begin(0, NULL);
    clients = dns_clients_new("blue", "10.0.9.9", world.host, syncer.host_nodes);
    gate = dns_access_new(J("%s", ranges), clients, serve, NULL);
}

static void end(void)
{
    dns_access_free(gate);
    dns_clients_free(clients);
    world_end();
}

static json_t *put_pod(const char *tenant, const char *name, const char *status)
{
    json_t *pod = world_put(HOST, &RES_PODS,
                            J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'%s',"
                              "'labels':{'" LABEL_TENANT "':'%s'}},'spec':{'nodeName':'n-%s'},"
                              "'status':%s}",
                              name, tenant, name, status));

    world_run_for(SECOND / 10);
    return pod;
}

static void ask(const char *ip)
{
    struct dns_arrival arrival = {.query = {"query", 5}, .fd = -1};

    assert_true(address_from_ip(&arrival.peer, ip, 1));
    served = 0;
    dns_access_check(gate, &arrival);
}

static void expect_answered(const char *ips, bool want)
{
    for (const char *ip; (ip = text_next(&ips, ' '));) {
        ask(ip);
        world_run_for(DNS_CLIENT_WAIT + SECOND);
        if (served != want)
            fail_msg("%s", ip);
    }
}

static void pods_and_their_nodes_are_answered_also_asleep(void **state UNUSED)
{
    begin("[]");
    world_put(HOST, &RES_NODES,
              J("{'metadata':{'name':'n-a'},'spec':{'podCIDRs':['10.1.1.128/25']},"
                "'status':{'addresses':[{'address':'192.0.2.1'}]}}"));
    world_put(HOST, &RES_NODES,
              J("{'metadata':{'name':'n-r'},'status':{'addresses':[{'address':'192.0.2.2'}]}}"));
    world_sleep();
    put_pod("blue", "a", "{'hostIP':'10.0.0.1','podIPs':[{'ip':'10.1.1.130'},{'ip':'fd00::7'}]}");
    put_pod("red", "r", "{'hostIP':'10.0.0.2','podIPs':[{'ip':'10.1.2.7'}]}");
    put_pod("blue", "done", "{'phase':'Failed','hostIP':'10.0.0.3','podIPs':[{'ip':'10.1.3.7'}]}");
    expect_answered("10.1.1.130 ::ffff:10.1.1.130 fd00::7 10.0.9.9", true);
    expect_answered("10.0.0.1 192.0.2.1 10.1.1.0 10.1.1.1 10.1.1.129", true);
    expect_answered("10.1.1.131 10.1.2.7 10.1.2.1 10.0.0.2 192.0.2.2 10.1.3.7 10.0.0.3", false);
    world_wake();
    end();
}

static void private_nodes_and_their_pods_are_answered(void **state UNUSED)
{
    sync_begin(0, NULL);
    clients = dns_clients_new_private("10.0.9.9", "10.244.0.0/16", syncer.host_nodes);
    gate = dns_access_new(J("[]"), clients, serve, NULL);
    world_put(HOST, &RES_NODES,
              J("{'metadata':{'name':'a'},'status':{'addresses':[{'address':'192.0.2.1'}]}}"));
    expect_answered("192.0.2.1 10.244.3.7 10.0.9.9", true);
    expect_answered("192.0.2.2 10.245.0.1 2001:db8::1", false);
    end();
}

static void the_gateway_of_sublets_own_pod_is_answered(void **state UNUSED)
{
    const char *routes = scratch_printf("Iface\tDestination\tGateway \tFlags\n"
                                        "eth0\t0000F40A\t00000000\t0001\n"
                                        "eth0\t00000000\t%08X\t0003\n",
                                        inet_addr("10.244.0.1"));

    expect_text("no routes", address_default_gateway(""), "");
    sync_begin(0, NULL);
    clients =
        dns_clients_new("blue", scratch_printf("10.244.7.9 %s", address_default_gateway(routes)),
                        world.host, syncer.host_nodes);
    gate = dns_access_new(J("[]"), clients, serve, NULL);
    expect_answered("10.244.0.1 10.244.7.9", true);
    expect_answered("10.244.0.11 10.244.7.1", false);
    end();
}

static void a_first_query_waits_for_the_hosts_word(void **state UNUSED)
{
    begin("[]");
    put_pod("blue", "a", "{}");
    ask("10.1.1.7");
    world_run_for(SECOND);
    assert_int_equal(served, 0);
    put_pod("blue", "a", "{'podIPs':[{'ip':'10.1.1.7'}]}");
    assert_int_equal(served, 1);
    end();
}

static void a_pod_that_runs_unreported_is_answered_but_no_known_stranger(void **state UNUSED)
{
    begin("[]");

    const json_t *pod = put_pod("blue", "a", "{}");
    expect_answered("10.1.1.66", false);
    world_put(HOST, &RES_EVENTS,
              J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'e'},"
                "'reason':'Created','involvedObject':{'uid':'%s'}}",
                obj_uid(pod)));
    expect_answered("10.1.1.66", false);
    expect_answered("10.1.1.7", true);
    ask("10.1.1.7");
    assert_int_equal(served, 1);
    put_pod("blue", "a", "{'podIPs':[{'ip':'10.1.1.8'}]}");
    expect_answered("10.1.1.7", false);
    end();
}

static void listed_ranges_decide_alone(void **state UNUSED)
{
    begin("['10.2.0.0/16']");
    put_pod("blue", "a", "{'podIPs':[{'ip':'10.1.1.7'}]}");
    expect_answered("10.2.0.1 ::ffff:10.2.0.1", true);
    expect_answered("10.1.1.7", false);
    end();
}

static void the_fence_is_up_without_a_setting(void **state UNUSED)
{
    sync_begin(0, NULL);
    assert_int_equal(json_array_size(world_list(HOST, &RES_NETWORK_POLICIES)), 3);
    world_end();
}

static void forbid_policies(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->plural, "networkpolicies"))
        request->status = 403;
}

static void only_a_fence_that_was_asked_for_holds_pods_back(void **state UNUSED)
{
    for (int asked = 0; asked < 2; asked++) {
        sync_begin(0, asked ? J("{'isolation':{'network':{'fence':true}}}") : NULL);
        world.hook = forbid_policies;
        world_restart();
        sync_put_pod("p", "{}");
        world_settle();
        assert_int_equal(sync_copy(&RES_PODS, "p") == NULL, asked);
        world_end();
    }
}

static void the_hosts_public_addresses_are_known(void **state UNUSED)
{
    static const struct {
        const char *ip;
        bool want;
    } rows[] = {
        {"1.0.0.1", true}, {"1.0.1.9", true}, {"2a00::9", true},  {"1.0.2.1", true},
        {"1.0.3.9", true}, {"1.0.4.9", true}, {"1.0.0.2", false}, {"2a00:0:0:1::9", false},
    };

    sync_begin(0, J("{'isolation':{'network':{'blocked':['1.0.4.0/24']}}}"));

    const struct tenant_addresses *addresses = tenant_addresses_start(&syncer, false);
    world_put(HOST, &RES_NODES,
              J("{'metadata':{'name':'n'},'spec':{'podCIDRs':['1.0.3.0/24']},"
                "'status':{'addresses':[{'address':'1.0.2.1'}]}}"));
    put_pod("blue", "a", "{'hostIP':'1.0.0.1','podIPs':[{'ip':'1.0.1.7'},{'ip':'2a00::7'}]}");
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct address address;

        assert_true(address_from_ip(&address, rows[i].ip, 443));
        if (tenant_addresses_is_hosts(addresses, &address) != rows[i].want)
            fail_msg("%s", rows[i].ip);
    }
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pods_and_their_nodes_are_answered_also_asleep),
        TEST(private_nodes_and_their_pods_are_answered),
        TEST(the_gateway_of_sublets_own_pod_is_answered),
        TEST(a_first_query_waits_for_the_hosts_word),
        TEST(a_pod_that_runs_unreported_is_answered_but_no_known_stranger),
        TEST(listed_ranges_decide_alone),
        TEST(the_fence_is_up_without_a_setting),
        TEST(only_a_fence_that_was_asked_for_holds_pods_back),
        TEST(the_hosts_public_addresses_are_known),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
