/* Which pod gets a tenant's DNS queries, and when a DNS pod is made and removed. */
#include "contract/pod_contract.h"
#include "spec/objects.h"
#include "support/world.h"
#include "sync/to_host/service/front.h"
#include "tenant/network/dns_pod.h"

#define OWN(name) WORLD_HOST_NAMESPACE "/" name
#define OWN_IP "10.1.0.1"

static struct dns_pod dns_pod;
static const json_t *wanted;
static struct arena arena;
/* What the primary has been told, and the addresses at which no secondary answers. */
static json_t *supplied;
static const char *silent, *lost, *own_uid;
static bool is_quota_full;

static bool supply(void *target UNUSED, const json_t *details, struct err *err UNUSED)
{
    SCRATCH_IN(&arena);

    if (!json_equal(supplied, details))
        dns_pod_changed(&dns_pod);
    supplied = js_copy(details);
    return true;
}

static enum dns_secondary_state state_of(void *target UNUSED, const char *uid)
{
    const char *ip = js_str(js_entry(supplied, "pods", uid), "");

    if (!*ip || text_among(ip, silent))
        return DNS_SECONDARY_UNKNOWN;
    return text_among(ip, lost) ? DNS_SECONDARY_LOST : DNS_SECONDARY_CURRENT;
}

static void start(void)
{
    static const struct operation operation = {"supply", supply};

    supplied = NULL;
    dns_pod = (struct dns_pod){world.host, "blue", "sublet-0", own_uid,
                               OWN_IP,     wanted, &operation, state_of};
    if (own_uid)
        dns_pod_start(&dns_pod, world.executor);
}

static void enforce_quota(struct world_request *request)
{
    if (is_quota_full && text_eq(request->method, "POST") && text_eq(request->plural, "pods")) {
        request->status = 403;
        request->message = "exceeded quota";
    }
}

static void put_own_pod(const char *image)
{
    world_delete(HOST, &RES_PODS, OWN("sublet-0"), 0);
    own_uid = obj_uid(world_put(HOST, &RES_PODS,
                                J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE
                                  "','name':'sublet-0','labels':{'" LABEL_CONTROL_PLANE
                                  "':'blue'}},'spec':{'nodeName':'n','initContainers':[{'name':"
                                  "'install','image':'%s'}]}}",
                                  image)));
    world_restart();
    world.hook = enforce_quota;
    world_settle();
}

static void run_pod(const char *key, const char *ip)
{
    assert_non_null(world_patch(HOST, &RES_PODS, key,
                                J("{'spec':{'nodeName':'m'},'status':{'podIP':'%s'}}", ip)));
    world_settle();
}

static void expect_queries_at(const char *name, const char *ips)
{
    const json_t *slice =
        world_get(HOST, &RES_ENDPOINT_SLICES, front_dns_slice_key("blue", WORLD_HOST_NAMESPACE));

    expect_text(name, js_join(js_select(slice, "endpoints[].addresses[]"), " "), ips);
}

static bool is_supplied(const char *key)
{
    return js_entry(supplied, "pods", obj_uid(world_get(HOST, &RES_PODS, key))) != NULL;
}

/* With sublet-dns-0 in use at 10.1.0.2. */
static void begin(uint64_t seed)
{
    wanted = objects_dns_pod("blue", WORLD_HOST_NAMESPACE, settings_complete(NULL), "digest");
    silent = lost = "";
    own_uid = NULL;
    is_quota_full = false;
    world_begin(seed, start);
    world_put(HOST, &RES_CONFIG_MAPS, obj_new(&RES_CONFIG_MAPS, WORLD_HOST_NAMESPACE, OWN_RUNNING));
    put_own_pod("old");
    expect_queries_at("at first", OWN_IP);
    run_pod(OWN("sublet-dns-0"), "10.1.0.2");
    expect_queries_at("supplied", "10.1.0.2");
}

static void end(void)
{
    world_end();
    arena_free(&arena);
}

static void a_new_process_leaves_the_pod_in_use(void **state UNUSED)
{
    EACH_SEED (seed, 0, 19) {
        begin(seed);
        world_expect_quiet("restart");
        silent = "10.1.0.2";
        put_own_pod("old");
        expect_text("writes", world_take_writes(), "");
        end();
    }
}

