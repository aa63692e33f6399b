#include "machine/policy/ruleset.h"

#include "kube/object.h"
#include "kube/selector.h"
#include "kube/well_known.h"
#include "machine/policy/table.h"
#include "net/cidr.h"

#include <string.h>

/* What one namespace's policies may cost a node. The unit is one short selector tried on one pod,
 * and the others are weighed by the time that it takes to load them. */
enum {
    BUDGET = 20 * 1000 * 1000,
    SHORT_SELECTOR = 64, /* bytes */
    LOOKUP_COST = 20,    /* of an address that goes into a set, which may exist already */
    ELEMENT_COST = 100,
    RULE_COST = 1000,
    DECLARATION_COST = 2000,
};

enum {
    DNS_PORT = 53
};

#define EACH_FAMILY(family)                                                                        \
    for (enum domain family = DOMAIN_IPV4; (family) <= DOMAIN_IPV6; (family)++)

static const struct direction {
    const char *type, *name, *peers;
    const char *own_field, *peer_field;
    const char *hooks;
} directions[] = {
    {"Ingress", "ingress", "from", "daddr", "saddr", "forward"},
    {"Egress", "egress", "to", "saddr", "daddr", "forward input"},
};
static const struct direction *const EGRESS = &directions[1];

static const struct protocol {
    const char *name, *header;
} protocols[] = {{"TCP", "tcp"}, {"UDP", "udp"}, {"SCTP", "sctp"}};

struct planner {
    const struct ruleset_input *input;
    struct table table;
    json_t *pods, *own_pods; /* lists, by namespace */
    json_t *named_ports;     /* [address, number] of all pods, by PROTOCOL/NAME */
    json_t *peer_sets;       /* that were worked out before */
    size_t work, limit;
};

static size_t cost(const struct planner *self)
{
    return self->work + self->table.elements * ELEMENT_COST +
           json_array_size(self->table.rules) * RULE_COST +
           json_array_size(self->table.declarations) * DECLARATION_COST;
}

/* Adds `work`, and tells whether the namespace is still within its budget. */
static bool afford(struct planner *self, size_t work)
{
    self->work += work;
    return cost(self) <= self->limit;
}

static void add_to(json_t *lists, const char *key, json_t *item)
{
    if (!json_object_get(lists, key))
        json_object_set(lists, key, json_array());
    json_array_append(json_object_get(lists, key), item);
}

static struct intervals addresses_of(const json_t *pods, enum domain family)
{
    struct intervals set = {0};

    JS_EACH (pod, pods)
        intervals_add_texts(&set, js_get(pod, "addresses"), family);
    return set;
}

static json_t *match_pods(struct planner *self, const json_t *pods, enum domain family,
                          const char *field)
{
    struct intervals set = addresses_of(pods, family);

    return rule_match(rule_address(family, field), table_set(&self->table, &set, family));
}

/* Without a selector, all of them. */
static void select_pods(json_t *selected, const json_t *pods, const json_t *selector)
{
    JS_EACH (pod, pods)
        if (!selector || selector_matches(selector, js_get(pod, "labels")))
            json_array_append(selected, pod);
}

static void add_peer_pods(struct planner *self, json_t *selected, const json_t *peer,
                          const char *own_namespace)
{
    const json_t *spaces = js_get(peer, "namespaceSelector"), *pods = js_get(peer, "podSelector");
    size_t weight = 1 + strlen(js_dump(peer)) / SHORT_SELECTOR;

    JS_EACH_KEY (namespace, candidates, self->pods) {
        const json_t *labels = json_object_get(self->input->namespaces, namespace);
        size_t before = json_array_size(selected);

        if (!afford(self, spaces ? weight : 1))
            return;
        if (spaces ? !labels || !selector_matches(spaces, labels)
                   : !pods || !text_eq(namespace, own_namespace))
            continue;
        if (afford(self, weight * json_array_size(candidates)))
            select_pods(selected, candidates, pods);
        afford(self, (json_array_size(selected) - before) * LOOKUP_COST);
    }
}

/* Old API servers accept ranges that have no one meaning. A block with such a range is empty. */
static void add_block(struct intervals *set, const json_t *block, enum domain family)
{
    struct intervals holes = {0};
    struct interval whole;

    intervals_add_texts(&holes, js_get(block, "except"), family);
    if (interval_parse(js_str(block, "cidr"), family, &whole) &&
        holes.count == js_len(block, "except"))
        intervals_add_except(set, whole, &holes);
}

