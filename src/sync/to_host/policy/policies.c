/* A tenant's NetworkPolicies. They only ever add permissions, so they are clipped to what the
 * host's administrator allows. */
#include "kube/selector.h"
#include "sync/kinds.h"
#include "sync/to_host/generic.h"
#include "sync/to_host/policy/exposed.h"
#include "sync/to_host/policy/fence.h"
#include "sync/to_host/policy/host_ranges.h"
#include "sync/to_host/policy/peers.h"
#include "sync/to_host/selectors.h"
#include "sync/to_host/service/members.h"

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

static void add_rule(struct translation *translation, const struct direction *direction,
                     const json_t *rule, json_t *peers)
{
    json_t *translated = js_copy(rule);

    js_set(translated, direction->peers, peers);
    js_append(translation->copy, direction->rules, translated);
}

/* On the ports that the host exposes, an ingress rule holds as it was written. `blocks` are its
 * peers that were clipped, or NULL if it has none and so admits everybody. */
static void add_exposed_rule(struct translation *translation, const json_t *rule, json_t *blocks)
{
    json_t *ports =
        exposed_ports_of_rule(translation->syncer, obj_namespace(translation->original), rule);

    if (json_array_size(ports))
        add_rule(translation, INGRESS, json_pack("{so}", "ports", ports), blocks);
}

/* `blocked` is NULL if nothing is to be clipped. */
static void translate_rule(struct translation *translation, const struct direction *direction,
                           const json_t *blocked, const json_t *rule, size_t index)
{
    const struct syncer *syncer = translation->syncer;
    const char *field = scratch_printf("%s[%zu].%s", direction->rules, index, direction->peers);
    json_t *peers = json_array(), *clipped = json_array();

    if (!js_len(rule, direction->peers)) {
        add_rule(translation, direction, rule,
                 blocked ? peers_everyone(syncer, direction, blocked) : NULL);
        if (blocked)
            note_clipped(translation, field);
        if (blocked && direction == INGRESS)
            add_exposed_rule(translation, rule, NULL);
        return;
    }
    JS_EACH (peer, js_get(rule, direction->peers)) {
        const json_t *block = js_get(peer, "ipBlock");

        if (!block) {
            json_array_append(peers, pods_to_host(translation, peer));
        } else if (!peers_add_block(syncer, direction, blocked, peers, block)) {
            note_clipped(translation, scratch_printf("%s[%zu].ipBlock", field, peer_index));
            peers_add_block(syncer, direction, NULL, clipped, block);
        }
        if (blocked && text_ends(js_str(block, "cidr"), "/0") && !js_len(block, "except"))
            json_array_append(peers, peers_whole_tenant(syncer));
    }
    /* A rule without peers would allow everybody. */
    if (json_array_size(peers))
        add_rule(translation, direction, rule, peers);
    if (json_array_size(clipped) && direction == INGRESS)
        add_exposed_rule(translation, rule, clipped);
}

static bool governs(const json_t *policy, const struct direction *direction)
{
    return js_find(js_get(policy, "spec.policyTypes"), "", direction->type);
}

static void translate(struct translation *translation)
{
    const json_t *policy = translation->original, *selector = js_get(policy, "spec.podSelector");
    const json_t *blocked = js_bool(translation->syncer->config, "isolation.network.clip")
                                ? host_ranges_blocked(translation->syncer)
                                : NULL;

    js_set(translation->copy, "spec.podSelector",
           selector_to_host(translation->syncer, selector ? selector : json_object(),
                            obj_namespace(policy)));
    for (const struct direction *direction = INGRESS; direction <= EGRESS; direction++) {
        js_del(translation->copy, direction->rules);
        JS_EACH (rule, js_get(policy, direction->rules))
            translate_rule(translation, direction, blocked, rule, rule_index);
    }
    if (governs(policy, EGRESS))
        peers_allow_sublet(translation->syncer, EGRESS, translation->copy);
}

void policies_label_pod(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    if (!fence_is_on(syncer))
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

static void on_range(struct reconciler *policies, void *context, struct cache_event *event)
{
    const struct to_host *to_host = context;

    if (host_ranges_changed(to_host->syncer->config, event))
        reconciler_enqueue_all(policies, cache_keys(to_host->pair.tenant, NULL));
}

static void on_exposed(struct reconciler *policies, void *context, struct cache_event *event)
{
    const struct to_host *to_host = context;

    if (cache_count(to_host->pair.tenant, NULL))
        JS_EACH (key, exposed_changes(to_host->syncer, event))
            reconciler_enqueue_all(
                policies, cache_keys(to_host->pair.tenant, key_namespace(js_str(key, ""))));
}

void policies_start(struct syncer *syncer)
{
    const struct to_host *to_host =
        to_host_start(syncer, (struct to_host_kind){&RES_NETWORK_POLICIES, translate});

    members_watch(to_host->reconciler, syncer, on_member);
    host_ranges_watch(to_host->reconciler, syncer, on_range);
    exposed_watch(to_host->reconciler, syncer, on_exposed);
    fence_start(syncer);
    if (fence_is_on(syncer))
        reconciler_watch(syncer->pod_reconciler, to_host->pair.tenant, on_policy);
}
