#include "node/join/registration.h"

#include "base/log.h"
#include "kube/client.h"
#include "kube/well_known.h"
#include "model/condition.h"
#include "node/container/image_gc.h"
#include "node/cri/cri.h"
#include "node/cri/features.h"
#include "node/cri/runtime.h"
#include "node/resources/eviction.h"
#include "node/resources/machine.h"
#include "reconcile/diff.h"

#define HEARTBEAT (5 * MINUTE)
#define LEASE_PERIOD (10 * SECOND)
#define OWNED_STATUS                                                                               \
    "status.addresses status.allocatable status.capacity status.conditions "                       \
    "status.daemonEndpoints status.declaredFeatures status.features status.images "                \
    "status.nodeInfo status.runtimeHandlers"

enum {
    LEASE_SECONDS = 40
};

static const struct {
    const char *type;
    const char *reasons[2], *messages[2]; /* without pressure, and with */
} pressures[] = {
    {"MemoryPressure",
     {"KubeletHasSufficientMemory", "KubeletHasInsufficientMemory"},
     {"kubelet has sufficient memory available", "kubelet has insufficient memory available"}},
    {"DiskPressure",
     {"KubeletHasNoDiskPressure", "KubeletHasDiskPressure"},
     {"kubelet has no disk pressure", "kubelet has disk pressure"}},
    {"PIDPressure",
     {"KubeletHasSufficientPID", "KubeletHasInsufficientPID"},
     {"kubelet has sufficient PID available", "kubelet has insufficient PID available"}},
};

struct registration {
    struct reconciler *status, *lease;
    bool was_registered, told_of_deletion, lease_fails;
    char *told_ranges; /* what the runtime knows of the pods' address ranges */
};

static json_t *stored_node(const struct node *node)
{
    return cache_get(node->node_cache, node->options.name);
}

bool registration_is_ready(const struct node *node)
{
    return text_eq(machine_runtime_problem(node), "") &&
           condition_is_true(stored_node(node), "Ready");
}

/* A kubelet may be neither newer than its API server nor much older. */
const char *registration_version(const struct node *node)
{
    int minor = discovery_minor(node->cluster->discovery);

    return minor ? scratch_printf("v1.%d.0+sublet-" SUBLET_VERSION, minor) : NULL;
}

static void set_labels(json_t *object, const struct node *node)
{
    const char *architecture = js_str(machine_last_stats(node), "info.architecture");

    obj_set_label(object, "kubernetes.io/hostname", node->options.name);
    obj_set_label(object, "kubernetes.io/os", "linux");
    obj_set_label(object, "kubernetes.io/arch", architecture);
    obj_set_label(object, "beta.kubernetes.io/os", "linux");
    obj_set_label(object, "beta.kubernetes.io/arch", architecture);
    obj_set_annotation(object, "volumes.kubernetes.io/controller-managed-attach-detach", "true");
}

/* With the times that it had. */
static void set_condition(json_t *object, const char *type, bool holds, const char *reason,
                          const char *message)
{
    const json_t *old = condition_find(object, type);

    js_copy_fields(condition_set(object, type, holds ? "True" : "False", reason, message), old,
                   "lastHeartbeatTime lastTransitionTime");
}

static void set_status(json_t *object, const struct node *node)
{
    const char *problem =
        node->is_shutting_down ? "node is shutting down" : machine_runtime_problem(node);
    json_t *info = js_ensure(object, "status.nodeInfo"), *addresses = json_array();

    JS_EACH (ip, machine_addresses(node))
        json_array_append(addresses, json_pack("{ss sO}", "type", "InternalIP", "address", ip));
    json_array_append(addresses,
                      json_pack("{ss ss}", "type", "Hostname", "address", node->options.name));
    js_set(object, "status.addresses", addresses);
    js_set_int(object, "status.daemonEndpoints.kubeletEndpoint.Port", node->options.port);
    /* Resources that an administrator has added stay, and all of them are allocatable. */
    json_object_update(js_ensure(object, "status.capacity"), machine_capacity(node));
    js_set(object, "status.allocatable",
           js_merge_patch(js_get(object, "status.capacity"), machine_allocatable(node)));
    json_object_update(info, js_get(machine_last_stats(node), "info"));
    if (registration_version(node))
        js_set_str(info, "kubeletVersion", registration_version(node));
    if (*machine_runtime_version(node))
        js_set_str(info, "containerRuntimeVersion", machine_runtime_version(node));
    features_describe(object, runtime_traits(node), discovery_minor(node->cluster->discovery));
    for (size_t i = 0; i < COUNT(pressures); i++) {
        bool holds = eviction_pressure(node, pressures[i].type);

        set_condition(object, pressures[i].type, holds, pressures[i].reasons[holds],
                      pressures[i].messages[holds]);
    }
    set_condition(object, "Ready", !*problem, *problem ? "KubeletNotReady" : "KubeletReady",
                  *problem ? problem : "kubelet is posting ready status");
}

