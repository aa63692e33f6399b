/* The planner's rules are run by a small model of nftables, and compared with the API's meaning. */
#include "kube/object.h"
#include "kube/selector.h"
#include "machine/policy/attachments.h"
#include "machine/policy/pods.h"
#include "machine/policy/ruleset.h"
#include "net/cidr.h"
#include "support/expect.h"
#include "support/folder.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define RANGES "['10.0.1.0/24','fd00:1::/64']"
#define NAMESPACES "{'x':{'team':'a'},'y':{'team':'b'},'z':{}}"
#define NODE_ADDRESS "192.168.0.1"

struct packet {
    const char *from, *to, *protocol;
    int port;
    bool is_reply, is_rewritten;
};

static json_t *field_of(const json_t *left, const struct packet *packet)
{
    const char *protocol = js_str(left, "payload.protocol");
    const json_t *pair = js_get(left, "concat");

    if (pair)
        return json_pack("{s[oo]}", "concat", field_of(json_array_get(pair, 0), packet),
                         field_of(json_array_get(pair, 1), packet));
    if (js_is(left, "ct.key", "state"))
        return js_string(packet->is_reply ? "established" : "new");
    if (js_is(left, "ct.key", "status"))
        return js_string(packet->is_rewritten ? "dnat" : "");
    if (js_is(left, "payload.field", "dport"))
        return strcasecmp(protocol, packet->protocol) ? NULL : json_integer(packet->port);
    if (!text_among(js_str(left, "payload.field"), "saddr daddr") ||
        text_eq(protocol, "ip6") != cidr_is_v6(packet->from))
        return NULL;
    return js_string(js_is(left, "payload.field", "saddr") ? packet->from : packet->to);
}

static int compare(const json_t *a, const json_t *b)
{
    struct cidr first, second;

    if (json_is_integer(a))
        return (int)(js_int(a, "") - js_int(b, ""));
    assert_true(cidr_parse(js_str(a, ""), &first) && cidr_parse(js_str(b, ""), &second));
    assert_int_equal(first.family, second.family);
    return memcmp(first.bytes, second.bytes, sizeof first.bytes);
}

static bool is_in(const json_t *commands, const json_t *value, const json_t *right)
{
    const json_t *range = js_get(right, "range");

    if (*js_str(right, "") == '@')
        right = js_get(js_find(commands, "add.set.name", js_str(right, "") + 1), "add.set.elem");
    JS_EACH (element, right)
        if (is_in(commands, value, element))
            return true;
    return range ? compare(value, json_array_get(range, 0)) >= 0 &&
                       compare(value, json_array_get(range, 1)) <= 0
                 : json_equal(value, right);
}

/* "accept", "drop", or NULL at the chain's end. */
static const char *run_chain(const json_t *commands, const char *chain, const struct packet *packet)
{
    JS_EACH (command, commands) {
        if (!js_is(command, "add.rule.chain", chain))
            continue;
        JS_EACH (statement, js_get(command, "add.rule.expr")) {
            const json_t *value = field_of(js_get(statement, "match.left"), packet);
            const char *verb = json_object_iter_key(json_object_iter(statement));

            if (text_eq(verb, "jump"))
                verb = run_chain(commands, js_str(statement, "jump.target"), packet);
            if (verb && !text_eq(verb, "match"))
                return verb;
            if (!value || !is_in(commands, value, js_get(statement, "match.right")))
                break;
        }
    }
    return NULL;
}

static bool passes(const json_t *commands, struct packet packet)
{
    const char *hook = text_eq(packet.to, NODE_ADDRESS) ? "input" : "forward";

    JS_EACH (command, commands)
        if (js_is(command, "add.chain.hook", hook) &&
            text_eq(run_chain(commands, js_str(command, "add.chain.name"), &packet), "drop"))
            return false;
    return true;
}

static json_t *pod(const char *key, const char *node, const char *app, int host, int http)
{
    int subnet = text_eq(node, "here") ? 1 : 2;

    return J("{'metadata':{'namespace':'%s','name':'%s','uid':'%s','labels':{'app':'%s'}},"
             "'spec':{'nodeName':'%s','containers':[{'ports':["
             "{'name':'http','protocol':'TCP','containerPort':%d}]}]},"
             "'status':{'podIPs':[{'ip':'10.0.%d.%d'},{'ip':'fd00:%d::%d'}]}}",
             key_namespace(key), key_name(key), key, app, node, http, subnet, host, subnet, host);
}

