/* The controllers of a tenant with private nodes, and a node's routes. */
#include "base/buf.h"
#include "contract/joining.h"
#include "controllers/cluster/nodes/bootstrap_objects.h"
#include "controllers/registry.h"
#include "machine/host_image.h"
#include "machine/routes.h"
#include "model/condition.h"
#include "net/certificate.h"
#include "support/keeping.h"
#include "support/requests.h"

#include <string.h>

#define REQUESTS (&RES_SIGNING_REQUESTS)
#define RENEWAL (10 * SECOND)
#define TOLERATION(seconds)                                                                        \
    "{'key':'node.kubernetes.io/unreachable','operator':'Exists','effect':'NoExecute',"            \
    "'tolerationSeconds':" #seconds "}"

enum {
    SEEDS = 6
};

static const struct resource leases = {"coordination.k8s.io/v1", "Lease", "leases", true};
static const char *ca_pem, *key_pem, *node_ca_pem, *node_key_pem;
static bool leases_are_unreadable;
static int times_kept;

static struct controllers private_controllers(void)
{
    SCRATCH_IN(executor_arena(world.executor));
    struct controllers controllers = keeping_controllers();

    controllers.host = controllers.tenant;
    controllers.config = J("{'dns':{'zone':'cluster.local'},'privateNodes':"
                           "{'podRange':'10.244.0.0/22','nodePrefix':24,'silenceLimit':'50s'}}");
    return controllers;
}

static void start_lifecycle(void)
{
    struct controllers controllers = private_controllers();

    node_health_start(&controllers);
    taint_eviction_start(&controllers);
}

static void hide_leases(struct world_request *request)
{
    if (leases_are_unreadable && text_eq(request->plural, "leases") && *request->key)
        request->status = 500;
}

static void report(const char *name, const char *readiness)
{
    world_patch(TENANT, &RES_NODES, name,
                J("{'status':{'conditions':[{'type':'Ready','status':'%s','lastHeartbeatTime':'%s'}"
                  "]}}",
                  readiness, clock_format(clock_now())));
}

/* Names are single letters. Capitals are in a second zone. */
static void add_nodes(const char *names)
{
    for (; *names; names++) {
        const char *name = scratch_strndup(names, 1);

        keeping_put(&RES_NODES, name, "'metadata':{'labels':{'topology.kubernetes.io/zone':'%d'}}",
                    *names < 'a');
        keeping_put(&leases, key_join("kube-node-lease", name), "'spec':{}");
        report(name, "True");
    }
}

/* Their clocks are years behind. */
static void live_for(const char *names, int64_t duration)
{
    for (; duration > 0; duration -= RENEWAL) {
        SCRATCH;

        for (const char *name = names; *name; name++)
            world_patch(TENANT, &leases, scratch_printf("kube-node-lease/%c", *name),
                        J("{'spec':{'renewTime':'%s'}}", clock_format(clock_now() / 2)));
        world_run_for(RENEWAL);
    }
}

static const char *taints_of(const char *name)
{
    AUTO_BUF struct buf text = {0};

    JS_EACH (taint, js_get(world_get(TENANT, &RES_NODES, name), "spec.taints"))
        buf_printf(&text, "%s%s:%s", taint_index ? " " : "", key_name(js_str(taint, "key")),
                   js_str(taint, "effect"));
    return buf_scratch(&text);
}

static const char *evicting_nodes(void)
{
    AUTO_BUF struct buf names = {0};

    JS_EACH (node, world_list(TENANT, &RES_NODES))
        if (strstr(taints_of(obj_name(node)), "NoExecute"))
            buf_add_str(&names, obj_name(node));
    return buf_scratch(&names);
}

static void add_pod(const char *name, const char *node, const char *tolerations)
{
    keeping_put(&RES_PODS, key_join("ns", name),
                "'spec':{'nodeName':'%s','tolerations':[%s]},'status':{'phase':'Running',"
                "'conditions':[{'type':'Ready','status':'True'},{'type':'gate','status':'True'}]}",
                node, tolerations);
}

