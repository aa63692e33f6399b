#include "sync/to_host/policy/fence.h"

#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/marks.h"
#include "sync/to_host/policy/exposed.h"
#include "sync/to_host/policy/host_ranges.h"
#include "sync/to_host/policy/peers.h"
#include "sync/to_host/selectors.h"
#include "sync/to_host/service/members.h"

#define KEY "fence"
#define EXPOSE_ROLE "expose"

bool fence_is_on(const struct syncer *syncer)
{
    return js_bool(syncer->config, "sync.networkPolicies") &&
           !json_is_false(js_get(syncer->config, "isolation.network.fence"));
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

static void plan_part(struct plan *plan, const struct syncer *syncer, json_t *policy,
                      bool is_wanted, const json_t *subject)
{
    struct cache *cache = cluster_cache(syncer->host, &RES_NETWORK_POLICIES);

    copy_plan(plan, syncer, cache, cache_get(cache, obj_key(policy)),
              is_wanted && fence_is_on(syncer) ? policy : NULL, "spec", subject);
}

/* It applies only to pods that the tenant does not govern in that direction. */
static json_t *opening(json_t *policy, const struct direction *direction, json_t *rule)
{
    js_append(policy, "spec.podSelector.matchExpressions",
              json_pack("{ss ss}", "key", direction->label, "operator", "DoesNotExist"));
    js_append(policy, "spec.policyTypes", js_string(direction->type));
    js_append(policy, direction->rules, rule);
    return policy;
}

/* One policy shuts every pod in, and two more open the way. The last guards the DNS pod. */
static void plan_fence(struct plan *plan, void *context, const char *key UNUSED)
{
    const struct syncer *syncer = context;
    const json_t *blocked = host_ranges_blocked(syncer);
    json_t *shut = fence_part(syncer, "fence");

    for (const struct direction *direction = INGRESS; direction <= EGRESS; direction++) {
        json_t *open = fence_part(syncer, direction == INGRESS ? "fence-in" : "fence-out");
        json_t *rule =
            json_pack("{so}", direction->peers, peers_everyone(syncer, direction, blocked));

        plan_part(plan, syncer, opening(open, direction, rule), true, NULL);
        js_append(shut, "spec.policyTypes", js_string(direction->type));
        peers_allow_sublet(syncer, direction, shut);
    }
    plan_part(plan, syncer, shut, true, NULL);

    json_t *dns = fence_part(syncer, "fence-dns");
    bool has_dns_pod = syncer->network && syncer->network->dns_pod_labels;
    if (has_dns_pod)
        js_set(dns, "spec", peers_dns_pod_spec(syncer));
    plan_part(plan, syncer, dns, has_dns_pod, NULL);
}

/* One more for each Service of the tenant's that has open ports. */
static void plan_exposed(struct plan *plan, void *context, const char *key)
{
    const struct syncer *syncer = context;
    const json_t *service =
        cache_get(cluster_cache(syncer->host, &RES_SERVICES), syncer_host_key(syncer, key));
    json_t *policy = copy_new_generated(syncer, &RES_NETWORK_POLICIES, key, EXPOSE_ROLE);
    json_t *ports = exposed_ports(syncer, service);

    js_set(policy, "spec.podSelector.matchLabels", js_get(service, "spec.selector"));
    plan_part(plan, syncer, opening(policy, INGRESS, json_pack("{so}", "ports", ports)),
              json_array_size(ports) > 0,
              cache_get(cluster_cache(syncer->tenant, &RES_SERVICES), key));
}

static void on_policy(struct reconciler *fence, void *context UNUSED, struct cache_event *event)
{
    if (text_starts(key_name(event->key), "fence-"))
        reconciler_enqueue(fence, KEY);
}

static void on_range(struct reconciler *fence, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;

    if (!fence_is_on(syncer) || !host_ranges_changed(syncer->config, event))
        return;
    host_ranges_check_pod(syncer->config, event->after);
    reconciler_enqueue(fence, KEY);
}

static void on_member(struct reconciler *fence, void *context UNUSED, struct cache_event *event)
{
    if (members_changed(event))
        reconciler_enqueue(fence, KEY);
}

static void on_exposed(struct reconciler *exposed, void *syncer, struct cache_event *event)
{
    reconciler_enqueue_all(exposed, exposed_changes(syncer, event));
}

static void on_exposing_policy(struct reconciler *exposed, void *context, struct cache_event *event)
{
    const json_t *policy = marks_last_seen(event);
    const char *key = names_origin(((struct syncer *)context)->name, policy);

    if (key && text_eq(obj_annotation(policy, ANNOTATION_ROLE), EXPOSE_ROLE))
        reconciler_enqueue(exposed, key);
}

void fence_start(struct syncer *syncer)
{
    struct cache *policies = cluster_cache(syncer->host, &RES_NETWORK_POLICIES);
    struct reconciler *fence = reconciler_new(syncer->executor, "sublet/fence", plan_fence, syncer);
    struct reconciler *exposed =
        reconciler_new(syncer->executor, "sublet/exposed-ports", plan_exposed, syncer);

    reconciler_watch(fence, policies, on_policy);
    host_ranges_watch(fence, syncer, on_range);
    members_watch(fence, syncer, on_member);
    reconciler_enqueue(fence, KEY);
    reconciler_watch(exposed, policies, on_exposing_policy);
    exposed_watch(exposed, syncer, on_exposed);
    /* Where the fence was asked for, no pod starts without the right to make it. */
    if (js_bool(syncer->config, "isolation.network.fence"))
        reconciler_needs(syncer->pod_reconciler, policies);
}
