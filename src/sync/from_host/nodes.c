#include "sync/from_host/nodes.h"

#include "base/log.h"
#include "kube/selector.h"
#include "model/condition.h"
#include "model/node_fields.h"
#include "sync/copy.h"
#include "sync/to_host/pod/rules.h"
#include "sync/to_host/pod/translate.h"
#include "sync/to_host/scheduling/schedulers.h"

#define UNSEEN "StandIn"

enum {
    DECLARED_FEATURES_SINCE = 36
};

/* A DaemonSet's pods follow the Nodes, so they must not keep one. */
static void index_pod_by_node(const json_t *pod, json_t *values)
{
    if (js_get(pod, "spec.nodeName") && !js_is(obj_controller(pod), "kind", "DaemonSet"))
        json_array_append(values, js_get(pod, "spec.nodeName"));
}

static void index_copy_by_node(const json_t *copy, json_t *values)
{
    const char *tenant = obj_label(copy, LABEL_TENANT);

    if (tenant && js_get(copy, "spec.nodeName") &&
        !text_eq(obj_annotation(copy, ANNOTATION_OWNER_KIND), "DaemonSet"))
        json_array_append(values, js_string(key_join(tenant, js_str(copy, "spec.nodeName"))));
}

static bool is_granted(const json_t *config, const json_t *labels)
{
    return selector_map_matches(js_get(config, "pods.nodeSelector"), labels);
}

/* Kubernetes' own taints tell of a node's state, which passes. Others say whose it is. */
static bool may_use(const json_t *config, struct span host_node)
{
    JS_EACH (taint, scan_tree(host_node, "spec.taints"))
        if (!js_is(taint, "effect", "PreferNoSchedule") &&
            !text_starts(js_str(taint, "key"), "node.kubernetes.io/") &&
            !pod_rule_allows(config, TOLERATIONS, js_str(taint, "key")))
            return false;
    return host_node.len && is_granted(config, scan_tree(host_node, "metadata.labels"));
}

static bool shows_all(const json_t *config)
{
    return js_bool(config, "nodes.all") || js_bool(config, "scheduler.enabled");
}

static bool runs_copies(const struct syncer *syncer, const char *name)
{
    return cache_index_count(cache_index(syncer->pods.host, index_copy_by_node),
                             key_join(syncer->name, name));
}

bool nodes_is_shown(const struct syncer *syncer, const char *name)
{
    return runs_copies(syncer, name) ||
           (shows_all(syncer->config) &&
            may_use(syncer->config, cache_peek(syncer->host_nodes, name)));
}

bool nodes_are_awaited(const struct syncer *syncer)
{
    const struct cache *daemon_sets = cluster_find_cache(syncer->tenant, &RES_DAEMON_SETS);

    return shows_all(syncer->config) &&
           ((daemon_sets && cache_count(daemon_sets, NULL)) || schedulers_have_work(syncer));
}

bool nodes_offer_changed(const json_t *config, const struct cache_event *event)
{
    return cache_event_changed_any(event, "metadata.uid metadata.labels spec.taints "
                                          "spec.unschedulable status.allocatable") &&
           (may_use(config, event->before) || may_use(config, event->after));
}

static void describe_from_host(const json_t *config, json_t *node, const json_t *host_node)
{
    js_copy_fields(node, host_node,
                   "metadata.labels spec.taints spec.unschedulable status.capacity "
                   "status.allocatable status.nodeInfo status.conditions");
    if (!is_granted(config, js_get(node, "metadata.labels")))
        js_set(node, "spec.unschedulable", json_true());
    JS_EACH (condition, js_get(node, "status.conditions"))
        js_del(condition, "lastHeartbeatTime");
    JS_EACH (address, js_get(host_node, "status.addresses"))
        if (!js_is(address, "type", "Hostname"))
            js_append(node, "status.addresses", address);
}

static void describe_unseen(json_t *node, int64_t now)
{
    obj_set_label(node, "kubernetes.io/hostname", text_cut(obj_name(node), 63));
    obj_set_label(node, "kubernetes.io/os", "linux");
    js_set_str(condition_set(node, "Ready", "True", UNSEEN,
                             "stands in for a host node that sublet may not read"),
               "lastTransitionTime", clock_format(now));
}

static bool is_described(const json_t *node)
{
    return !js_is(condition_find(node, "Ready"), "reason", UNSEEN);
}

/* The first two, so that the tenant lets these resizes through to the host, which has the last
 * word. The others are what a scheduler looks for. The host's further features stay out:
 * ExtendWebSocketsToKubelet would change what reaches sublet. */
static void declare_features(const struct syncer *syncer, json_t *node, const json_t *host_node)
{
    if (discovery_minor(syncer->tenant->discovery) < DECLARED_FEATURES_SINCE)
        return;
    js_set(node, "status.declaredFeatures",
           json_pack("[ss]", "InPlacePodLevelResourcesVerticalScaling",
                     "InPlacePodVerticalScalingInitContainers"));
    JS_EACH (feature, js_get(host_node, "status.declaredFeatures"))
        if (text_among(js_str(feature, ""),
                       "RestartAllContainersOnContainerExits UserNamespacesHostNetworkSupport"))
            js_append(node, "status.declaredFeatures", feature);
}

