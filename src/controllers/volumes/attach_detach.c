/* A VolumeAttachment for each CSI volume on each node whose pods need it, and the Node's
 * `status.volumesAttached`, without which a kubelet does not mount. A key is "DRIVER^HANDLE", so
 * one plan sees every node that has or wants the volume. */
#include "base/digest.h"
#include "controllers/registry.h"
#include "model/binding.h"
#include "model/condition.h"
#include "model/pod.h"

#include <string.h>

#define MANAGED "volumes.kubernetes.io/controller-managed-attach-detach"
#define OUT_OF_SERVICE "node.kubernetes.io/out-of-service"
#define PREFIX "kubernetes.io/csi/" /* before a key, in a Node's status */
#define ATTACHED "status.volumesAttached"
#define IN_USE "status.volumesInUse"
#define SOURCE "spec.source.persistentVolumeName"
#define FAILED "FailedAttachVolume"
#define ATTACH_TIMEOUT (2 * MINUTE)
#define UNMOUNT_TIMEOUT (6 * MINUTE)

static const struct resource RES_ATTACHMENTS = {"storage.k8s.io/v1", "VolumeAttachment",
                                                "volumeattachments", false},
                             RES_DRIVERS = {"storage.k8s.io/v1", "CSIDriver", "csidrivers", false};

struct attacher {
    struct cache *pods, *claims, *volumes, *nodes, *attachments, *drivers;
    struct cache_index *pods_by_use, *volumes_by_source, *attachments_by_volume, *nodes_by_volume;
    struct map unneeded_since; /* attachment -> int64_t */
};

/* One volume on one node. */
struct placement {
    struct placement *next;
    const char *node_name, *attachment_name, *status_name;
    const json_t *node, *attachment; /* NULL where absent */
    const json_t *volume;            /* the PersistentVolume of `pods` */
    json_t *pods;                    /* those that need it there */
    bool listed;                     /* in the Node's volumesAttached */
    bool held;                       /* it is, or may soon be, attached */
};

static const char *volume_key(const json_t *volume)
{
    const json_t *csi = js_get(volume, "spec.csi");

    return csi ? scratch_printf("%s^%s", js_str(csi, "driver"), js_str(csi, "volumeHandle")) : NULL;
}

static const char *key_in_status(const json_t *name)
{
    const char *text = js_str(name, "");

    return text_starts(text, PREFIX) && strchr(text, '^') ? text + strlen(PREFIX) : NULL;
}

static const char *driver_of(const char *key)
{
    return scratch_printf("%.*s", (int)strcspn(key, "^"), key);
}

static bool has_stopped(const json_t *pod)
{
    if (pod_is_finished(pod) || !obj_deleting(pod))
        return pod_is_finished(pod);
    JS_EACH (status, js_select_all(pod, "status.initContainerStatuses[] status.containerStatuses[] "
                                        "status.ephemeralContainerStatuses[]"))
        if (!js_get(status, "state.terminated") && !js_get(status, "state.waiting"))
            return false;
    return true;
}

/* Each is "KEY", or "KEY POD_UID" if it counts only when that pod owns it. */
static json_t *needed_claims(const json_t *pod)
{
    json_t *claims = json_array();

    if (!*js_str(pod, "spec.nodeName") || has_stopped(pod))
        return claims;
    JS_EACH (source, js_get(pod, "spec.volumes")) {
        const char *name = pod_volume_claim(pod, source), *key = key_join(obj_namespace(pod), name);

        if (js_get(source, "ephemeral"))
            js_add_str(claims, scratch_printf("%s %s", key, obj_uid(pod)));
        else if (*name)
            js_add_str(claims, key);
    }
    return claims;
}

static json_t *pods_of(const struct attacher *self, const json_t *volume)
{
    const char *key = binding_claim_key(volume);
    const json_t *claim = key ? cache_get(self->claims, key) : NULL;

    if (!js_is(claim, "status.phase", "Bound") ||
        !js_is(claim, "spec.volumeName", obj_name(volume)) ||
        !js_is(volume, "spec.claimRef.uid", obj_uid(claim)))
        return NULL;

    json_t *pods = cache_index_list(self->pods_by_use, key);
    const char *owned = scratch_printf("%s %s", key, js_str(obj_controller(claim), "uid"));
    json_array_extend(pods, cache_index_list(self->pods_by_use, owned));
    return pods;
}