/* A list with the set of each family, or `null` where that is empty. No peers means everybody. */
static const json_t *peer_sets(struct planner *self, const json_t *peers, const char *namespace)
{
    const char *key = scratch_printf("%s %s", namespace, js_dump(peers));
    json_t *sets = json_object_get(self->peer_sets, key), *pods = json_array();

    if (sets)
        return sets;
    if (!json_array_size(peers))
        peers = json_pack("[{s{ss}} {s{ss}}]", "ipBlock", "cidr", "0.0.0.0/0", "ipBlock", "cidr",
                          "::/0");
    JS_EACH (peer, peers)
        if (!js_get(peer, "ipBlock") && afford(self, 0))
            add_peer_pods(self, pods, peer, namespace);
    sets = json_array();
    EACH_FAMILY (family) {
        struct intervals set = addresses_of(pods, family);

        JS_EACH (peer, peers)
            add_block(&set, js_get(peer, "ipBlock"), family);

        json_t *reference = afford(self, set.count) ? table_set(&self->table, &set, family) : NULL;
        json_array_append(sets, reference ? reference : json_null());
    }
    json_object_set(self->peer_sets, key, sets);
    return sets;
}

/* A name stands for the number that the receiving pod gives it. */
static json_t *match_named_port(struct planner *self, const struct protocol *protocol,
                                const char *name, enum domain family)
{
    const json_t *pairs =
        json_object_get(self->named_ports, scratch_printf("%s/%s", protocol->name, name));

    if (!afford(self, json_array_size(pairs) * LOOKUP_COST))
        return NULL;
    return rule_match(
        rule_pair(rule_address(family, "daddr"), rule_field(protocol->header, "dport")),
        table_pair_set(&self->table, pairs, family, DOMAIN_PORTS));
}

static void allow_ports(struct planner *self, const char *chain, json_t *peer, enum domain family,
                        const json_t *ports, const struct protocol *protocol)
{
    json_t *accept = rule_verdict("accept", NULL);
    struct intervals numbers = {0};

    JS_EACH (port, ports) {
        int64_t first = js_int(port, "port");
        int64_t last = js_int_or(port, "endPort", js_get(port, "port") ? first : UINT16_MAX);

        if (!js_is(port, "protocol", protocol->name))
            continue;
        if (json_is_string(js_get(port, "port")))
            TABLE_RULE(&self->table, chain, peer,
                       match_named_port(self, protocol, js_str(port, "port"), family), accept);
        else if (first >= 0 && first <= last && last <= UINT16_MAX)
            intervals_add(&numbers, (struct interval){first, last});
    }
    TABLE_RULE(&self->table, chain, peer,
               rule_match(rule_field(protocol->header, "dport"),
                          table_set(&self->table, &numbers, DOMAIN_PORTS)),
               accept);
}

static void allow(struct planner *self, const char *chain, const struct direction *direction,
                  const json_t *rule, const char *namespace)
{
    const json_t *sets = peer_sets(self, js_get(rule, direction->peers), namespace);

    EACH_FAMILY (family) {
        json_t *peer = rule_match(rule_address(family, direction->peer_field),
                                  js_get(json_array_get(sets, family), ""));

        if (!js_len(rule, "ports"))
            TABLE_RULE(&self->table, chain, peer, rule_verdict("accept", NULL));
        else if (peer)
            for (size_t i = 0; i < COUNT(protocols); i++)
                allow_ports(self, chain, peer, family, js_get(rule, "ports"), &protocols[i]);
    }
}

static bool governs(const json_t *policy, const struct direction *direction)
{
    return js_find(js_get(policy, "spec.policyTypes"), "", direction->type);
}

/* One namespace in one direction. */
struct isolation {
    const char *chain; /* NULL while no pod is isolated */
    json_t *pods;      /* by their first address */
};