/* What moves all the time rides along with a write that is made anyway. So does what a server
 * drops while a feature gate is off. */
static void add_heartbeat(json_t *object, const struct node *node, int64_t now)
{
    JS_EACH (condition, js_get(object, "status.conditions")) {
        if (!text_among(js_str(condition, "type"), "MemoryPressure DiskPressure PIDPressure Ready"))
            continue;
        js_set_str(condition, "lastHeartbeatTime", clock_format(now));
        if (!js_get(condition, "lastTransitionTime"))
            js_set_str(condition, "lastTransitionTime", clock_format(now));
    }
    js_set(object, "status.declaredFeatures",
           features_declared(discovery_minor(node->cluster->discovery)));
    if (image_gc_list(node))
        js_set(object, "status.images", image_gc_list(node));
}

static void plan_registration(struct plan *plan, struct node *node)
{
    json_t *object = obj_new(&RES_NODES, NULL, node->options.name);

    json_object_update(js_ensure(object, "metadata.labels"), (json_t *)node->options.labels);
    js_set(object, "spec.taints", js_copy(node->options.taints));
    set_labels(object, node);
    set_status(object, node);
    add_heartbeat(object, node, plan->now);
    plan_create(plan, node->node_cache, object, .owned = OWNED_STATUS);
}

static void on_ranges_told(void *node, const struct grpc_status *status, json_t *reply)
{
    if (reply)
        return;
    log_warn("tell the runtime the pods' address range: %s", status->text);
    registration_forget_runtime(node);
}

static bool tell_ranges(void *target, const json_t *ranges, struct err *err UNUSED)
{
    struct node *node = target;

    xreplace(&node->registration->told_ranges, js_str(ranges, ""));
    cri_call(node->cri, "UpdateRuntimeConfig",
             json_pack("{s{s{sO}}}", "runtime_config", "network_config", "pod_cidr", ranges),
             CRI_TIMEOUT, on_ranges_told, node);
    return true;
}

static void plan_ranges(struct plan *plan, struct node *node, const json_t *stored)
{
    static const struct operation telling = {"tell the runtime the pod ranges", tell_ranges};
    const char *ranges = js_join(js_get(stored, "spec.podCIDRs"), ",");

    if (*ranges && !text_eq(node->registration->told_ranges, ranges) &&
        !text_starts(machine_runtime_problem(node), "container runtime is down"))
        plan_operate(plan, &telling, node, js_string(ranges));
}

static void plan_node_status(struct plan *plan, struct node *node, const json_t *stored)
{
    int64_t heartbeat = js_time(condition_find(stored, "Ready"), "lastHeartbeatTime");
    json_t *desired = js_copy(stored);

    set_labels(desired, node);
    plan_update(plan, node->node_cache, stored, desired,
                .owned = "metadata.labels metadata.annotations");
    set_status(desired, node);
    if (diff_equal(js_get(stored, "status"), js_get(desired, "status")) &&
        llabs(plan->now - heartbeat) < HEARTBEAT)
        return;
    add_heartbeat(desired, node, plan->now);
    plan_update(plan, node->node_cache, stored, desired, .subresource = "status",
                .owned = OWNED_STATUS, .shared = true);

    const char *news = condition_is_true(desired, "Ready") ? "NodeReady" : "NodeNotReady";
    if (condition_is_true(stored, "Ready") != condition_is_true(desired, "Ready"))
        plan_event(plan, stored, "Normal", news, "Node %s status is now: %s", node->options.name,
                   news);
}