/* Finds or adds it. */
static struct placement *placement_on(const struct attacher *self, struct placement **list,
                                      const char *key, const char *node)
{
    for (; *list; list = &(*list)->next)
        if (text_eq((*list)->node_name, node))
            return *list;

    const char *hashed = scratch_printf("%s%s%s", strchr(key, '^') + 1, driver_of(key), node);
    struct placement *it = *list = SCRATCH_NEW(
        struct placement, .node_name = node, .status_name = scratch_printf(PREFIX "%s", key),
        .attachment_name = scratch_printf("csi-%s", digest_sha256(hashed)),
        .node = cache_get(self->nodes, node), .pods = json_array());

    it->attachment = cache_get(self->attachments, it->attachment_name);
    it->listed = js_find(js_get(it->node, ATTACHED), "name", it->status_name);
    it->held = it->attachment || it->listed;
    return it;
}

static struct placement *placements_of(const struct attacher *self, const char *key)
{
    const json_t *driver = cache_get(self->drivers, driver_of(key));
    bool required = !json_is_false(js_get(driver, "spec.attachRequired"));
    struct placement *list = NULL;

    JS_EACH (volume, cache_index_list(self->volumes_by_source, key)) {
        JS_EACH (pod, required ? pods_of(self, volume) : NULL) {
            struct placement *it = placement_on(self, &list, key, js_str(pod, "spec.nodeName"));

            it->volume = volume;
            json_array_append(it->pods, pod);
        }
        JS_EACH (attachment, cache_index_list(self->attachments_by_volume, obj_name(volume)))
            placement_on(self, &list, key, js_str(attachment, "spec.nodeName"));
    }
    JS_EACH (node, cache_index_keys(self->nodes_by_volume, key))
        placement_on(self, &list, key, js_str(node, ""));
    return list;
}

static bool is_exclusive(const json_t *volume)
{
    return !js_contains(volume, "spec.accessModes", "ReadWriteMany") &&
           !js_contains(volume, "spec.accessModes", "ReadOnlyMany");
}

/* Pods of other namespaces are counted, not named. */
static const char *describe_holders(const json_t *holders, const char *namespace)
{
    const json_t *near = js_filter(holders, "metadata.namespace", namespace);
    const char *names = js_join(js_select(near, "[].metadata.name"), ", ");
    size_t far = json_array_size(holders) - json_array_size(near);
    const char *others = scratch_printf("%zu pod(s) in different namespaces", far);

    if (!json_array_size(holders))
        return "exclusively attached to one node and can't be attached to another";
    if (!*names)
        return scratch_printf("used by %s", others);
    return scratch_printf("used by pod(s) %s%s%s", names, far ? " and " : "", far ? others : "");
}

static bool refuse_multi_attach(struct plan *plan, const struct placement *all,
                                const struct placement *it)
{
    json_t *holders = json_array();
    bool held = false;

    for (const struct placement *other = all; other; other = other->next) {
        held |= other->held;
        if (other->held)
            json_array_extend(holders, other->pods);
    }
    JS_EACH (pod, held ? it->pods : NULL)
        plan_warn(plan, pod, FAILED, "Multi-Attach error for volume \"%s\" Volume is already %s",
                  obj_name(it->volume), describe_holders(holders, obj_namespace(pod)));
    return held;
}

static void plan_attachment(struct plan *plan, const struct attacher *self,
                            const struct placement *all, struct placement *it)
{
    json_t *attachment = obj_new(&RES_ATTACHMENTS, NULL, it->attachment_name);

    if (!obj_annotation(it->node, MANAGED) ||
        (is_exclusive(it->volume) && refuse_multi_attach(plan, all, it)))
        return;
    js_set_str(attachment, "spec.attacher", js_str(it->volume, "spec.csi.driver"));
    js_set_str(attachment, "spec.nodeName", it->node_name);
    js_set_str(attachment, SOURCE, obj_name(it->volume));
    plan_create(plan, self->attachments, attachment, .optional = true,
                .subject = json_array_get(it->pods, 0), .reason = FAILED);
    it->held = true;
}

static void on_listed(struct plan *plan, void *arg, json_t *reply UNUSED)
{
    const struct placement *it = arg;

    JS_EACH (pod, it->pods)
        plan_event(plan, pod, "Normal", "SuccessfulAttachVolume",
                   "AttachVolume.Attach succeeded for volume \"%s\" ", obj_name(it->volume));
}

/* The other entries keep their order, which upstream leaves to chance. */
static void plan_listing(struct plan *plan, const struct attacher *self, struct placement *it,
                         bool listed)
{
    json_t *desired = json_object();

    JS_EACH (entry, js_get(it->node, ATTACHED))
        if (!js_is(entry, "name", it->status_name))
            js_append(desired, ATTACHED, entry);
    if (listed)
        js_append(desired, ATTACHED,
                  json_pack("{ss ss}", "name", it->status_name, "devicePath", ""));
    /* A pod that comes and goes brings the same lists back, which the breaker would hold up. */
    plan_update(plan, self->nodes, it->node, desired, .subresource = "status", .owned = ATTACHED,
                .shared = true, .optional = listed, .then = listed ? on_listed : NULL, .arg = it);
}