static const char *staying_pods(void)
{
    AUTO_BUF struct buf names = {0};

    JS_EACH (pod, world_list(TENANT, &RES_PODS))
        if (!obj_deleting(pod))
            buf_printf(&names, "%s%s", names.len ? " " : "", obj_name(pod));
    return buf_scratch(&names);
}

static void taints_follow_conditions(void **state UNUSED)
{
#define READY "{'type':'Ready','status':'True'}"
#define NEW_NODE "'taints':[{'key':'node.kubernetes.io/not-ready','effect':'NoSchedule'}]"
    static const struct {
        const char *name, *spec, *conditions, *want;
    } rows[] = {
        {"a ready node is released", NEW_NODE, READY, ""},
        {"one that has not spoken is not", NEW_NODE, "", "not-ready:NoSchedule"},
        {"not ready", "", "{'type':'Ready','status':'False'}", "not-ready:NoSchedule"},
        {"pressure", "", READY ",{'type':'DiskPressure','status':'True'}",
         "disk-pressure:NoSchedule"},
        {"no network", "", READY ",{'type':'NetworkUnavailable','status':'True'}",
         "network-unavailable:NoSchedule"},
        {"cordoned", "'unschedulable':true", READY, "unschedulable:NoSchedule"},
        {"others' taints stay", "'taints':[{'key':'x/gpu','effect':'NoExecute'}]", READY,
         "gpu:NoExecute"},
    };

    EACH_SEED (seed, 0, 3 * COUNT(rows) - 1) {
        size_t i = seed % COUNT(rows);

        keeping_begin(seed, start_lifecycle, NULL);
        keeping_put(&RES_NODES, "n", "'spec':{%s},'status':{'conditions':[%s]}", rows[i].spec,
                    rows[i].conditions);
        world_run_for(30 * SECOND);
        expect_text(rows[i].name, taints_of("n"), rows[i].want);
        world_end();
    }
}

static void a_silent_node_loses_its_pods_and_may_come_back(void **state UNUSED)
{
    EACH_SEED (seed, 0, SEEDS - 1) {
        keeping_begin(seed, start_lifecycle, NULL);
        add_nodes("ab");
        add_pod("hasty", "b", "");
        add_pod("patient", "b", TOLERATION(300));
        add_pod("rooted", "b", "{'operator':'Exists'}");
        add_pod("safe", "a", "");
        live_for("ab", 2 * MINUTE);
        expect_text("while all is well", world_take_writes(), "");

        live_for("a", 30 * SECOND);
        expect_text("within the limit", world_take_writes(), "");
        live_for("a", MINUTE);
        /* Each read of the lease that is lost gives the node its time anew. */
        for (int lost = 0; seed && lost < 3 && !*taints_of("b"); lost++)
            live_for("a", 50 * SECOND);
        expect_contains("taints", taints_of("b"), "unreachable:NoSchedule");
        expect_contains("taints", taints_of("b"), "unreachable:NoExecute");
        expect_text("at once", staying_pods(), "patient rooted safe");
        expect_json(
            "conditions",
            js_select(world_get(TENANT, &RES_PODS, "ns/rooted"), "status.conditions[].status"),
            "['False','True']");

        world_take_writes();
        world_restart();
        live_for("a", 3 * MINUTE);
        expect_text("a restart", world_take_writes(), "");
        live_for("a", 2 * MINUTE);
        expect_text("in the end", staying_pods(), "rooted safe");

        report("b", "True");
        live_for("ab", 30 * SECOND);
        expect_text("back", taints_of("b"), "");
        world_end();
    }
}