static json_t *policy(const char *key, json_t *spec)
{
    json_t *object = obj_new(&RES_NETWORK_POLICIES, key_namespace(key), key_name(key));

    js_set(object, "spec", spec);
    js_ensure(object, "spec.podSelector");
    return object;
}

static json_t *resolve(const json_t *pods, const json_t *attachments)
{
    json_t *summaries = json_array();

    JS_EACH (each, pods) {
        const char *text = js_dump(each);

        json_array_append(summaries, policy_pod_summary((struct span){text, strlen(text)}));
    }
    return policy_pods_resolve(summaries, attachments);
}

static struct ruleset plan(const json_t *pods, const json_t *policies)
{
    return ruleset_plan(
        &(struct ruleset_input){"here", J(RANGES), resolve(pods, NULL), J(NAMESPACES), policies});
}

#define WEB "10.0.1.2"
#define CLIENT "10.0.1.3"
#define FAR "10.0.2.4"
#define NEW_POD "10.0.1.9"
#define IN(rules)                                                                                  \
    "{'podSelector':{'matchLabels':{'app':'web'}},'policyTypes':['Ingress'],'ingress':[" rules "]" \
    "}"
#define OUT(rules)                                                                                 \
    "{'podSelector':{'matchLabels':{'app':'web'}},'policyTypes':['Egress'],'egress':[" rules "]}"
#define PORT(fields) "{'ports':[{'protocol':" fields "}]}"
#define BLOCK(fields) "{'from':[{'ipBlock':{'cidr':" fields "}}]}"

static json_t *usual_pods(void)
{
    return json_pack("[ooo]", pod("x/web", "here", "web", 2, 80),
                     pod("x/client", "here", "client", 3, 81),
                     pod("y/far", "there", "client", 4, 82));
}

static void a_policy_means_what_the_api_says(void **state UNUSED)
{
    static const struct {
        const char *name, *spec;
        struct packet packet;
        bool passes;
    } rows[] = {
        {"no rule denies", IN(""), {CLIENT, WEB, "TCP", 80}, false},
        {"also over IPv6", IN(""), {"fd00:1::3", "fd00:1::2", "TCP", 80}, false},
        {"a reply passes", IN(""), {CLIENT, WEB, "TCP", 80, .is_reply = true}, true},
        {"the other direction is open", IN(""), {WEB, CLIENT, "TCP", 80}, true},
        {"a pod reaches itself", IN(""), {WEB, WEB, "TCP", 80, .is_rewritten = true}, true},
        {"a Service opens nothing", IN(""), {CLIENT, WEB, "TCP", 80, .is_rewritten = true}, false},
        {"an empty rule allows all", IN("{}"), {"8.8.8.8", WEB, "ICMP"}, true},
        {"pods are of the own namespace",
         IN("{'from':[{'podSelector':{}}]}"),
         {FAR, WEB, "TCP", 80},
         false},
        {"namespaces widen that",
         IN("{'from':[{'namespaceSelector':{}}]}"),
         {FAR, WEB, "TCP", 80},
         true},
        {"but not to the outside",
         IN("{'from':[{'namespaceSelector':{}}]}"),
         {"8.8.8.8", WEB, "TCP", 80},
         false},
        {"a block has pods too", IN(BLOCK("'10.0.0.0/8'")), {FAR, WEB, "TCP", 80}, true},
        {"an exception holds",
         IN(BLOCK("'10.0.0.0/8','except':['10.0.2.0/24']")),
         {FAR, WEB, "TCP", 80},
         false},
        {"spare bits are ignored", IN(BLOCK("'10.9.9.9/8'")), {FAR, WEB, "TCP", 80}, true},
        {"an unclear exception closes",
         IN(BLOCK("'10.0.0.0/8','except':['010.0.9.0/24']")),
         {FAR, WEB, "TCP", 80},
         false},
        {"a block has one family", IN(BLOCK("'::/0'")), {FAR, WEB, "TCP", 80}, false},
        {"a port has a protocol", IN(PORT("'UDP','port':80")), {FAR, WEB, "TCP", 80}, false},
        {"a protocol has all ports", IN(PORT("'SCTP'")), {FAR, WEB, "SCTP", 65535}, true},
        {"a range has its end",
         IN(PORT("'TCP','port':70,'endPort':80")),
         {FAR, WEB, "TCP", 80},
         true},
        {"a name is the receiver's", OUT(PORT("'TCP','port':'http'")), {WEB, FAR, "TCP", 82}, true},
        {"and not the sender's", OUT(PORT("'TCP','port':'http'")), {WEB, FAR, "TCP", 80}, false},
        {"an unknown name opens nothing",
         IN(PORT("'TCP','port':'ssh'")),
         {FAR, WEB, "TCP", 22},
         false},
        {"egress covers the node", OUT(""), {WEB, NODE_ADDRESS, "TCP", 6443}, false},
        {"a new pod is not reached", IN("{}"), {CLIENT, NEW_POD, "TCP", 80}, false},
        {"a new pod reaches nothing", OUT("{}"), {NEW_POD, FAR, "TCP", 80}, false},
        {"unless no policy could stop it", IN(""), {NEW_POD, FAR, "TCP", 80}, true},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *policies = json_pack("[o]", policy("x/p", J("%s", rows[i].spec)));

        if (passes(plan(usual_pods(), policies).commands, rows[i].packet) != rows[i].passes)
            fail_msg("%s", rows[i].name);
    }
    expect_json("no policy, no rule", plan(usual_pods(), NULL).commands, "[]");
}