/* Why an attachment is of no use to its pods, or NULL while there is hope. */
static const char *attach_failure(struct plan *plan, const struct placement *it)
{
    if (obj_deleting(it->attachment))
        return js_get(it->attachment, "status.detachError") ? "volume attachment is being deleted"
                                                            : NULL;
    if (js_get(it->attachment, "status.attachError"))
        return js_str(it->attachment, "status.attachError.message");
    if (!plan_is_due(plan, obj_created(it->attachment) + ATTACH_TIMEOUT))
        return NULL;
    return scratch_printf(
        "timed out waiting for external-attacher of %s CSI driver to attach volume %s",
        js_str(it->volume, "spec.csi.driver"), js_str(it->volume, "spec.csi.volumeHandle"));
}

static void plan_attach(struct plan *plan, const struct attacher *self, const struct placement *all,
                        struct placement *it)
{
    if (!it->attachment) {
        plan_attachment(plan, self, all, it);
    } else if (js_bool(it->attachment, "status.attached") && !obj_deleting(it->attachment)) {
        if (it->node)
            plan_listing(plan, self, it, true);
    } else {
        const char *failure = attach_failure(plan, it);

        JS_EACH (pod, failure ? it->pods : NULL)
            plan_warn(plan, pod, FAILED, "AttachVolume.Attach failed for volume \"%s\" : %s",
                      obj_name(it->volume), failure);
    }
}

static bool is_out_of_service(const json_t *node)
{
    return js_find(js_get(node, "spec.taints"), "key", OUT_OF_SERVICE);
}

/* A machine whose Node was deleted may still have the volume mounted. */
static bool may_detach(struct plan *plan, struct attacher *self, const struct placement *it)
{
    int64_t *since = map_ensure(&self->unneeded_since, it->attachment_name, sizeof *since);

    if (!*since)
        *since = plan->now;
    if (it->node &&
        (!js_contains(it->node, IN_USE, it->status_name) || is_out_of_service(it->node)))
        return true;
    return !condition_is_true(it->node, "Ready") && plan_is_due(plan, *since + UNMOUNT_TIMEOUT);
}

/* A kubelet reports a volume in use, and only then looks for it in the list. So the entry goes
 * first, and only from the Node as it was read: after that, no mount can begin. */
static void plan_detach(struct plan *plan, const struct attacher *self, struct placement *it)
{
    if (it->listed)
        plan_listing(plan, self, it, false);
    else if (it->node)
        plan_confirm_current(plan, self->nodes, it->node);
    else
        plan_confirm_gone(plan, self->nodes, it->node_name, NULL);
    if (!obj_deleting(it->attachment))
        plan_delete(plan, self->attachments, it->attachment, .optional = true);
}

static void plan_release(struct plan *plan, struct attacher *self, struct placement *it)
{
    bool needed = json_array_size(it->pods);
    bool has_work = it->attachment && (it->listed || !obj_deleting(it->attachment));

    if (needed)
        free(map_remove(&self->unneeded_since, it->attachment_name));
    if (!needed && has_work && may_detach(plan, self, it)) {
        plan_detach(plan, self, it);
    } else if (it->listed && !js_bool(it->attachment, "status.attached")) {
        if (it->attachment)
            plan_confirm_current(plan, self->attachments, it->attachment);
        else
            plan_confirm_gone(plan, self->attachments, it->attachment_name, NULL);
        plan_listing(plan, self, it, false);
    }
}

/* Attaching comes first, because none of its failures ends the plan. */
static void plan_volume(struct plan *plan, void *context, const char *key)
{
    struct placement *all = placements_of(context, key);

    for (struct placement *it = all; it; it = it->next)
        if (json_array_size(it->pods) && !it->listed)
            plan_attach(plan, context, all, it);
    for (struct placement *it = all; it; it = it->next)
        plan_release(plan, context, it);
}

/* By claim and by node. Only a claim's key has a slash. */
static void index_pod(const json_t *pod, json_t *values)
{
    const json_t *claims = needed_claims(pod);

    json_array_extend(values, (json_t *)claims);
    if (json_array_size(claims))
        js_add_str(values, js_str(pod, "spec.nodeName"));
}

/* By key and by driver. */
static void index_volume(const json_t *volume, json_t *values)
{
    js_add_str(values, volume_key(volume));
    json_array_extend(values, js_select(volume, "spec.csi.driver"));
}

static void index_attachment(const json_t *attachment, json_t *values)
{
    json_array_extend(values, js_select(attachment, SOURCE));
}

static void index_node(const json_t *node, json_t *values)
{
    JS_EACH (name, js_select(node, ATTACHED "[].name"))
        js_add_str(values, key_in_status(name));
}

