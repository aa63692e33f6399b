/* NetworkPolicies. They only ever add permissions, so a tenant's are clipped to what the host's
 * administrator allows; and the fence, which holds pods that no policy selects to the same. */
#include "kube/selector.h"
#include "net/cidr.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/kinds.h"
#include "sync/to_host/generic.h"
#include "sync/to_host/selectors.h"
#include "sync/to_host/service/members.h"

#include <string.h>

static const struct direction {
    const char *type, *rules, *peers;
    const char *label; /* on host pods that a tenant's policy governs in this direction */
} directions[] = {
    {"Ingress", "spec.ingress", "from", NAMES_DOMAIN "/ingress-policy"},
    {"Egress", "spec.egress", "to", NAMES_DOMAIN "/egress-policy"},
};
static const struct direction *const INGRESS = &directions[0], *const EGRESS = &directions[1];

static const json_t *setting(const struct syncer *syncer, const char *name)
{
    return js_get(js_get(syncer->config, "isolation.network"), name);
}

static json_t *whole_tenant(const struct syncer *syncer)
{
    return json_pack("{so}", "podSelector", selector_to_host(syncer, json_object(), NULL));
}

static bool is_covered(const json_t *ranges, const char *range)
{
    JS_EACH (outer, ranges)
        if (cidr_contains(js_str(outer, ""), range))
            return true;
    return false;
}

/* Adds what is left of an ipBlock without the blocked ranges. True if that is all of it. */
static bool add_block(const struct syncer *syncer, json_t *peers, const json_t *block)
{
    const char *range = js_str(block, "cidr");
    json_t *clipped = js_copy(block);
    struct cidr parsed;

    /* Plugins disagree on 010.0.0.0/8 and on IPv4 inside IPv6, so those cannot be judged. */
    if (!cidr_parse(range, &parsed) || cidr_contains("::ffff:0:0/96", range) ||
        is_covered(setting(syncer, "blocked"), range))
        return false;
    JS_EACH (blocked, setting(syncer, "blocked"))
        if (cidr_contains(range, js_str(blocked, "")) &&
            !is_covered(js_get(clipped, "except"), js_str(blocked, "")))
            js_append(clipped, "except", js_copy(blocked));
    json_array_append(peers, json_pack("{so}", "ipBlock", clipped));
    return js_len(clipped, "except") == js_len(block, "except");
}

/* All that a tenant's pod may ever talk to. */
static json_t *everyone(const struct syncer *syncer, const struct direction *direction)
{
    json_t *peers = json_pack("[o]", whole_tenant(syncer));
    const json_t *namespaces = setting(syncer, "ingressFrom");

    add_block(syncer, peers, json_pack("{ss}", "cidr", "0.0.0.0/0"));
    add_block(syncer, peers, json_pack("{ss}", "cidr", "::/0"));
    if (direction == INGRESS && json_array_size(namespaces))
        json_array_append(peers, json_pack("{s{s[{ss ss so}]}}", "namespaceSelector",
                                           "matchExpressions", "key", "kubernetes.io/metadata.name",
                                           "operator", "In", "values", js_copy(namespaces)));
    return peers;
}

static json_t *host_range(const char *address)
{
    return json_pack("{s{ss}}", "ipBlock", "cidr",
                     scratch_printf("%s/%d", address, strchr(address, ':') ? 128 : 32));
}

static json_t *port(const char *protocol, int number)
{
    return json_pack("{ss si}", "protocol", protocol, "port", number);
}

static void allow_process(json_t *policy, const struct direction *direction, json_t *peer,
                          int api_port, int dns_port)
{
    json_t *rule = json_pack("{s[o]}", direction->peers, peer);

    if (direction == EGRESS)
        js_set(rule, "ports",
               json_pack("[ooo]", port("TCP", api_port), port("UDP", dns_port),
                         port("TCP", dns_port)));
    js_append(policy, direction->rules, rule);
}

/* Network plugins differ on whether they see a Service's address or the one behind it. Others may
 * share that one, so only sublet's ports are opened there. */