static void an_address_belongs_to_one_pod(void **state UNUSED)
{
#define ATTACHED(name, uid)                                                                        \
    "{'namespace':'x','name':'" name "','uid':'" uid "','addresses':['" WEB "']}"
    static const struct {
        const char *name, *old, *attachments, *owner;
    } rows[] = {
        {"the newer pod", "{}", "[]", "new"},
        {"unless it is the older", "{'metadata':{'creationTimestamp':'3'}}", "[]", "old"},
        {"not one that is leaving",
         "{'metadata':{'creationTimestamp':'3','deletionTimestamp':'4'}}", "[]", "new"},
        {"nor a finished one", "{'metadata':{'creationTimestamp':'3'},'status':{'phase':'Failed'}}",
         "[]", "new"},
        {"nor one in the node's network",
         "{'metadata':{'creationTimestamp':'3'},'spec':{'hostNetwork':true}}", "[]", "new"},
        {"the runtime knows first", "{'status':null}", "[" ATTACHED("old", "x/old") "]", "old"},
        {"its last word counts", "{}",
         "[" ATTACHED("old", "x/old") "," ATTACHED("new", "x/new") "]", "new"},
        {"a namesake is nobody", "{}", "[" ATTACHED("old", "other") "]", ""},
        {"a static pod is its mirror",
         "{'metadata':{'annotations':{'kubernetes.io/config.mirror':'hash'}}}",
         "[" ATTACHED("old", "hash") "]", "old"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        json_t *old = js_merge_patch(pod("x/old", "here", "a", 2, 80), J("%s", rows[i].old));
        json_t *new = pod("x/new", "here", "a", 2, 80);
        const char *owners = "";

        js_set_str(new, "metadata.creationTimestamp", "2");
        JS_EACH (each, resolve(json_pack("[oo]", new, old), J("%s", rows[i].attachments)))
            if (js_find(js_get(each, "addresses"), "", WEB))
                owners = scratch_printf("%s%s", owners, js_str(each, "name"));
        expect_text(rows[i].name, owners, rows[i].owner);
    }
}

static const char *write_result(const char *name, const char *interface)
{
    return folder_write(
        scratch_printf("results/%s", name),
        js_dump(J("{'ifName':'%s','cniArgs':[['K8S_POD_NAMESPACE','x'],['K8S_POD_NAME','%s'],"
                  "['K8S_POD_UID','u']],'result':{'ips':[{'address':'10.0.1.2/24'}]}}",
                  interface, name)));
}

static void only_this_boots_pod_interfaces_are_read(void **state UNUSED)
{
    const struct timespec long_ago[] = {{1}, {1}};

    write_result("web", "eth0");
    write_result("loopback", "lo");
    assert_int_equal(utimensat(AT_FDCWD, write_result("stale", "eth0"), long_ago, 0), 0);
    folder_write("results/half-written", "{\"ifName\":");
    expect_json("names", js_select(json_pack("{so}", "a", attachments_read("results")), "a[].name"),
                "['web']");
    expect_json("addresses", js_get(json_array_get(attachments_read("results"), 0), "addresses"),
                "['10.0.1.2']");
    expect_json("no folder", attachments_read("missing"), "[]");
}

static void a_costly_policy_is_cut_short_and_harms_no_other(void **state UNUSED)
{
    json_t *costly = policy("x/costly", J(IN(""))), *pods = usual_pods();
    json_t *older = policy("x/older", J(IN(PORT("'UDP','port':53"))));

    for (int port = 1; port <= 30000; port++)
        js_append(costly, "spec.ingress", J(PORT("'TCP','port':%d"), port));
    js_set_str(costly, "metadata.creationTimestamp", "2");
    json_array_append(pods, pod("y/web", "here", "web", 5, 80));

    struct ruleset ruleset =
        plan(pods, json_pack("[ooo]", costly, older, policy("y/other", J(IN("{}")))));
    expect_json("reported", ruleset.over_budget, "['x/costly']");
    assert_in_range(json_array_size(ruleset.commands), 10000, 21000);
    assert_true(passes(ruleset.commands, (struct packet){FAR, WEB, "UDP", 53}));
    assert_true(passes(ruleset.commands, (struct packet){FAR, "10.0.1.5", "TCP", 80}));
    assert_false(passes(ruleset.commands, (struct packet){FAR, WEB, "TCP", 30000}));
}

/* What follows reads the API's objects directly, one packet at a time. */

static const json_t *pod_at(const json_t *pods, const char *address)
{
    JS_EACH (each, pods)
        if (js_find(js_get(each, "status.podIPs"), "ip", address) &&
            !js_bool(each, "spec.hostNetwork"))
            return each;
    return NULL;
}

static bool peer_has(const json_t *peer, const char *namespace, const json_t *other,
                     const char *address)
{
    const json_t *spaces = js_get(peer, "namespaceSelector"), *pods = js_get(peer, "podSelector");

    if (js_get(peer, "ipBlock"))
        return cidr_contains(js_str(peer, "ipBlock.cidr"), address) &&
               !cidr_list_contains(js_get(peer, "ipBlock.except"), address);
    return other && (!pods || selector_matches(pods, js_get(other, "metadata.labels"))) &&
           (spaces ? selector_matches(spaces, js_get(J(NAMESPACES), obj_namespace(other)))
                   : text_eq(namespace, obj_namespace(other)));
}

static bool port_has(const json_t *port, const json_t *receiver, struct packet packet)
{
    if (!js_is(port, "protocol", packet.protocol))
        return false;
    JS_EACH (own, js_select(receiver, "spec.containers[].ports[]"))
        if (js_is(port, "port", js_str(own, "name")))
            return js_is(own, "protocol", packet.protocol) &&
                   js_int(own, "containerPort") == packet.port;
    return !js_get(port, "port") ||
           (packet.port >= js_int(port, "port") &&
            packet.port <= js_int_or(port, "endPort", js_int(port, "port")));
}

static bool rule_has(const json_t *rule, const char *namespace, const json_t *pods,
                     struct packet packet, bool in)
{
    const char *address = in ? packet.from : packet.to;
    bool has_peer = !js_len(rule, in ? "from" : "to"), has_port = !js_len(rule, "ports");

    JS_EACH (peer, js_get(rule, in ? "from" : "to"))
        has_peer |= peer_has(peer, namespace, pod_at(pods, address), address);
    JS_EACH (port, js_get(rule, "ports"))
        has_port |= port_has(port, pod_at(pods, packet.to), packet);
    return has_peer && has_port;
}

static bool is_allowed(const json_t *pods, const json_t *policies, struct packet packet, bool in)
{
    const char *address = in ? packet.to : packet.from;
    const json_t *own = pod_at(pods, address);
    bool is_isolated = false;

    if (!cidr_list_contains(J(RANGES), address))
        return true;
    JS_EACH (each, policies) {
        if (!js_find(js_get(each, "spec.policyTypes"), "", in ? "Ingress" : "Egress"))
            continue;
        if (!own)
            return false;
        if (!text_eq(obj_namespace(each), obj_namespace(own)) ||
            !selector_matches(js_get(each, "spec.podSelector"), js_get(own, "metadata.labels")))
            continue;
        is_isolated = true;
        JS_EACH (rule, js_get(each, in ? "spec.ingress" : "spec.egress"))
            if (rule_has(rule, obj_namespace(each), pods, packet, in))
                return true;
    }
    return !is_isolated;
}

#define ONE_OF(seed, ...)                                                                          \
    ((const char *[]){                                                                             \
        __VA_ARGS__})[seeded_below(seed, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))]

