#include "sync/from_host/nodes.h"

#include "model/condition.h"
#include "sync/copy.h"
#include "sync/to_host/pod/translate.h"

#define ANNOTATION_STAND_IN NAMES_DOMAIN "/stand-in"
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

static void describe_from_host(json_t *node, const json_t *host_node)
{
    js_copy_fields(node, host_node,
                   "metadata.labels spec.taints spec.unschedulable status.capacity "
                   "status.allocatable status.nodeInfo status.conditions");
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

static json_t *stand_in(const char *name, const json_t *host_node, int64_t now)
{
    json_t *node = obj_new(&RES_NODES, NULL, name);

    host_node ? describe_from_host(node, host_node) : describe_unseen(node, now);
    obj_set_annotation(node, ANNOTATION_STAND_IN, "true");
    js_append(node, "status.addresses", json_pack("{ss ss}", "type", "Hostname", "address", name));
    js_set_int(node, "status.daemonEndpoints.kubeletEndpoint.Port", NODES_KUBELET_PORT);
    copy_record_keys(node);
    return node;
}

bool nodes_is_shown(const struct syncer *syncer, const char *name)
{
    return cache_index_count(cache_index(syncer->pods.host, index_copy_by_node),
                             key_join(syncer->name, name)) ||
           (js_bool(syncer->config, "nodes.all") && cache_has(syncer->host_nodes, name));
}

/* So that the tenant lets these resizes through to the host, which has the last word. The host's
 * other features stay out: ExtendWebSocketsToKubelet would change what reaches sublet. */
static void declare_features(const struct syncer *syncer, json_t *node)
{
    if (discovery_minor(syncer->tenant->discovery) >= DECLARED_FEATURES_SINCE)
        js_set(node, "status.declaredFeatures",
               json_pack("[ss]", "InPlacePodLevelResourcesVerticalScaling",
                         "InPlacePodVerticalScalingInitContainers"));
}

static void plan_node(struct plan *plan, void *context, const char *name)
{
    const struct syncer *syncer = context;
    struct cache *nodes = cluster_cache(syncer->tenant, &RES_NODES);
    bool in_use = nodes_is_shown(syncer, name);
    const json_t *node = cache_get(nodes, name);

    if (node ? !obj_annotation(node, ANNOTATION_STAND_IN) || obj_deleting(node) : !in_use)
        return;
    /* Pods go on while the host's Nodes cannot be listed. What was known of a node then stands. */
    if (node && cache_state(syncer->host_nodes) == CACHE_LOADING && is_described(node))
        return;
    if (!in_use && !cache_index_count(cache_index(syncer->pods.tenant, index_pod_by_node), name)) {
        plan_delete(plan, nodes, node);
        return;
    }

    json_t *wanted = stand_in(name, cache_get(syncer->host_nodes, name), plan->now);
    declare_features(syncer, wanted);
    if (!node) {
        plan_create(plan, nodes, wanted);
        return;
    }

    /* Owning the taints also lifts the one that admission puts on every new Node. */
    json_t *desired = js_merge_patch(node, json_pack("{sO}", "status", js_get(wanted, "status")));
    js_copy_fields(desired, wanted, "spec.taints spec.unschedulable");
    copy_merge_metadata(desired, wanted);
    plan_update(plan, nodes, node, desired,
                .owned = COPY_METADATA " spec.taints spec.unschedulable");
    plan_status(plan, nodes, node, desired);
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
