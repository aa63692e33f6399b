/* Turns the conditions of a node that has gone silent to Unknown. */
#include "controllers/cluster/nodes/health.h"

#include "base/int.h"
#include "config/config.h"
#include "kube/client.h"
#include "kube/well_known.h"
#include "model/condition.h"

#define CONDITIONS "Ready MemoryPressure DiskPressure PIDPressure"

struct verdict {
    struct node_health *health;
    const json_t *node;
    const char *renewed; /* as the cache has it */
};

int64_t node_health_heard_at(const struct node_health *health, const char *node)
{
    const int64_t *heard = map_get(&health->heard, node);

    return heard ? *heard : 0;
}

const char *node_health_readiness(const json_t *node)
{
    return js_str(condition_find(node, "Ready"), "status");
}

static json_t *with_unknown_conditions(const json_t *node)
{
    json_t *desired = js_copy(node);
    const char *types = CONDITIONS;

    for (const char *type; (type = text_next(&types, ' '));) {
        const json_t *old = condition_find(node, type);

        if (js_is(old, "status", "Unknown"))
            continue;

        json_t *unknown = old ? condition_set(desired, type, "Unknown", "NodeStatusUnknown",
                                              "Kubelet stopped posting node status.")
                              : condition_set(desired, type, "Unknown", "NodeStatusNeverUpdated",
                                              "Kubelet never posted node status.");
        js_set(unknown, "lastHeartbeatTime",
               old ? js_get(old, "lastHeartbeatTime") : js_get(node, "metadata.creationTimestamp"));
    }
    return desired;
}

/* A watch that lags, or an API server that is down, is no fault of the node's. */
static void on_lease(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct verdict *verdict = arg;
    struct node_health *health = verdict->health;
    bool is_answer = kube_ok(reply) || reply->status == 404;

    if (!is_answer)
        health->out_of_touch = plan->now;
    if (!is_answer ||
        !text_eq(kube_ok(reply) ? scan_str(reply->body, "spec.renewTime") : "", verdict->renewed)) {
        plan_again_at(plan, plan->now + health->silence_limit);
        return;
    }
    plan_update(plan, health->nodes, verdict->node, with_unknown_conditions(verdict->node),
                .subresource = "status", .owned = "status.conditions", .shared = true);
    plan_event(plan, verdict->node, "Normal", "NodeNotReady", "Node %s status is now: NodeNotReady",
               obj_name(verdict->node));
}

static void plan_health(struct plan *plan, void *context, const char *name)
{
    struct node_health *health = context;
    const json_t *node = cache_get(health->nodes, name);
    /* A node's silence counts only from when it could have been heard. */
    int64_t silent_since = int_max(node_health_heard_at(health, name), health->out_of_touch);

    if (!node || text_eq(node_health_readiness(node), "Unknown") ||
        !plan_is_due(plan, silent_since + health->silence_limit))
        return;

    const char *renewed =
        scan_str(cache_peek(health->leases, key_join(KUBE_NODE_LEASE, name)), "spec.renewTime");
    plan_request(plan, cache_cluster(health->nodes), "GET",
                 resource_path(&RES_LEASES, KUBE_NODE_LEASE, name, NULL), NULL,
                 .answered = on_lease, .arg = SCRATCH_NEW(struct verdict, health, node, renewed));
}

static void note_heard(struct node_health *health, const char *name)
{
    *(int64_t *)map_ensure(&health->heard, name, sizeof(int64_t)) = clock_now();
}

static const char *heartbeat_of(struct span node)
{
    return js_str(js_find(scan_tree(node, "status.conditions"), "type", "Ready"),
                  "lastHeartbeatTime");
}

static void on_node(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct node_health *health = context;

    if (!event->after.len)
        free(map_remove(&health->heard, event->key));
    else if (cache_event_changed(event, "metadata.uid") ||
             !text_eq(heartbeat_of(event->before), heartbeat_of(event->after)))
        note_heard(health, event->key);
    reconciler_enqueue(reconciler, event->key);
}

/* The node's pending deadline sees the new time. */
static void on_lease_change(struct reconciler *reconciler UNUSED, void *context,
                            struct cache_event *event)
{
    struct node_health *health = context;

    if (event->after.len && cache_event_changed(event, "spec.renewTime") &&
        cache_has(health->nodes, key_name(event->key)))
        note_heard(health, key_name(event->key));
}

void node_health_start(const struct controllers *controllers)
{
    struct node_health *health = executor_alloc(controllers->executor, sizeof *health);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "node-controller", plan_health, health);

    *health = (struct node_health){
        .nodes = cluster_cache(controllers->tenant, &RES_NODES),
        .leases = cluster_cache_with(controllers->tenant, &RES_LEASES,
                                     (struct cache_options){.namespace = KUBE_NODE_LEASE}),
        .silence_limit = config_duration(controllers->config, "privateNodes.silenceLimit"),
        .out_of_touch = clock_now(),
    };
    reconciler_watch(reconciler, health->nodes, on_node);
    reconciler_watch(reconciler, health->leases, on_lease_change);
    executor_own_map(controllers->executor, &health->heard, free);
    node_taints_start(controllers, health);
}