static void many_silent_nodes_are_the_networks_fault(void **state UNUSED)
{
    static const struct {
        const char *name, *nodes, *living, *want;
    } rows[] = {
        {"one of three", "abc", "ab", "c"},        {"two of three", "abc", "a", "bc"},
        {"most of a small zone", "abcd", "a", ""}, {"half", "abcdef", "abc", "def"},
        {"a whole zone", "ABCa", "a", "ABC"},      {"all", "ABab", "", ""},
    };

    EACH_SEED (seed, 0, 2 * COUNT(rows) - 1) {
        size_t i = seed % COUNT(rows);

        keeping_begin(seed, start_lifecycle, NULL);
        add_nodes(rows[i].nodes);
        live_for(rows[i].nodes, MINUTE);
        live_for(rows[i].living, 3 * MINUTE);
        expect_text(rows[i].name, evicting_nodes(), rows[i].want);
        world_take_writes();
        live_for(rows[i].living, 2 * MINUTE);
        expect_text("settled", world_take_writes(), "");
        world_end();
    }
}

static void nodes_are_emptied_one_at_a_time(void **state UNUSED)
{
    keeping_begin(0, start_lifecycle, NULL);
    add_nodes("abcd");
    live_for("abcd", MINUTE);
    live_for("ab", 40 * SECOND);
    world_run_for(2 * SECOND);
    expect_text("first", evicting_nodes(), "c");
    live_for("ab", RENEWAL);
    expect_text("then", evicting_nodes(), "cd");
    world_end();
}

static void an_outage_of_all_nodes_evicts_nothing(void **state UNUSED)
{
    EACH_SEED (seed, 0, SEEDS - 1) {
        keeping_begin(seed, start_lifecycle, NULL);
        add_nodes("ab");
        add_pod("one", "a", "");
        add_pod("two", "b", "");
        live_for("ab", MINUTE);
        live_for("b", RENEWAL);
        world_run_for(HOUR);
        expect_text("marked", taints_of("a"), "unreachable:NoSchedule");
        report("a", "True");
        live_for("a", 30 * SECOND);
        report("b", "True");
        live_for("ab", 2 * MINUTE);
        expect_text("pods", staying_pods(), "one two");
        world_end();
    }
}

static void a_read_that_fails_does_not_make_a_silent_node_well(void **state UNUSED)
{
    keeping_begin(0, start_lifecycle, hide_leases);
    add_nodes("ab");
    add_pod("one", "a", "");
    live_for("ab", MINUTE);
    live_for("b", RENEWAL);
    world_run_for(35 * SECOND);
    expect_text("the first", taints_of("a"), "unreachable:NoSchedule");
    leases_are_unreadable = true;
    world_run_for(RENEWAL);
    leases_are_unreadable = false;
    world_run_for(HOUR);
    expect_text("pods", staying_pods(), "one");
    world_end();
}

static void a_server_that_does_not_answer_condemns_no_node(void **state UNUSED)
{
    keeping_begin(0, start_lifecycle, hide_leases);
    add_nodes("a");
    live_for("a", MINUTE);
    leases_are_unreadable = true;
    world_run_for(HOUR);
    leases_are_unreadable = false;
    expect_text("writes", world_take_writes(), "");
    world_run_for(2 * MINUTE);
    expect_text("once it answers", taints_of("a"), "unreachable:NoSchedule");
    world_end();
}

static void a_taint_without_a_time_counts_from_when_it_is_seen(void **state UNUSED)
{
    const char *taint = "{'spec':{'taints':[{'key':'k','effect':'NoExecute'}]}}";

    keeping_begin(0, start_lifecycle, NULL);
    add_nodes("a");
    add_pod("p", "a", "{'key':'k','operator':'Exists','tolerationSeconds':60}");
    live_for("a", 2 * MINUTE);
    world_patch(TENANT, &RES_NODES, "a", J("%s", taint));
    live_for("a", 50 * SECOND);
    world_patch(TENANT, &RES_NODES, "a", J("{'spec':{'taints':null}}"));
    live_for("a", 20 * SECOND);
    world_patch(TENANT, &RES_NODES, "a", J("%s", taint));
    live_for("a", 50 * SECOND);
    expect_text("tolerated", staying_pods(), "p");
    live_for("a", 20 * SECOND);
    expect_text("no longer", staying_pods(), "");
    world_end();
}

static void start_ranges(void)
{
    struct controllers controllers = private_controllers();

    pod_ranges_start(&controllers);
}