static void a_lost_pod_gets_no_queries_until_it_is_back(void **state UNUSED)
{
    EACH_SEED (seed, 0, 9) {
        begin(seed);
        lost = "10.1.0.2";
        dns_pod_changed(&dns_pod);
        world_settle();
        expect_queries_at("lost", OWN_IP);
        lost = "";
        dns_pod_changed(&dns_pod);
        world_settle();
        expect_queries_at("back", "10.1.0.2");
        world_patch(HOST, &RES_PODS, OWN("sublet-dns-0"), J("{'status':{'phase':'Failed'}}"));
        world_run_for(MINUTE);
        expect_queries_at("failed", OWN_IP);
        assert_false(
            js_is(world_get(HOST, &RES_PODS, OWN("sublet-dns-0")), "status.phase", "Failed"));
        world_expect_quiet("replaced");
        end();
    }
}

static void an_upgrade_replaces_the_pod_once_its_successor_is_supplied(void **state UNUSED)
{
    EACH_SEED (seed, 0, 19) {
        begin(seed);
        is_quota_full = seed % 2;
        put_own_pod("new");
        world_run_for(5 * MINUTE);
        is_quota_full = false;
        world_run_for(2 * MINUTE);
        silent = "10.1.0.3";
        run_pod(OWN("sublet-dns-1"), "10.1.0.3");
        expect_queries_at("not yet", "10.1.0.2");
        assert_false(obj_deleting(world_get(HOST, &RES_PODS, OWN("sublet-dns-0"))));
        silent = "";
        dns_pod_changed(&dns_pod);
        world_settle();
        expect_queries_at("moved", "10.1.0.3");
        assert_true(obj_deleting(world_get(HOST, &RES_PODS, OWN("sublet-dns-0"))));
        assert_false(is_supplied(OWN("sublet-dns-0")));
        expect_json(
            "image",
            js_select(world_get(HOST, &RES_PODS, OWN("sublet-dns-1")), "spec.containers[].image"),
            "['new']");
        world_expect_quiet("upgraded");
        end();
    }
}

static void an_evicted_pod_waits_for_its_successor_but_not_for_ever(void **state UNUSED)
{
    begin(0);
    is_quota_full = true;
    world_delete(HOST, &RES_PODS, OWN("sublet-dns-0"), 180);
    world_run_for(10 * SECOND);
    expect_queries_at("waiting", "10.1.0.2");
    assert_true(is_supplied(OWN("sublet-dns-0")));
    world_run_for(10 * SECOND);
    expect_queries_at("given up", OWN_IP);
    assert_false(is_supplied(OWN("sublet-dns-0")));
    end();
}

static void if_a_drain_takes_both_pods_the_dns_pod_stays(void **state UNUSED)
{
    begin(0);
    assert_false(js_bool(supplied, "evicted"));
    world_patch(HOST, &RES_PODS, OWN("sublet-0"),
                J("{'status':{'conditions':[{'type':'DisruptionTarget','status':'True'}]}}"));
    world_delete(HOST, &RES_PODS, OWN("sublet-0"), 15);
    world_delete(HOST, &RES_PODS, OWN("sublet-dns-0"), 180);
    world_take_writes();
    world_run_for(MINUTE);
    assert_true(js_bool(supplied, "evicted"));
    expect_text("writes", world_take_writes(), "");

    put_own_pod("old");
    assert_true(is_supplied(OWN("sublet-dns-0")));
    assert_false(js_bool(supplied, "evicted"));
    run_pod(OWN("sublet-dns-1"), "10.1.0.3");
    expect_queries_at("moved", "10.1.0.3");
    end();
}

static void no_pod_is_made_during_a_pause_or_when_it_is_turned_off(void **state UNUSED)
{
    begin(0);
    world_delete(HOST, &RES_CONFIG_MAPS, OWN(OWN_RUNNING), 0);
    world_delete(HOST, &RES_PODS, OWN("sublet-dns-0"), 0);
    world_settle();
    assert_int_equal(json_array_size(world_list(HOST, &RES_PODS)), 1);
    end();

    begin(0);
    wanted = NULL;
    put_own_pod("old");
    assert_true(obj_deleting(world_get(HOST, &RES_PODS, OWN("sublet-dns-0"))));
    assert_int_equal(json_array_size(world_list(HOST, &RES_PODS)), 2);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_new_process_leaves_the_pod_in_use),
        TEST(a_lost_pod_gets_no_queries_until_it_is_back),
        TEST(an_upgrade_replaces_the_pod_once_its_successor_is_supplied),
        TEST(an_evicted_pod_waits_for_its_successor_but_not_for_ever),
        TEST(if_a_drain_takes_both_pods_the_dns_pod_stays),
        TEST(no_pod_is_made_during_a_pause_or_when_it_is_turned_off),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
