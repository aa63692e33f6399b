#include "sync/to_host/policy/peers.h"

#include "contract/pod_contract.h"
#include "model/own_services.h"
#include "net/cidr.h"
#include "sync/to_host/policy/host_ranges.h"
#include "sync/to_host/selectors.h"
#include "sync/to_host/service/members.h"

const struct direction directions[2] = {
    {"Ingress", "spec.ingress", "from", NAMES_DOMAIN "/ingress-policy",
     "isolation.network.allowIngress"},
    {"Egress", "spec.egress", "to", NAMES_DOMAIN "/egress-policy", "isolation.network.allowEgress"},
};

json_t *peers_whole_tenant(const struct syncer *syncer)
{
    return json_pack("{so}", "podSelector", selector_to_host(syncer, json_object(), NULL));
}

/* Servers from 1.36 refuse a range with bits beyond its prefix, and older ones store it. */
static const char *masked(const json_t *range)
{
    return cidr_narrow(js_str(range, ""), 0, NULL);
}

/* Adds `range` without `holes`, unless nothing is left of it. */
static void add_range(json_t *peers, const char *range, const json_t *holes)
{
    json_t *block = json_pack("{ss}", "cidr", range);

    if (cidr_list_contains(holes, range))
        return;
    JS_EACH (hole, holes)
        if (cidr_contains(range, js_str(hole, "")) &&
            !cidr_list_contains(js_get(block, "except"), js_str(hole, "")))
            js_append(block, "except", js_string(masked(hole)));
    json_array_append(peers, json_pack("{so}", "ipBlock", block));
}

/* Plugins disagree on 010.0.0.0/8 and on IPv4 inside IPv6. */
static bool can_judge(const json_t *block)
{
    json_t *ranges = js_select(block, "cidr");

    json_array_extend(ranges, js_get(block, "except"));
    JS_EACH (range, ranges)
        if (!cidr_parse(js_str(range, ""), &(struct cidr){0}) ||
            cidr_contains("::ffff:0:0/96", js_str(range, "")))
            return false;
    return true;
}

bool peers_add_block(const struct syncer *syncer, const struct direction *direction,
                     const json_t *blocked, json_t *peers, const json_t *block)
{
    const json_t *allowed = js_get(syncer->config, direction->allowed);
    const json_t *own_holes = js_get(block, "except");
    const char *range = masked(js_get(block, "cidr"));
    json_t *holes = js_select(block, "except[]");
    bool is_whole = true;

    if (!can_judge(block))
        return false;
    if (!host_ranges_has_family(syncer, range))
        return true;
    JS_EACH (hole, cidr_list_contains(allowed, range) ? NULL : blocked) {
        const char *text = js_str(hole, "");

        if ((cidr_contains(text, range) || cidr_contains(range, text)) &&
            !cidr_list_contains(own_holes, text)) {
            json_array_append(holes, hole);
            is_whole = false;
        }
    }
    add_range(peers, range, holes);
    JS_EACH (open, is_whole ? NULL : allowed)
        if (cidr_contains(range, js_str(open, "")))
            add_range(peers, masked(open), own_holes);
    return is_whole;
}

json_t *peers_everyone(const struct syncer *syncer, const struct direction *direction,
                       const json_t *blocked)
{
    json_t *peers = json_pack("[o]", peers_whole_tenant(syncer));
    const json_t *namespaces = js_get(syncer->config, "isolation.network.ingressFrom");

    peers_add_block(syncer, direction, blocked, peers, json_pack("{ss}", "cidr", "0.0.0.0/0"));
    peers_add_block(syncer, direction, blocked, peers, json_pack("{ss}", "cidr", "::/0"));
    if (direction == INGRESS && json_array_size(namespaces))
        json_array_append(peers, json_pack("{s{s[{ss ss so}]}}", "namespaceSelector",
                                           "matchExpressions", "key", "kubernetes.io/metadata.name",
                                           "operator", "In", "values", js_copy(namespaces)));
    return peers;
}

static json_t *host_range(const char *address)
{
    return json_pack("{s{ss}}", "ipBlock", "cidr",
                     scratch_printf("%s/%d", address, cidr_is_v6(address) ? 128 : 32));
}

static json_t *pods_with(const json_t *labels)
{
    return json_pack("{s{so}}", "podSelector", "matchLabels", js_copy(labels));
}

static json_t *dns_pod_ports(void)
{
    return json_pack("[oo]", own_policy_port("UDP", POD_DNS_PORT),
                     own_policy_port("TCP", POD_DNS_PORT));
}

json_t *peers_dns_pod_spec(const struct syncer *syncer)
{
    json_t *spec = pods_with(syncer->network->dns_pod_labels);

    js_append(spec, "policyTypes", js_string(INGRESS->type));
    js_append(spec, "ingress",
              json_pack("{s[o] so}", "from", peers_whole_tenant(syncer), "ports", dns_pod_ports()));
    js_append(spec, "ingress",
              json_pack("{s[o] s[o]}", "from", pods_with(syncer->network->pod_labels), "ports",
                        own_policy_port("TCP", POD_DNS_SUPPLY_PORT)));
    return spec;
}

static void allow_process(json_t *policy, const struct direction *direction, json_t *peer,
                          int api_port, int dns_port)
{
    json_t *rule = json_pack("{s[o]}", direction->peers, peer);

    if (direction == EGRESS)
        js_set(rule, "ports",
               json_pack("[ooo]", own_policy_port("TCP", api_port),
                         own_policy_port("UDP", dns_port), own_policy_port("TCP", dns_port)));
    js_append(policy, direction->rules, rule);
}

/* Network plugins differ on whether they see a Service's address or the one behind it. Others may
 * share that one, so only sublet's ports are opened there. */
void peers_allow_sublet(const struct syncer *syncer, const struct direction *direction,
                        json_t *policy)
{
    const struct host_network *network = syncer->network;

    if (direction == EGRESS && syncer->dns_ip)
        js_append(policy, direction->rules, json_pack("{s[o]}", "to", host_range(syncer->dns_ip)));
    if (!network || !network->address)
        return;
    if (network->dns_pod_labels && direction == EGRESS)
        js_append(policy, direction->rules,
                  json_pack("{s[o] so}", "to", pods_with(network->dns_pod_labels), "ports",
                            dns_pod_ports()));
    if (network->pod_labels) {
        allow_process(policy, direction, pods_with(network->pod_labels), network->api_port,
                      network->dns_port);
        return;
    }
    JS_EACH (member, members_list(syncer))
        allow_process(policy, direction, host_range(js_str(member, "address")),
                      (int)js_int(member, "apiPort"), (int)js_int(member, "dnsPort"));
}