static void allow_sublet(const struct syncer *syncer, json_t *policy,
                         const struct direction *direction)
{
    const struct host_network *network = syncer->network;

    if (direction == EGRESS && syncer->dns_ip)
        js_append(policy, direction->rules, json_pack("{s[o]}", "to", host_range(syncer->dns_ip)));
    if (!network || !network->address)
        return;
    if (network->pod_labels) {
        allow_process(
            policy, direction,
            json_pack("{s{so}}", "podSelector", "matchLabels", js_copy(network->pod_labels)),
            network->api_port, network->dns_port);
        return;
    }
    JS_EACH (member, members_list(syncer))
        allow_process(policy, direction, host_range(js_str(member, "address")),
                      (int)js_int(member, "apiPort"), (int)js_int(member, "dnsPort"));
}

static json_t *pods_to_host(const struct translation *translation, const json_t *peer)
{
    const json_t *pods = js_get(peer, "podSelector"), *spaces = js_get(peer, "namespaceSelector");
    json_t *selector = selector_to_host(translation->syncer, pods ? pods : json_object(),
                                        spaces ? NULL : obj_namespace(translation->original));

    selector_require_namespaces(selector, spaces);
    return json_pack("{so}", "podSelector", selector);
}

static void note_clipped(struct translation *translation, const char *field)
{
    if (!translation->notice)
        translation->notice = scratch_printf(
            "%s does not reach isolation.network.blocked, or the host's own pods", field);
}

/* False if nobody is left, since a rule without peers would allow everybody. */
static bool translate_rule(struct translation *translation, const struct direction *direction,
                           json_t *rule, size_t index)
{
    const struct syncer *syncer = translation->syncer;
    const char *field = scratch_printf("%s[%zu].%s", direction->rules, index, direction->peers);
    bool clip = js_bool(setting(syncer, "clip"), "");
    json_t *peers = json_array();

    if (!js_len(rule, direction->peers)) {
        if (clip) {
            js_set(rule, direction->peers, everyone(syncer, direction));
            note_clipped(translation, field);
        }
        return true;
    }
    JS_EACH (peer, js_get(rule, direction->peers)) {
        const json_t *block = js_get(peer, "ipBlock");

        if (!block)
            json_array_append(peers, pods_to_host(translation, peer));
        else if (!clip)
            json_array_append(peers, peer);
        else if (!add_block(syncer, peers, block))
            note_clipped(translation, scratch_printf("%s[%zu].ipBlock", field, peer_index));
        if (clip && text_ends(js_str(block, "cidr"), "/0") && !js_len(block, "except"))
            json_array_append(peers, whole_tenant(syncer));
    }
    js_set(rule, direction->peers, peers);
    return json_array_size(peers) > 0;
}

static bool governs(const json_t *policy, const struct direction *direction)
{
    return js_find(js_get(policy, "spec.policyTypes"), "", direction->type);
}

static void translate(struct translation *translation)
{
    const json_t *policy = translation->original, *selector = js_get(policy, "spec.podSelector");

    js_set(translation->copy, "spec.podSelector",
           selector_to_host(translation->syncer, selector ? selector : json_object(),
                            obj_namespace(policy)));
    for (const struct direction *direction = INGRESS; direction <= EGRESS; direction++) {
        js_del(translation->copy, direction->rules);
        JS_EACH (rule, js_copy(js_get(policy, direction->rules)))
            if (translate_rule(translation, direction, rule, rule_index))
                js_append(translation->copy, direction->rules, rule);
    }
    if (governs(policy, EGRESS))
        allow_sublet(translation->syncer, translation->copy, EGRESS);
}

static bool has_fence(const struct syncer *syncer)
{
    return js_bool(syncer->config, "sync.networkPolicies") &&
           !json_is_false(setting(syncer, "fence"));
}

