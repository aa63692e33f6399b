/* A primary and a secondary, on loopback sockets and the simulated clock. */
#include "base/digest.h"
#include "base/file.h"
#include "config/config.h"
#include "dns/packet.h"
#include "dns/primary.h"
#include "dns/secondary.h"
#include "dns/settings.h"
#include "net/loop.h"
#include "support/sync_fixture.h"

#include <unistd.h>

#define POD_IP "127.0.5.5"
#define WEB "web.shop.svc.cluster.local"

static struct dns_table table;
static struct dns_clients *clients;
static struct dns_primary *primary;
static struct dns_secondary *secondary;
static struct address server, supply;
static bool has_drained;

static void run_for(int64_t duration)
{
    for (int64_t passed = 0; passed < duration; passed += SECOND / 20) {
        event_base_loop(loop_base(), EVLOOP_NONBLOCK);
        world_run_for(SECOND / 20);
    }
}

static void ignore(void *arg UNUSED)
{
}

static void start_primary(const char *token, const char *id)
{
    const json_t *config = config_load(NULL, &(struct err){0});

    dns_primary_free(primary);
    primary = dns_primary_new(&(struct dns_primary_options){
        &table, clients, dns_settings_export(config, J("['10.96.0.0/16']"), "10.96.0.1"), token,
        address_port(&supply), ignore});
    dns_primary_supply(primary, J("{'%s':'127.0.0.1'}", id));
    run_for(SECOND);
}

static void stop_primary(void)
{
    dns_primary_free(primary);
    primary = NULL;
    run_for(SECOND / 2);
}

static json_t *put_pod(const char *name, const char *status)
{
    json_t *pod = world_put(HOST, &RES_PODS,
                            J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'%s',"
                              "'labels':{'" LABEL_TENANT "':'blue'}},'spec':{'nodeName':'n'},"
                              "'status':%s}",
                              name, status));

    run_for(2 * SECOND);
    return pod;
}

static json_t *service(const char *name, const char *spec)
{
    return J("{'metadata':{'namespace':'shop','name':'%s'},'spec':%s}", name, spec);
}

static void begin(void)
{
    struct err err = {0};

    sync_begin(0, NULL);
    clients = dns_clients_new("blue", "127.0.9.9", world.host, syncer.host_nodes);
    put_pod("client", "{'podIPs':[{'ip':'" POD_IP "'}]}");
    dns_table_put_service(&table, service("web", "{'clusterIPs':['10.96.0.7']}"));
    address_from_ip(&server, "127.0.0.1", 0);
    supply = server;

    struct address stream = server;
    secondary = dns_secondary_new(&(struct dns_secondary_options){
        "uid", digest_sha256("token"), "", "", address_bind_udp(&server, &err),
        address_listen(&stream, &err), address_listen(&supply, &err)});
    has_drained = false;
    start_primary("token", "uid");
    assert_int_equal(dns_primary_state_of(primary, "uid"), DNS_SECONDARY_CURRENT);
}

static void end(void)
{
    dns_primary_free(primary);
    primary = NULL;
    dns_secondary_free(secondary);
    dns_clients_free(clients);
    dns_table_clear(&table);
    event_base_loop(loop_base(), EVLOOP_NONBLOCK);
    world_end();
}

/* The data of the first record, or the error's name, or "" for no answer. */
static const char *look_up(const char *from, const char *name)
{
    AUTO_PACKET ldns_pkt *query = NULL;
    struct address source;
    uint8_t *wire, bytes[512];
    size_t len;

    address_from_ip(&source, from, 0);
    ldns_pkt_query_new_frm_str(&query, name, LDNS_RR_TYPE_A, LDNS_RR_CLASS_IN, 0);
    ldns_pkt2wire(&wire, query, &len);

    AUTO_FD int fd = address_bind_udp(&source, &(struct err){0});
    assert_true(sendto(fd, wire, len, 0, &server.any, address_size(&server)) > 0);
    free(wire);
    run_for(DNS_CLIENT_WAIT + SECOND / 2);

    ssize_t got = recv(fd, bytes, sizeof bytes, 0);
    if (got < 0)
        return "";

    AUTO_PACKET ldns_pkt *reply = dns_packet_parse((struct span){(char *)bytes, (size_t)got});
    char *text = ldns_pkt_ancount(reply)
                     ? ldns_rdf2str(ldns_rr_rdf(ldns_rr_list_rr(ldns_pkt_answer(reply), 0), 0))
                     : ldns_pkt_rcode2str(ldns_pkt_get_rcode(reply));
    const char *answer = scratch_strdup(text);
    free(text);
    return answer;
}