/* False if the budget did not last for all that it allows. */
static bool add_policy(struct planner *self, struct isolation *isolation, const json_t *policy,
                       const struct direction *direction)
{
    const json_t *rules = js_get(js_get(policy, "spec"), direction->name);
    json_t *selected = json_array();

    if (governs(policy, direction))
        select_pods(selected, json_object_get(self->own_pods, obj_namespace(policy)),
                    js_get(policy, "spec.podSelector"));
    JS_EACH (pod, selected)
        json_object_set(isolation->pods, js_str(json_array_get(js_get(pod, "addresses"), 0), ""),
                        pod);
    if (json_array_size(selected) && !isolation->chain)
        isolation->chain = table_add_chain(&self->table, "namespace", NULL);
    if (!json_array_size(selected) || !json_array_size(rules))
        return true;
    if (!afford(self, 0))
        return false;

    const char *chain = table_add_chain(&self->table, "policy", NULL);
    EACH_FAMILY (family)
        TABLE_RULE(&self->table, isolation->chain,
                   match_pods(self, selected, family, direction->own_field),
                   rule_verdict("jump", chain));
    JS_EACH (rule, rules)
        if (afford(self, 1))
            allow(self, chain, direction, rule, obj_namespace(policy));
    return afford(self, 0);
}

/* `entries` has a chain for each direction. */
static void add_namespace(struct planner *self, const json_t *policies, const char *const *entries,
                          json_t *over_budget)
{
    struct isolation isolations[] = {{.pods = json_object()}, {.pods = json_object()}};

    self->limit = cost(self) + BUDGET;
    JS_EACH (policy, policies) {
        bool ingress_fits = add_policy(self, &isolations[0], policy, &directions[0]);

        if (!add_policy(self, &isolations[1], policy, &directions[1]) || !ingress_fits)
            json_array_append(over_budget, js_string(obj_key(policy)));
    }
    for (size_t i = 0; i < COUNT(directions); i++) {
        json_t *pods = json_array();

        if (!isolations[i].chain)
            continue;
        JS_EACH_KEY (address, pod, isolations[i].pods)
            json_array_append(pods, pod);
        TABLE_RULE(&self->table, isolations[i].chain, rule_verdict("drop", NULL));
        EACH_FAMILY (family)
            TABLE_RULE(&self->table, entries[i],
                       match_pods(self, pods, family, directions[i].own_field),
                       rule_verdict("jump", isolations[i].chain));
    }
}

/* An address of this node that no known pod has may be a new pod's, which a policy may select. */
static void close_unknown(struct planner *self, const char *chain,
                          const struct direction *direction)
{
    EACH_FAMILY (family) {
        struct intervals known = addresses_of(self->input->pods, family), unknown = {0};
        struct interval range;

        JS_EACH (text, self->input->ranges)
            if (interval_parse(js_str(text, ""), family, &range))
                intervals_add_except(&unknown, range, &known);
        TABLE_RULE(&self->table, chain,
                   rule_match(rule_address(family, direction->own_field),
                              table_set(&self->table, &unknown, family)),
                   rule_verdict("drop", NULL));
    }
}

static json_t *match_conntrack(const char *key, json_t *flags)
{
    return json_pack("{s{ss s{s{ss}} so}}", "match", "op", "in", "left", "ct", "key", key, "right",
                     flags);
}

static json_t *match_interface(const char *name)
{
    return rule_match(json_pack("{s{ss}}", "meta", "key", "iifname"), js_string(name));
}

/* Whether the connection was first addressed to sublet's DNS. */
static json_t *match_dns(const struct planner *self)
{
    const char *address = self->input->dns_address;

    return address ? rule_match(json_pack("{s{ss ss}}", "ct", "key",
                                          cidr_is_v6(address) ? "ip6 daddr" : "ip daddr", "dir",
                                          "original"),
                                js_string(address))
                   : NULL;
}