static void ranges_given_by_hand_are_left_out(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"10.244.0.0/24", "10.244.1.0/24"},
        {"10.244.0.0/23", "10.244.2.0/24"},
        {"10.244.1.128/25", "10.244.2.0/24"},
        {"10.244.3.0/24", "10.244.0.0/24"},
        {"10.9.0.0/24", "10.244.0.0/24"},
        {"fd00::/64", "10.244.0.0/24"},
        {"10.0.0.0/8", ""},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        keeping_begin(0, start_ranges, NULL);
        keeping_put(&RES_NODES, "old", "'spec':{'podCIDRs':['%s']}", rows[i][0]);
        keeping_put(&RES_NODES, "new", "'spec':{}");
        world_expect_quiet(rows[i][0]);
        expect_text(rows[i][0], js_str(world_get(TENANT, &RES_NODES, "new"), "spec.podCIDR"),
                    rows[i][1]);
        world_end();
    }
}

static void no_range_is_given_twice_and_none_is_wasted(void **state UNUSED)
{
    EACH_SEED (seed, 1, KEEPING_SEEDS - 1) {
        uint64_t dice = seed;
        json_t *given = json_object();
        size_t holders = 0;

        keeping_begin(seed, start_ranges, NULL);
        for (int step = 0; step < 20; step++) {
            const char *name = scratch_printf("n%u", seeded_below(&dice, 7));

            if (world_get(TENANT, &RES_NODES, name))
                world_delete(TENANT, &RES_NODES, name, 0);
            else
                keeping_put(&RES_NODES, name, "'metadata':{'uid':'u%d'},'spec':{}", step);
            world_run_for(seeded_below(&dice, 300));
        }
        world_expect_quiet("settled");

        const json_t *nodes = world_list(TENANT, &RES_NODES);
        JS_EACH (range, js_select(nodes, "[].spec.podCIDR"))
            holders += !json_object_set(given, js_str(range, ""), json_true());
        assert_int_equal(json_object_size(given), holders);
        assert_int_equal(holders, json_array_size(nodes) < 4 ? json_array_size(nodes) : 4);
        world_end();
    }
}

static void start_approval(void)
{
    struct controllers controllers = private_controllers();

    controllers.ca_pem = ca_pem;
    controllers.ca_key_pem = key_pem;
    controllers.node_ca_pem = node_ca_pem;
    controllers.node_ca_key_pem = node_key_pem;
    approval_start(&controllers);
    signing_request_start(&controllers);
    request_cleaner_start(&controllers);
}

static void store_approvals(struct world_request *request)
{
    if (text_eq(request->plural, "subjectaccessreviews")) {
        request->status = 201;
        request->reply = J("{'status':{'allowed':false}}");
    } else if (text_eq(request->subresource, "approval") && request->object) {
        js_copy_fields(request->object, request->body, "status");
    }
}

static const char *signer_of(const json_t *request)
{
    AUTO_IDENTITY struct identity leaf =
        identity_parse(text_unbase64(js_str(request, "status.certificate"), NULL), NULL);
    AUTO_IDENTITY struct identity ca = identity_parse(ca_pem, key_pem);

    return !leaf.cert ? "" : X509_verify(leaf.cert, ca.key) == 1 ? "tenant" : "nodes";
}

static void add_addressed_node(const char *name, const char *ip, const char *readiness)
{
    keeping_put(&RES_NODES, name,
                "'status':{'addresses':[{'address':'%s'}],"
                "'conditions':[{'type':'Ready','status':'%s'}]}",
                ip, readiness);
    world_run_for(2 * SECOND);
}