static json_t *stand_in(const struct syncer *syncer, const char *name, const json_t *host_node,
                        int64_t now)
{
    json_t *node = obj_new(&RES_NODES, NULL, name);

    host_node ? describe_from_host(syncer->config, node, host_node) : describe_unseen(node, now);
    js_append(node, "status.addresses", json_pack("{ss ss}", "type", "Hostname", "address", name));
    js_set_int(node, "status.daemonEndpoints.kubeletEndpoint.Port", NODES_KUBELET_PORT);
    declare_features(syncer, node, host_node);
    return node;
}

/* The tenant can make up a stand-in, and must not learn of a node by that. */
static json_t *host_node_for_tenant(const struct syncer *syncer, const char *name)
{
    return runs_copies(syncer, name) ||
                   may_use(syncer->config, cache_peek(syncer->host_nodes, name))
               ? cache_get(syncer->host_nodes, name)
               : NULL;
}

/* A drained node must keep its cordon. */
static bool is_held_by_tenant(const struct syncer *syncer, const json_t *node)
{
    return cache_index_count(cache_index(syncer->pods.tenant, index_pod_by_node), obj_name(node)) ||
           node_has_own_fields(node);
}

static void plan_stand_in(struct plan *plan, struct cache *nodes, const json_t *node,
                          json_t *wanted)
{
    json_t *desired = node_merge(node, wanted);

    copy_merge_metadata(desired, wanted);
    if (!node) {
        plan_create(plan, nodes, wanted);
        return;
    }
    /* First, or what the host has dropped would count as the tenant's for a moment. */
    plan_status(plan, nodes, node, desired, .optional = true);
    plan_update(plan, nodes, node, desired,
                .owned = COPY_METADATA " spec.taints spec.unschedulable");
}

static void plan_node(struct plan *plan, void *context, const char *name)
{
    const struct syncer *syncer = context;
    struct cache *nodes = cluster_cache(syncer->tenant, &RES_NODES);
    enum cache_state state = cache_state(syncer->host_nodes);
    bool is_shown = nodes_is_shown(syncer, name);
    const json_t *node = cache_get(nodes, name);

    if (node ? !node_is_stand_in(node) || obj_deleting(node) : !is_shown)
        return;
    /* Pods go on while the host's Nodes cannot be listed. What was known of a node then stands. */
    if (node && state == CACHE_LOADING && is_described(node))
        return;

    const json_t *host_node = host_node_for_tenant(syncer, name);
    bool has_left = node && state == CACHE_SYNCED && !host_node && is_described(node);
    if (is_shown || (!has_left && is_held_by_tenant(syncer, node))) {
        if (!has_left)
            plan_stand_in(plan, nodes, node, stand_in(syncer, name, host_node, plan->now));
        return;
    }
    if (has_left && !cache_has(syncer->host_nodes, name))
        plan_confirm_gone(plan, syncer->host_nodes, name, NULL);
    plan_delete(plan, nodes, node);
}

static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    const char *before = scan_str(event->before, "spec.nodeName");
    const char *after = scan_str(event->after, "spec.nodeName");

    if (text_eq(before, after))
        return;
    if (*before)
        reconciler_enqueue(reconciler, before);
    if (*after)
        reconciler_enqueue(reconciler, after);
}

static void on_host_state(void *arg)
{
    SCRATCH;
    const struct syncer *syncer = arg;

    if (cache_state(syncer->host_nodes) == CACHE_UNAVAILABLE && shows_all(syncer->config))
        log_warn("sublet may not list the host's nodes, so the tenant has only those that run its "
                 "pods; grant get, list and watch on nodes, or turn off %s",
                 js_bool(syncer->config, "scheduler.enabled") ? "scheduler.enabled" : "nodes.all");
    reconciler_enqueue_all(syncer->nodes,
                           cache_keys(cluster_cache(syncer->tenant, &RES_NODES), NULL));
}

static void stop_listening(void *arg)
{
    cache_unsubscribe(((struct syncer *)arg)->host_nodes, arg);
}

void nodes_start(struct syncer *syncer)
{
    cache_index(syncer->pods.tenant, index_pod_by_node);
    cache_index(syncer->pods.host, index_copy_by_node);
    syncer->nodes = reconciler_new(syncer->executor, "sublet/nodes", plan_node, syncer);
    reconciler_watch(syncer->nodes, cluster_cache(syncer->tenant, &RES_NODES), NULL);
    reconciler_follow(syncer->nodes, syncer->host_nodes, NULL);
    cache_subscribe(syncer->host_nodes, (struct cache_listener){NULL, on_host_state, syncer});
    executor_on_free(syncer->executor, stop_listening, syncer);
    reconciler_watch(syncer->nodes, syncer->pods.tenant, on_pod);
    reconciler_watch(syncer->nodes, syncer->pods.host, on_pod);
}