static void names_follow_the_primary_and_outlast_it(void **state UNUSED)
{
    begin();
    expect_text("first", look_up(POD_IP, WEB), "10.96.0.7");
    dns_table_put_service(&table, service("db", "{'clusterIP':'None'}"));
    dns_table_put_slice(&table, J("{'metadata':{'namespace':'shop','name':'db-x','labels':{"
                                  "'kubernetes.io/service-name':'db'}},'endpoints':[{'addresses':"
                                  "['10.1.0.9'],'hostname':'db-0'}]}"));
    dns_table_put_service(&table,
                          service("alias", "{'type':'ExternalName','externalName':'" WEB "'}"));
    run_for(SECOND / 2);
    stop_primary();
    expect_text("host name", look_up(POD_IP, "db-0.db.shop.svc.cluster.local"), "10.1.0.9");
    expect_text("alias", look_up(POD_IP, "alias.shop.svc.cluster.local"), WEB ".");

    dns_table_remove_service(&table, service("alias", "{}"));
    start_primary("token", "uid");
    expect_text("removed meanwhile", look_up(POD_IP, "alias.shop.svc.cluster.local"), "NXDOMAIN");
    dns_table_clear(&table);
    run_for(SECOND / 2);
    expect_text("cleared", look_up(POD_IP, WEB), "NXDOMAIN");
    expect_text("namespace", look_up(POD_IP, "shop.svc.cluster.local"), "NXDOMAIN");
    end();
}

static void each_side_must_show_who_it_is(void **state UNUSED)
{
    begin();
    dns_table_clear(&table);
    start_primary("guess", "uid");
    assert_int_equal(dns_primary_state_of(primary, "uid"), DNS_SECONDARY_LOST);
    start_primary("token", "other");
    assert_int_equal(dns_primary_state_of(primary, "other"), DNS_SECONDARY_LOST);
    expect_text("kept", look_up(POD_IP, WEB), "10.96.0.7");
    end();
}

static void only_the_tenants_pods_are_answered(void **state UNUSED)
{
    begin();
    expect_text("stranger", look_up("127.0.6.6", WEB), "");
    expect_text("asked about", look_up("127.0.9.9", WEB), "10.96.0.7");
    put_pod("client", "{'phase':'Succeeded','podIPs':[{'ip':'" POD_IP "'}]}");
    put_pod("quiet", "{'podIPs':[{'ip':'127.0.7.7'}]}");
    stop_primary();
    expect_text("finished", look_up(POD_IP, WEB), "");
    expect_text("never asked before", look_up("127.0.7.7", WEB), "10.96.0.7");

    start_primary("token", "uid");
    put_pod("starting", "{}");
    expect_text("no sign of it", look_up("127.0.6.6", WEB), "");
    stop_primary();
    expect_text("may be that pod", look_up("127.0.8.8", WEB), "10.96.0.7");
    end();
}

static void on_drained(void)
{
    has_drained = true;
}

static void it_stops_only_when_nobody_needs_it(void **state UNUSED)
{
    begin();
    dns_secondary_drain(secondary, on_drained);
    dns_primary_announce_successor(primary);
    run_for(10 * SECOND);
    stop_primary();
    run_for(10 * SECOND);
    start_primary("token", "uid");
    stop_primary();
    for (int i = 0; i < 3; i++)
        expect_text("still asked", look_up(POD_IP, WEB), "10.96.0.7");
    assert_false(has_drained);
    run_for(SECOND);
    assert_true(has_drained);
    end();
}

static void one_that_is_let_go_waits_for_no_other_primary(void **state UNUSED)
{
    begin();
    dns_secondary_drain(secondary, on_drained);
    dns_primary_announce_successor(primary);
    run_for(SECOND);
    dns_primary_supply(primary, J("{}"));
    run_for(5 * SECOND);
    assert_true(has_drained);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(names_follow_the_primary_and_outlast_it),
        TEST(each_side_must_show_who_it_is),
        TEST(only_the_tenants_pods_are_answered),
        TEST(it_stops_only_when_nobody_needs_it),
        TEST(one_that_is_let_go_waits_for_no_other_primary),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