static void only_what_a_node_may_have_is_approved(void **state UNUSED)
{
    static const struct {
        const char *name, *user, *group, *node, *hosts, *want;
    } rows[] = {
        {"a newcomer", "token", JOIN_GROUP, "new", NULL, "tenant"},
        {"a dead node's name", "token", JOIN_GROUP, "dead", NULL, "tenant"},
        {"a running node's name", "token", JOIN_GROUP, "a", NULL, ""},
        {"no token", "ann", "system:authenticated", "new", NULL, ""},
        {"another node", "system:node:a", "system:nodes", "new", NULL, ""},
        {"own addresses", "system:node:a", "system:nodes", "a", "DNS:a,IP:10.0.0.1", "nodes"},
        {"one more", "system:node:a", "system:nodes", "a", "DNS:kubernetes,IP:10.0.0.1", ""},
        {"for another", "system:node:twin", "system:nodes", "a", "IP:10.0.0.1", ""},
        {"by a token", "token", JOIN_GROUP, "a", "IP:10.0.0.1", ""},
        {"an older node's address", "system:node:twin", "system:nodes", "twin", "IP:10.0.0.1", ""},
        {"a dead node's address", "system:node:heir", "system:nodes", "heir", "IP:10.0.0.2",
         "nodes"},
        {"every name", "system:node:wild", "system:nodes", "wild", "DNS:*.example.com", ""},
        {"no Node", "system:node:new", "system:nodes", "new", "DNS:new", ""},
    };

    make_authority(&ca_pem, &key_pem);
    make_authority(&node_ca_pem, &node_key_pem);
    EACH_SEED (seed, 0, 2 * COUNT(rows) - 1) {
        size_t i = seed % COUNT(rows);

        keeping_begin(seed, start_approval, store_approvals);
        add_addressed_node("a", "10.0.0.1", "True");
        add_addressed_node("dead", "10.0.0.2", "Unknown");
        add_addressed_node("twin", "10.0.0.1", "True");
        add_addressed_node("heir", "10.0.0.2", "True");
        add_addressed_node("wild", "*.example.com", "True");
        keeping_put(REQUESTS, "r",
                    "'spec':{'signerName':'kubernetes.io/%s','request':'%s','username':'%s',"
                    "'groups':['%s'],'usages':['digital signature','%s auth']}",
                    rows[i].hosts ? "kubelet-serving" : "kube-apiserver-client-kubelet",
                    make_request("system:nodes", scratch_printf("system:node:%s", rows[i].node),
                                 rows[i].hosts),
                    rows[i].user, rows[i].group, rows[i].hosts ? "server" : "client");
        world_run_for(MINUTE);
        expect_text(rows[i].name, signer_of(world_get(TENANT, REQUESTS, "r")), rows[i].want);
        world_run_for(2 * HOUR);
        expect_text("only a pending one stays", keeping_names(REQUESTS), *rows[i].want ? "" : "r");
        world_end();
    }
}

static void count_kept(void *arg UNUSED)
{
    times_kept++;
}

static void start_joining(void)
{
    struct controllers controllers = private_controllers();

    controllers.node_ca_pem = "the nodes' CA";
    bootstrap_objects_start(&controllers,
                            &(struct front){"10.0.0.9", 8443, 1053, "10.96.0.10", count_kept});
    join_tokens_start(&controllers);
}

static const char *encoded(const char *text)
{
    return text_base64(text, strlen(text));
}

static void add_token(const char *id, int64_t life)
{
    keeping_put(&RES_SECRETS, scratch_printf("kube-system/" JOIN_TOKEN_PREFIX "%s", id),
                "'type':'" JOIN_TOKEN_TYPE "','data':{'token-id':'%s','token-secret':'%s',"
                "'expiration':'%s','usage-bootstrap-signing':'dHJ1ZQ=='}",
                encoded(id), encoded("0123456789abcdef"),
                encoded(clock_format(clock_now() + life)));
}

static json_t *cluster_info_keys(void)
{
    return js_keys(js_get(world_get(TENANT, &RES_CONFIG_MAPS, "kube-public/cluster-info"), "data"));
}