void policies_label_pod(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    if (!has_fence(syncer))
        return;
    JS_EACH (policy,
             cache_list(cluster_cache(syncer->tenant, &RES_NETWORK_POLICIES), obj_namespace(pod))) {
        const json_t *selector = js_get(policy, "spec.podSelector");

        for (const struct direction *direction = INGRESS; direction <= EGRESS; direction++)
            if (governs(policy, direction) &&
                (!selector || selector_matches(selector, js_get(pod, "metadata.labels"))))
                obj_set_label(copy, direction->label, "true");
    }
}

static json_t *fence_part(const struct syncer *syncer, const char *role)
{
    json_t *policy = copy_new_generated(syncer, &RES_NETWORK_POLICIES, "default/network", role);
    json_t *selector = selector_to_host(syncer, json_object(), NULL);

    /* Workloads only: sublet's own pod may carry the tenant's label too. */
    js_append(selector, "matchExpressions",
              json_pack("{ss ss}", "key", LABEL_NAMESPACE, "operator", "Exists"));
    js_set(policy, "spec.podSelector", selector);
    return policy;
}

static void plan_fence_part(struct plan *plan, const struct syncer *syncer, json_t *wanted)
{
    struct cache *cache = cluster_cache(syncer->host, &RES_NETWORK_POLICIES);

    copy_plan(plan, syncer, cache, cache_get(cache, obj_key(wanted)),
              has_fence(syncer) ? wanted : NULL, "spec", NULL);
}

/* One policy shuts every pod in. Two more open the way for pods that the tenant does not govern. */
static void plan_fence(struct plan *plan, void *context, const char *key UNUSED)
{
    const struct syncer *syncer = context;
    json_t *shut = fence_part(syncer, "fence");

    for (const struct direction *direction = INGRESS; direction <= EGRESS; direction++) {
        json_t *open = fence_part(syncer, direction == INGRESS ? "fence-in" : "fence-out");

        js_append(open, "spec.podSelector.matchExpressions",
                  json_pack("{ss ss}", "key", direction->label, "operator", "DoesNotExist"));
        js_append(open, "spec.policyTypes", js_string(direction->type));
        js_append(open, direction->rules,
                  json_pack("{so}", direction->peers, everyone(syncer, direction)));
        plan_fence_part(plan, syncer, open);
        js_append(shut, "spec.policyTypes", js_string(direction->type));
        allow_sublet(syncer, shut, direction);
    }
    plan_fence_part(plan, syncer, shut);
}

static void on_host_policy(struct reconciler *reconciler, void *context UNUSED,
                           struct cache_event *event)
{
    if (text_starts(key_name(event->key), "fence-"))
        reconciler_enqueue(reconciler, "fence");
}

static void on_policy(struct reconciler *pods, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;

    reconciler_enqueue_all(pods, cache_keys(syncer->pods.tenant, key_namespace(event->key)));
}

static void on_member(struct reconciler *policies, void *context, struct cache_event *event)
{
    if (members_changed(event))
        reconciler_enqueue_all(policies,
                               cache_keys(((struct to_host *)context)->pair.tenant, NULL));
}

static void on_fence_member(struct reconciler *fence, void *context UNUSED,
                            struct cache_event *event)
{
    if (members_changed(event))
        reconciler_enqueue(fence, "fence");
}

void policies_start(struct syncer *syncer)
{
    const struct to_host *to_host =
        to_host_start(syncer, (struct to_host_kind){&RES_NETWORK_POLICIES, translate});
    struct reconciler *fence = reconciler_new(syncer->executor, "sublet/fence", plan_fence, syncer);

    reconciler_watch(fence, to_host->pair.host, on_host_policy);
    members_watch(to_host->reconciler, syncer, on_member);
    members_watch(fence, syncer, on_fence_member);
    reconciler_enqueue(fence, "fence");
    if (has_fence(syncer))
        reconciler_watch(syncer->pod_reconciler, to_host->pair.tenant, on_policy);
    /* Where the fence was asked for, no pod starts without the right to make it. */
    if (json_is_true(setting(syncer, "fence")))
        reconciler_needs(syncer->pod_reconciler, to_host->pair.host);
}