/* No policy stops replies, neighbour discovery, or a pod that reaches itself through a Service. */
static void add_hook(struct planner *self, const struct direction *direction, const char *hook,
                     const char *entry)
{
    const char *chain = table_add_chain(&self->table, direction->name, hook);
    json_t *accept = rule_verdict("accept", NULL), *loops = json_array();

    TABLE_RULE(&self->table, chain,
               match_conntrack("state", json_pack("[ss]", "established", "related")), accept);
    TABLE_RULE(&self->table, chain, match_interface("lo"), accept);
    TABLE_RULE(
        &self->table, chain, rule_match(rule_field("ip6", "hoplimit"), json_integer(255)),
        rule_match(rule_field("icmpv6", "type"),
                   json_pack("{s[ss]}", "range", "nd-neighbor-solicit", "nd-neighbor-advert")),
        accept);
    JS_EACH_KEY (namespace, pods, self->own_pods)
        JS_EACH (pod, pods)
            JS_EACH (address, js_get(pod, "addresses"))
                json_array_append(loops, json_pack("[oo]", address, address));
    EACH_FAMILY (family)
        TABLE_RULE(
            &self->table, chain, match_conntrack("status", js_string("dnat")),
            rule_match(rule_pair(rule_address(family, "saddr"), rule_address(family, "daddr")),
                       table_pair_set(&self->table, loops, family, family)),
            accept);
    if (direction == EGRESS)
        TABLE_RULE(&self->table, chain, match_conntrack("status", js_string("dnat")),
                   match_dns(self), accept);
    TABLE_RULE(&self->table, chain, rule_verdict("jump", entry));
}

static void add_dns_hook(struct planner *self, const char *entry)
{
    const char *chain = table_add_chain(&self->table, "dns", "prerouting");

    TABLE_RULE(&self->table, chain, match_conntrack("state", js_string("new")), match_dns(self),
               rule_verdict("jump", entry));
}

static json_t *dns_pod(const char *address)
{
    return json_pack("{ss s{ss} s[s] s{s[i] s[i]}}", "namespace", KUBE_SYSTEM, "labels", "k8s-app",
                     "kube-dns", "addresses", address, "ports", "UDP/dns", DNS_PORT, "TCP/dns-tcp",
                     DNS_PORT);
}

/* Policies know a pod by its address, so a pod with a routed link of its own may use no other. */
static void check_sources(struct planner *self)
{
    json_t *way_back = json_pack("{s{ss s[ss]}}", "fib", "result", "oif", "flags", "saddr", "iif");

    TABLE_RULE(&self->table, table_add_chain(&self->table, "sources", "prerouting"),
               match_interface("veth*"), rule_match(way_back, json_false()),
               rule_verdict("drop", NULL));
}

static void index_pod(struct planner *self, json_t *pod)
{
    add_to(self->pods, js_str(pod, "namespace"), pod);
    if (js_is(pod, "node", self->input->node))
        add_to(self->own_pods, js_str(pod, "namespace"), pod);
    JS_EACH_KEY (name, numbers, js_get(pod, "ports"))
        JS_EACH (number, numbers)
            JS_EACH (address, js_get(pod, "addresses"))
                add_to(self->named_ports, name, json_pack("[oo]", address, number));
}

struct ruleset ruleset_plan(const struct ruleset_input *input)
{
    struct planner self = {input,         table_new(),   json_object(),
                           json_object(), json_object(), json_object()};
    json_t *policies = json_array(), *by_namespace = json_object(), *over_budget = json_array();
    const char *entries[COUNT(directions)] = {0};

    JS_EACH (pod, input->pods)
        index_pod(&self, pod);
    if (input->dns_address)
        index_pod(&self, dns_pod(input->dns_address));
    json_array_extend(policies, (json_t *)input->policies);
    js_sort_by(policies, "metadata.name");
    js_sort_by(policies, "metadata.creationTimestamp");
    JS_EACH (policy, policies) {
        add_to(by_namespace, obj_namespace(policy), policy);
        for (size_t i = 0; i < COUNT(directions); i++)
            if (!entries[i] && governs(policy, &directions[i]))
                entries[i] = table_add_chain(&self.table, "pods", NULL);
    }
    JS_EACH (namespace, js_keys(by_namespace))
        add_namespace(&self, json_object_get(by_namespace, js_str(namespace, "")), entries,
                      over_budget);
    for (size_t i = 0; i < COUNT(directions); i++) {
        if (!entries[i])
            continue;
        close_unknown(&self, entries[i], &directions[i]);
        for (const char *rest = directions[i].hooks, *hook; (hook = text_next(&rest, ' '));)
            add_hook(&self, &directions[i], hook, entries[i]);
        if (&directions[i] == EGRESS && input->dns_address)
            add_dns_hook(&self, entries[i]);
    }
    if (json_array_size(policies))
        check_sources(&self);
    return (struct ruleset){table_commands(&self.table), over_budget};
}