static void what_nodes_need_is_restored_and_tokens_expire(void **state UNUSED)
{
    EACH_SEED (seed, 0, SEEDS - 1) {
        times_kept = 0;
        keeping_begin(seed, start_joining, NULL);
        add_token("aaaaaa", HOUR);
        add_token("bbbbbb", 9 * HOUR);
        world_run_for(MINUTE);
        assert_int_equal(times_kept, 1);
        world_delete(TENANT, &RES_CONFIG_MAPS, "kube-public/cluster-info", 0);
        world_patch(TENANT, &RES_ENDPOINT_SLICES, "kube-system/kube-dns", J("{'ports':null}"));
        world_expect_quiet("restored");
        expect_json("ports",
                    js_select(world_get(TENANT, &RES_ENDPOINT_SLICES, "kube-system/kube-dns"),
                              "ports[].port"),
                    "[1053,1053]");
        expect_json("signed", cluster_info_keys(),
                    "['jws-kubeconfig-aaaaaa','jws-kubeconfig-bbbbbb','kubeconfig']");
        world_run_for(HOUR);
        expect_text("tokens", keeping_names(&RES_SECRETS), JOIN_TOKEN_PREFIX "bbbbbb");
        expect_json("left", cluster_info_keys(), "['jws-kubeconfig-bbbbbb','kubeconfig']");
        world_end();
    }
}

static void routes_lead_to_the_other_nodes_and_nowhere_else(void **state UNUSED)
{
    static const char *const nodes[][3] = {
        {"me", "10.244.0.0/24", "10.0.0.1"},    {"same", "10.244.1.0/24", "10.0.0.2"},
        {"moved", "10.244.2.0/24", "10.0.0.3"}, {"new", "10.244.3.0/24", "10.0.0.4"},
        {"outside", "0.0.0.0/0", "10.0.0.5"},   {"wordy", "10.244.5.0/24", "10.0.0.6 onlink"},
    };

    keeping_begin(0, start_ranges, NULL);
    for (size_t i = 0; i < COUNT(nodes); i++)
        keeping_put(&RES_NODES, nodes[i][0],
                    "'spec':{'podCIDR':'%s','podCIDRs':['x']},"
                    "'status':{'addresses':[{'type':'InternalIP','address':'%s'}]}",
                    nodes[i][1], nodes[i][2]);
    world_settle();

    struct cache *cache = cluster_cache(world.tenant, &RES_NODES);
    assert_null(routes_wanted(cache, "absent", "10.244.0.0/16"));
    expect_json("commands",
                routes_plan(routes_wanted(cache, "me", "10.244.0.0/16"),
                            J("[{'dst':'10.244.1.0/24','gateway':'10.0.0.2','dev':'eth0'},"
                              "{'dst':'10.244.2.0/24','gateway':'10.0.0.9','dev':'eth0'},"
                              "{'dst':'10.244.7.0/24','gateway':'10.0.0.7','dev':'eth0'}]")),
                "[['ip','route','del','10.244.7.0/24','proto','115'],"
                "['ip','route','replace','10.244.2.0/24','via','10.0.0.3','proto','115'],"
                "['ip','route','replace','10.244.3.0/24','via','10.0.0.4','proto','115']]");
    world_end();
}

static void short_image_names_are_completed(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"nginx", "docker.io/library/nginx:latest"},
        {"team/app:2", "docker.io/team/app:2"},
        {"docker.io/redis@sha256:0", "docker.io/library/redis@sha256:0"},
        {"localhost:5000/app", "localhost:5000/app:latest"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], host_image_full_name(rows[i][0]), rows[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(taints_follow_conditions),
        TEST(a_silent_node_loses_its_pods_and_may_come_back),
        TEST(many_silent_nodes_are_the_networks_fault),
        TEST(nodes_are_emptied_one_at_a_time),
        TEST(an_outage_of_all_nodes_evicts_nothing),
        TEST(a_read_that_fails_does_not_make_a_silent_node_well),
        TEST(a_server_that_does_not_answer_condemns_no_node),
        TEST(a_taint_without_a_time_counts_from_when_it_is_seen),
        TEST(ranges_given_by_hand_are_left_out),
        TEST(no_range_is_given_twice_and_none_is_wasted),
        TEST(only_what_a_node_may_have_is_approved),
        TEST(what_nodes_need_is_restored_and_tokens_expire),
        TEST(routes_lead_to_the_other_nodes_and_nowhere_else),
        TEST(short_image_names_are_completed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