static json_t *random_selector(uint64_t *seed, const char *key)
{
    return J(ONE_OF(seed, "{}", "{'matchLabels':{'%s':'a'}}", "{'matchLabels':{'%s':'b'}}",
                    "{'matchExpressions':[{'key':'%s','operator':'NotIn','values':['a']}]}"),
             key);
}

static json_t *random_peer(uint64_t *seed)
{
    uint32_t parts = seeded_below(seed, 4);
    json_t *peer = json_object();

    if (!parts)
        return J("{'ipBlock':{'cidr':%s}}",
                 ONE_OF(seed, "'0.0.0.0/0'", "'10.0.1.4/30'",
                        "'::/0','except':['fd00:1::2/127','::/8']",
                        "'0.0.0.0/0','except':['10.0.1.0/30','10.0.1.2/31','128.0.0.0/1']",
                        "'10.0.0.0/16','except':['10.0.2.3/32','10.0.1.4/32']", "'fd00:2::/64'"));
    js_set(peer, "podSelector", parts & 1 ? random_selector(seed, "app") : NULL);
    js_set(peer, "namespaceSelector", parts & 2 ? random_selector(seed, "team") : NULL);
    return peer;
}

static json_t *random_policy(uint64_t *seed, uint32_t number)
{
    json_t *spec =
        J("{'policyTypes':[%s]}", ONE_OF(seed, "'Ingress'", "'Egress'", "'Ingress','Egress'"));

    js_set(spec, "podSelector", random_selector(seed, "app"));
    for (uint32_t rules = seeded_below(seed, 6); rules > 0; rules--) {
        bool in = seeded_below(seed, 2);
        json_t *rule = json_object();

        for (uint32_t peers = seeded_below(seed, 3); peers > 0; peers--)
            js_append(rule, in ? "from" : "to", random_peer(seed));
        for (uint32_t ports = seeded_below(seed, 3); ports > 0; ports--) {
            const char *protocol = ONE_OF(seed, "TCP", "TCP", "UDP", "SCTP");

            js_append(rule, "ports",
                      J("{'protocol':'%s'%s}", protocol,
                        ONE_OF(seed, "", ",'port':80", ",'port':82", ",'port':81,'endPort':83",
                               ",'port':'http'")));
        }
        js_append(spec, in ? "ingress" : "egress", rule);
    }
    return policy(scratch_printf("%s/p%u", ONE_OF(seed, "x", "y"), number), spec);
}

