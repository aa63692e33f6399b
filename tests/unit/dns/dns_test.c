/* The zone's answers, the table's feed and the memo. The sockets are tested end to end. */
#include "base/buf.h"
#include "base/metrics.h"
#include "config/config.h"
#include "dns/answer.h"
#include "dns/feed.h"
#include "dns/memo.h"
#include "dns/zone.h"
#include "support/world.h"

#include <string.h>

#define V6_REVERSE "1.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.d.f.ip6.arpa"

static struct dns_table table;
static struct dns_settings settings;
static struct dns_feed *feed;

static struct dns_settings settings_of(const char *config, const char *resolv_conf)
{
    struct err err;

    return dns_settings_from(js_merge_patch(config_load(NULL, &err), J("%s", config)), resolv_conf,
                             J("['203.0.113.0/24']"), "10.96.0.53");
}

static json_t *service(const char *name, const char *spec)
{
    return J("{'metadata':{'namespace':'ns','name':'%s'},'spec':{%s}}", name, spec);
}

static json_t *slice(const char *name, const char *owner, const char *endpoints)
{
    return J("{'metadata':{'namespace':'ns','name':'%s','labels':{'kubernetes.io/service-name':"
             "'%s'}},'ports':[{'name':'sql','port':5432}],'endpoints':[%s]}",
             name, owner, endpoints);
}

static void fill(void)
{
    static const char *const aliases[][2] = {
        {"in", "web.ns.svc.blue"},         {"out", "Example.com."},
        {"loop", "loop.ns.svc.blue"},      {"broken", "no.ns.svc.blue"},
        {"host", "a.b.svc.cluster.local"},
    };

    settings = settings_of("{'dns':{'zone':'blue'}}", "");
    dns_table_put_service(&table, service("web", "'clusterIPs':['10.96.0.9','FD00::1'],'ports':["
                                                 "{'name':'http','port':80},{'port':81}]"));
    dns_table_put_service(&table, service("db", "'clusterIP':'None','clusterIPs':['None']"));
    dns_table_put_slice(&table,
                        slice("a", "db",
                              "{'addresses':['10.244.0.1'],'hostname':'db-0'},"
                              "{'addresses':['10.244.0.10'],'conditions':{'ready':false}}"));
    dns_table_put_slice(&table,
                        slice("twin", "db", "{'addresses':['10.244.0.1'],'hostname':'db-0'}"));
    dns_table_put_slice(&table, slice("b", "web", "{'addresses':['10.244.0.2']}"));
    dns_table_put_slice(&table, slice("c", "orphan", "{'addresses':['10.244.0.3']}"));
    for (size_t i = 0; i < COUNT(aliases); i++)
        dns_table_put_service(
            &table,
            service(aliases[i][0],
                    scratch_printf("'type':'ExternalName','externalName':'%s'", aliases[i][1])));
}

/* The last field of each answer, then the error or the name that is left for the outside. */
static const char *look_up(const char *name, const char *type)
{
    AUTO_PACKET ldns_pkt *reply = ldns_pkt_new();
    AUTO_BUF struct buf text = {0};
    ldns_rdf *owner = ldns_dname_new_frm_str(name);
    const char *outside =
        dns_zone_answer(&table, &settings, owner, ldns_get_rr_type_by_name(type), reply);

    ldns_rdf_deep_free(owner);
    for (size_t i = 0; i < ldns_pkt_ancount(reply) && !ldns_pkt_get_rcode(reply); i++) {
        const ldns_rr *record = dns_packet_record(reply, i);
        char *field = ldns_rdf2str(ldns_rr_rdf(record, ldns_rr_rd_count(record) - 1));

        buf_printf(&text, "%s%s", i ? " " : "", field);
        free(field);
    }
    if (ldns_pkt_get_rcode(reply))
        buf_add_str(&text, ldns_lookup_by_id(ldns_rcodes, ldns_pkt_get_rcode(reply))->name);
    if (outside)
        buf_printf(&text, ">%s", outside);
    return buf_scratch(&text);
}