static void enqueue_volume(struct reconciler *reconciler, const json_t *volume)
{
    if (js_get(volume, "spec.csi"))
        reconciler_enqueue(reconciler, volume_key(volume));
}

static void enqueue_claims(struct reconciler *reconciler, const struct attacher *self,
                           const json_t *claims)
{
    JS_EACH (entry, claims) {
        const char *rest = js_str(entry, "");
        struct span claim = cache_peek(self->claims, text_next(&rest, ' '));

        enqueue_volume(reconciler, cache_get(self->volumes, scan_str(claim, "spec.volumeName")));
    }
}

static void on_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (!cache_event_changed_any(event, "metadata.uid spec.nodeName status.phase") &&
        !scan_get(event->after, "metadata.deletionTimestamp").len)
        return;
    enqueue_claims(reconciler, context, needed_claims(cache_event_before(event)));
    enqueue_claims(reconciler, context, needed_claims(cache_event_after(event)));
}

static void on_claim(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct cache *volumes = ((struct attacher *)context)->volumes;

    enqueue_volume(reconciler, cache_get(volumes, scan_str(event->before, "spec.volumeName")));
    enqueue_volume(reconciler, cache_get(volumes, scan_str(event->after, "spec.volumeName")));
}

static void on_volume(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    enqueue_volume(reconciler, cache_event_before(event));
    enqueue_volume(reconciler, cache_event_after(event));
}

static void on_driver(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    JS_EACH (volume, cache_index_list(((struct attacher *)context)->volumes_by_source, event->key))
        enqueue_volume(reconciler, volume);
}

static void on_attachment(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct attacher *self = context;
    const json_t *attachment = cache_event_object(event);
    const json_t *volume = cache_get(self->volumes, js_str(attachment, SOURCE));
    json_t *listed = json_array();

    if (cache_event_changed(event, "metadata.uid"))
        free(map_remove(&self->unneeded_since, event->key));
    if (!volume)
        index_node(cache_get(self->nodes, js_str(attachment, "spec.nodeName")), listed);
    enqueue_volume(reconciler, volume);
    reconciler_enqueue_all(reconciler, listed);
}

static void enqueue_named(struct reconciler *reconciler, const json_t *names, const json_t *except)
{
    JS_EACH (name, names)
        if (key_in_status(name) && !js_contains(except, "", js_str(name, "")))
            reconciler_enqueue(reconciler, key_in_status(name));
}

static void on_node(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct attacher *self = context;
    const json_t *before = cache_event_before(event), *after = cache_event_after(event);
    const char *lists = ATTACHED "[].name " IN_USE "[]";

    if (!text_eq(obj_uid(before), obj_uid(after)) ||
        !text_eq(obj_annotation(before, MANAGED), obj_annotation(after, MANAGED)))
        JS_EACH (pod, cache_index_list(self->pods_by_use, event->key))
            enqueue_claims(reconciler, self, needed_claims(pod));
    if (condition_is_true(before, "Ready") != condition_is_true(after, "Ready") ||
        is_out_of_service(before) != is_out_of_service(after))
        enqueue_named(reconciler, js_get(after, IN_USE), NULL);
    for (const char *list; (list = text_next(&lists, ' '));) {
        enqueue_named(reconciler, js_select(before, list), js_select(after, list));
        enqueue_named(reconciler, js_select(after, list), js_select(before, list));
    }
}

void attach_detach_start(const struct controllers *controllers)
{
    struct attacher *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "attachdetach-controller", plan_volume, self);

    self->pods = cluster_cache(controllers->tenant, &RES_PODS);
    self->claims = cluster_cache(controllers->tenant, &RES_CLAIMS);
    self->volumes = cluster_cache(controllers->tenant, &RES_VOLUMES);
    self->nodes = cluster_cache(controllers->tenant, &RES_NODES);
    self->attachments = cluster_cache(controllers->tenant, &RES_ATTACHMENTS);
    self->drivers = cluster_cache(controllers->tenant, &RES_DRIVERS);
    self->pods_by_use = cache_index(self->pods, index_pod);
    self->volumes_by_source = cache_index(self->volumes, index_volume);
    self->attachments_by_volume = cache_index(self->attachments, index_attachment);
    self->nodes_by_volume = cache_index(self->nodes, index_node);
    executor_own_map(controllers->executor, &self->unneeded_since, free);
    reconciler_watch(reconciler, self->pods, on_pod);
    reconciler_watch(reconciler, self->claims, on_claim);
    reconciler_watch(reconciler, self->volumes, on_volume);
    reconciler_watch(reconciler, self->nodes, on_node);
    reconciler_watch(reconciler, self->attachments, on_attachment);
    reconciler_watch(reconciler, self->drivers, on_driver);
}