static void plan_node(struct plan *plan, void *context, const char *key UNUSED)
{
    struct node *node = context;
    struct registration *registration = node->registration;
    const json_t *stored = stored_node(node);

    if (!machine_runtime_problem(node))
        return;
    if (stored) {
        registration->was_registered = true;
        plan_ranges(plan, node, stored);
        plan_node_status(plan, node, stored);
    } else if (!registration->was_registered) {
        plan_registration(plan, node);
    } else if (!registration->told_of_deletion) {
        registration->told_of_deletion = true;
        log_warn("Node %s was deleted; restart sublet node to register it again",
                 node->options.name);
    }
}

static json_t *lease_of(const json_t *stored, int64_t now)
{
    json_t *lease = obj_new(&RES_LEASES, KUBE_NODE_LEASE, obj_name(stored));

    js_append(lease, "metadata.ownerReferences",
              json_pack("{ss ss ss ss}", "apiVersion", "v1", "kind", "Node", "name",
                        obj_name(stored), "uid", obj_uid(stored)));
    js_set(lease, "spec",
           json_pack("{ss si ss}", "holderIdentity", obj_name(stored), "leaseDurationSeconds",
                     LEASE_SECONDS, "renewTime",
                     text_replace(clock_format(now), "Z",
                                  scratch_printf(".%03d000Z", (int)(now % SECOND)))));
    return lease;
}

static void on_lease_written(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct registration *registration = ((struct node *)arg)->registration;

    if (!kube_ok(reply) && !registration->lease_fails)
        log_warn("renew the node's Lease: %s", reply->message);
    registration->lease_fails = !kube_ok(reply);
    if (registration->lease_fails)
        plan_again_at(plan, plan->now + 2 * SECOND);
}

static void on_lease_patched(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct node *node = arg;

    if (reply->status == 404 && stored_node(node))
        plan_request(
            plan, node->cluster, "POST", resource_path(&RES_LEASES, KUBE_NODE_LEASE, "", ""),
            lease_of(stored_node(node), plan->now), .answered = on_lease_written, .arg = node);
    else
        on_lease_written(plan, node, reply);
}

/* A node may not watch its Lease, and nobody else writes it. */
static void plan_lease(struct plan *plan, void *context, const char *key)
{
    struct node *node = context;
    const json_t *stored = cache_get_fields(node->node_cache, key, "metadata");

    if (!stored)
        return;
    plan_request(plan, node->cluster, "PATCH", resource_path(&RES_LEASES, KUBE_NODE_LEASE, key, ""),
                 lease_of(stored, plan->now), .answered = on_lease_patched, .arg = node);
    plan_again_at(plan, plan->now + LEASE_PERIOD);
}

static void on_new_node(struct reconciler *lease, void *node UNUSED, struct cache_event *event)
{
    if (cache_event_changed(event, "metadata.uid"))
        reconciler_enqueue(lease, event->key);
}

void registration_enqueue(struct node *node)
{
    reconciler_enqueue(node->registration->status, node->options.name);
}

void registration_forget_runtime(struct node *node)
{
    xreplace(&node->registration->told_ranges, NULL);
}

static void on_server_version(void *node)
{
    registration_enqueue(node);
}

bool registration_start(struct node *node, struct err *err UNUSED)
{
    struct registration *registration = executor_alloc(node->executor, sizeof *registration);

    node->registration = registration;
    registration->status = reconciler_new(node->executor, "kubelet", plan_node, node);
    registration->lease = reconciler_new(node->executor, "kubelet", plan_lease, node);
    /* Also when it may not be read, so that the refusal to create it is shown. */
    reconciler_watch_optional(registration->status, node->node_cache, NULL);
    reconciler_follow(registration->lease, node->node_cache, on_new_node);
    discovery_subscribe(node->cluster->discovery, on_server_version, node);
    return true;
}

void registration_stop(struct node *node)
{
    discovery_unsubscribe(node->cluster->discovery, node);
    free(node->registration->told_ranges);
}