static void the_zone_follows_the_specification(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {"WEB.ns.svc.Blue", "A", "10.96.0.9"},
        {"web.ns.svc.blue", "AAAA", "fd00::1"},
        {"web.ns.svc.blue", "MX", ""},
        {"_http._tcp.web.ns.svc.blue", "SRV", "web.ns.svc.blue."},
        {"_http._tcp.web.ns.svc.blue", "A", ""},
        {"_tcp.web.ns.svc.blue", "A", ""},
        {"_._tcp.web.ns.svc.blue", "SRV", "NXDOMAIN"},
        {"10-244-0-2.web.ns.svc.blue", "A", "10.244.0.2"},
        {"db.ns.svc.blue", "A", "10.244.0.1"},
        {"db-0.db.ns.svc.blue", "A", "10.244.0.1"},
        {"10-244-0-10.db.ns.svc.blue", "A", "NXDOMAIN"},
        {"_sql._tcp.db.ns.svc.blue", "SRV", "db-0.db.ns.svc.blue."},
        {"orphan.ns.svc.blue", "A", "NXDOMAIN"},
        {"ns.svc.blue", "A", ""},
        {"other.svc.blue", "A", "NXDOMAIN"},
        {"a.b.c.web.ns.svc.blue", "A", "NXDOMAIN"},
        {"blue", "NS", "ns.dns.blue."},
        {"dns-version.blue", "TXT", "\"1.1.0\""},
        {"kube-dns.kube-system.svc.blue", "A", "10.96.0.53"},
        {"1-2-3-4.ns.pod.blue", "A", "1.2.3.4"},
        {"1-2-3-400.ns.pod.blue", "A", "NXDOMAIN"},
        {"9.0.96.10.in-addr.arpa", "PTR", "web.ns.svc.blue."},
        {V6_REVERSE, "PTR", "web.ns.svc.blue."},
        {"1.0.244.10.in-addr.arpa", "PTR", "db-0.db.ns.svc.blue."},
        {"in.ns.svc.blue", "A", "web.ns.svc.blue. 10.96.0.9"},
        {"out.ns.svc.blue", "A", "Example.com.>example.com"},
        {"out.ns.svc.blue", "CNAME", "Example.com."},
        {"loop.ns.svc.blue", "A", "SERVFAIL"},
        {"broken.ns.svc.blue", "A", "NXDOMAIN"},
        {"host.ns.svc.blue", "A", "NXDOMAIN"},
        {"kubernetes.default.svc.cluster.local", "A", "NXDOMAIN"},
        {"2.0.244.10.in-addr.arpa", "PTR", "NXDOMAIN"},
        {"7.113.0.203.in-addr.arpa", "PTR", "NXDOMAIN"},
        {"10.in-addr.arpa", "SOA", "NXDOMAIN"},
        {"1.2.0.192.in-addr.arpa", "PTR", ">1.2.0.192.in-addr.arpa"},
        {"notblue", "A", ">notblue"},
        {".", "NS", ">"},
    };

    fill();
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], look_up(rows[i][0], rows[i][1]), rows[i][2]);
    dns_table_clear(&table);
}

static void settings_come_from_the_config_and_then_the_machine(void **state UNUSED)
{
    const char *file =
        "# nameserver 192.0.2.9\r\nnameserver\t192.0.2.1 ; first\r\nnameserver "
        "fe80::1%eth0\nnameserver 2001:db8::1\nsearch a.svc.Host.example. svc.Host.example.";

    settings = settings_of("{}", file);
    assert_int_equal(settings.resolver_count, 2);
    expect_text("resolver", address_text(&settings.resolvers[0]), "192.0.2.1:53");
    assert_true(dns_zone_is_hidden(&settings, "a.b.svc.host.example"));
    assert_int_equal(settings_of("{'dns':{'resolvers':[]}}", file).resolver_count, 0);

    settings = settings_of("{'isolation':{'privateReverseLookups':true}}", "");
    assert_false(dns_zone_is_hidden(&settings, "1.0.0.10.in-addr.arpa"));
    assert_true(dns_zone_is_hidden(&settings, "1.113.0.203.in-addr.arpa"));
}

static void on_filled(void *arg UNUSED)
{
}

static void start_feed(void)
{
    feed = dns_feed_new(&table, world.tenant, on_filled, NULL);
}

static void the_table_outlives_its_caches(void **state UNUSED)
{
    settings = settings_of("{'dns':{'zone':'blue'}}", "");
    world_begin(0, start_feed);
    world_put(TENANT, &RES_SERVICES, service("a", "'clusterIP':'None'"));
    world_put(TENANT, &RES_SERVICES, service("b", "'clusterIP':'None'"));
    world_put(TENANT, &RES_ENDPOINT_SLICES, slice("s", "a", "{'addresses':['10.0.0.1']}"));
    world_settle();
    world_put(TENANT, &RES_ENDPOINT_SLICES, slice("s", "b", "{'addresses':['10.0.0.2']}"));
    world_settle();
    expect_text("moved away", look_up("a.ns.svc.blue", "A"), "NXDOMAIN");

    dns_feed_free(feed);
    world_delete(TENANT, &RES_SERVICES, "ns/b", 0);
    world_restart();
    expect_text("while loading", look_up("b.ns.svc.blue", "A"), "10.0.0.2");
    world_settle();
    expect_text("once synced", look_up("b.ns.svc.blue", "A"), "NXDOMAIN");

    world_delete(TENANT, &RES_SERVICES, "ns/a", 0);
    world_delete(TENANT, &RES_ENDPOINT_SLICES, "ns/s", 0);
    world_settle();
    assert_int_equal(table.services.count + table.namespaces.count, 0);
    dns_feed_free(feed);
    world_end();
    dns_table_clear(&table);
}