static const char *random_address(uint64_t *seed, bool is_v6)
{
    uint32_t subnet = 1 + seeded_below(seed, 3) / 2;

    if (!seeded_below(seed, 8))
        return is_v6 ? "2001:db8::1" : "8.8.8.8";
    return scratch_printf(is_v6 ? "fd00:%u::%u" : "10.0.%u.%u", subnet, 2 + seeded_below(seed, 6));
}

static json_t *reversed(const json_t *list)
{
    json_t *result = json_array();

    JS_EACH (item, list)
        json_array_insert(result, 0, item);
    return result;
}

static void the_rules_agree_with_a_naive_reading(void **state UNUSED)
{
    EACH_SEED (seed, 1, 300) {
        SCRATCH;
        uint64_t dice = seed;
        json_t *pods = json_array(), *policies = json_array();

        for (int i = 0; i < 10; i++) {
            const char *key = scratch_printf("%s/p%d", ONE_OF(&dice, "x", "x", "y", "z"), i);
            const char *app = ONE_OF(&dice, "a", "b");
            json_t *made = pod(key, i % 2 ? "here" : "there", app, 2 + i / 2,
                               80 + (int)seeded_below(&dice, 3));

            js_set(made, "spec.hostNetwork", json_boolean(!seeded_below(&dice, 12)));
            json_array_append(pods, made);
        }
        for (uint32_t count = 1 + seeded_below(&dice, 5); count > 0; count--)
            json_array_append(policies, random_policy(&dice, count));

        const json_t *commands = plan(pods, policies).commands;
        assert_true(json_equal(commands, plan(reversed(pods), reversed(policies)).commands));
        for (int i = 0; i < 100; i++) {
            bool is_v6 = seeded_below(&dice, 2);
            struct packet packet = {random_address(&dice, is_v6)};

            packet.to = !is_v6 && i % 10 == 0 ? NODE_ADDRESS : random_address(&dice, is_v6);
            packet.protocol = ONE_OF(&dice, "TCP", "TCP", "UDP", "SCTP", "ICMP");
            packet.port = 79 + (int)seeded_below(&dice, 6);
            if (passes(commands, packet) != (is_allowed(pods, policies, packet, true) &&
                                             is_allowed(pods, policies, packet, false)))
                fail_msg("%s to %s, %s %d, under %s", packet.from, packet.to, packet.protocol,
                         packet.port, js_dump(policies));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_policy_means_what_the_api_says),
        TEST(an_address_belongs_to_one_pod),
        TEST(only_this_boots_pod_interfaces_are_read),
        TEST(a_costly_policy_is_cut_short_and_harms_no_other),
        TEST(the_rules_agree_with_a_naive_reading),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