static void remember(struct dns_memo *memo, const char *key, const char *text)
{
    AUTO_PACKET ldns_pkt *answer = ldns_pkt_new();
    ldns_rr *record;

    if (text && ldns_rr_new_frm_str(&record, text, 0, NULL, NULL) == LDNS_STATUS_OK)
        ldns_pkt_push_rr(answer, strstr(text, "SOA") ? LDNS_SECTION_AUTHORITY : LDNS_SECTION_ANSWER,
                         record);
    dns_memo_put(memo, key, answer, 0);
}

static int seconds_left(const struct dns_memo *memo, const char *key, int64_t now)
{
    AUTO_PACKET ldns_pkt *answer = dns_memo_get(memo, key, now);

    return answer ? (int)ldns_rr_ttl(dns_packet_record(answer, 0)) : -1;
}

static void start_nothing(void)
{
}

static void the_memo_is_bounded_in_time_and_size(void **state UNUSED)
{
    struct dns_memo memo = {0};

    world_begin(0, start_nothing);
    remember(&memo, "long", "a. 3600 A 192.0.2.1");
    remember(&memo, "zero", "a. 0 A 192.0.2.1");
    remember(&memo, "denial", "a. 3600 SOA a. a. 1 1 1 1 7");
    remember(&memo, "bare", NULL);
    assert_int_equal(seconds_left(&memo, "long", 10 * SECOND), DNS_MEMO_SECONDS - 10);
    assert_int_equal(seconds_left(&memo, "long", DNS_MEMO_SECONDS * SECOND), -1);
    assert_int_equal(seconds_left(&memo, "denial", SECOND), 6);
    assert_int_equal(memo.entries.count, 2);

    for (int i = 0; i < 8000; i++)
        remember(&memo, scratch_printf("name %d", i), "a. 60 A 192.0.2.1");
    assert_in_range(memo.bytes, DNS_MEMO_BYTES / 2, DNS_MEMO_BYTES);
    assert_int_equal(seconds_left(&memo, "long", 0), -1);
    world_run_for(MINUTE);
    assert_int_equal(memo.bytes, 0);
    world_end();
}

static void check_answer(void *count, struct span answer)
{
    AUTO_PACKET ldns_pkt *parsed = answer.len ? dns_packet_parse(answer) : NULL;

    assert_true(!answer.len || (parsed && ldns_pkt_qr(parsed) && answer.len <= DNS_EDNS_SIZE));
    ++*(int *)count;
}

static void a_damaged_query_gets_a_sound_answer_or_none(void **state UNUSED)
{
    static const char *const names[] = {"_sql._tcp.db.ns.svc.blue", V6_REVERSE, "in.ns.svc.blue"};
    struct dns_sources sources = {&table, &settings, dns_forwarder_new(&settings)};
    uint64_t seed = seeds_first(1);
    int answered = 0;

    fill();
    for (int round = 0; round < 20000; round++) {
        SCRATCH;
        AUTO_PACKET ldns_pkt *query =
            ldns_pkt_query_new(ldns_dname_new_frm_str(names[round % COUNT(names)]),
                               LDNS_RR_TYPE_SRV, LDNS_RR_CLASS_IN, LDNS_RD);

        ldns_pkt_set_edns_udp_size(query, round % 2 ? 4096 : 0);

        struct span bytes = dns_packet_bytes(query);
        for (uint32_t damage = seeded_below(&seed, 4); damage > 0; damage--)
            ((char *)bytes.start)[seeded_below(&seed, bytes.len)] = (char)seeded_below(&seed, 256);
        bytes.len = round % 7 ? bytes.len : seeded_below(&seed, bytes.len);
        dns_answer(&sources, bytes, false, check_answer, &answered);
    }
    assert_int_equal(answered, 20000);
    dns_forwarder_free(sources.forwarder);
    dns_table_clear(&table);
    metrics_reset();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_zone_follows_the_specification),
        TEST(settings_come_from_the_config_and_then_the_machine),
        TEST(the_table_outlives_its_caches),
        TEST(the_memo_is_bounded_in_time_and_size),
        TEST(a_damaged_query_gets_a_sound_answer_or_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
