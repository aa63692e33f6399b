#include "node/csi/mounts.h"

#include "base/digest.h"
#include "base/log.h"
#include "kube/client.h"
#include "node/csi/expansion.h"
#include "node/csi/volume.h"
#include "node/events.h"
#include "node/plugin/watcher.h"
#include "node/pod/pods.h"

#include <libgen.h>
#include <string.h>

#define REPUBLISH_PERIOD MINUTE
#define FAILED "%s failed for volume \"%s\" : %s"
#define NO_DRIVER "driver name %s not found in the list of registered CSI drivers"

static const struct resource RES_ATTACHMENTS = {"storage.k8s.io/v1", "VolumeAttachment",
                                                "volumeattachments", false},
                             RES_DRIVERS = {"storage.k8s.io/v1", "CSIDriver", "csidrivers", false};

/* Failures */

static void note_failure(struct csi_volume *volume, const char *slot, const char *what,
                         const char *problem)
{
    const json_t *own = csi_volume_slot(volume, slot), *pod = pods_get(volume->node, slot);
    bool is_mounting = js_get(own, "use") && !js_bool(own, "released");
    const char *message =
        scratch_printf(FAILED, what, js_get(own, "use") ? js_str(own, "use.name") : volume->key,
                       text_one_line(problem));
    int64_t count = js_int(own, "failure.count");

    csi_volume_note_slot(volume, slot, "failure",
                         json_pack("{sI sI so}", "count", count + 1, "retryAt",
                                   clock_now() + clock_backoff(count, SECOND / 2, 30 * SECOND),
                                   "message", js_string(message)));
    if (js_is(own, "failure.message", message))
        return;
    if (pod)
        events_add(volume->node, pod, NULL, "Warning",
                   is_mounting ? "FailedMount" : "FailedUnmount", "%s", message);
    else
        log_warn("%s", message);
}

/* Notes a step's outcome in its slot. */
static bool has_succeeded(struct csi_volume *volume, const json_t *step,
                          const struct grpc_status *status)
{
    if (status->code)
        note_failure(volume, js_str(step, "slot"), js_str(step, "what"), status->text);
    return !status->code;
}

static void plan_step(struct plan *plan, struct csi_step *step, const char *what,
                      void (*done)(struct csi_volume *, const json_t *, const struct grpc_status *))
{
    js_set_str(step->details, "what", what);
    step->done = done;
    csi_plan_step(plan, step);
}

static struct csi_step *disk_step(struct csi_volume *volume, const char *slot, json_t *record)
{
    return SCRATCH_NEW(struct csi_step, volume,
                       json_pack("{ss so}", "slot", slot, "record", record));
}

/* Setting up */

static void on_recorded(struct csi_volume *volume, const json_t *step,
                        const struct grpc_status *status)
{
    if (!has_succeeded(volume, step, status))
        return;
    JS_EACH (slot, js_get(step, "new"))
        csi_volume_note_slot(volume, js_str(slot, ""), "unused", json_true());
    if (js_get(step, "make"))
        csi_volume_note_slot(volume, js_str(step, "slot"), "prepared", json_true());
}

static struct csi_step *recording(struct csi_volume *volume, const struct csi_facts *facts)
{
    json_t *record = csi_volume_record(volume);

    js_set_str(record, "driver", js_str(facts->use, "source.driver"));
    js_set_str(record, "handle", js_str(facts->use, "source.volumeHandle"));
    return disk_step(volume, obj_uid(facts->pod), record);
}

/* Returns its path, which stays what it was when it was first recorded. */
static char *add_place(struct csi_step *step, const char *slot, json_t *place)
{
    if (!js_entry(step->details, "record.places", slot)) {
        js_set_entry(step->details, "record.places", slot, place);
        js_append(step->details, "new", json_string(slot));
    }
    return scratch_strdup(js_str(js_entry(step->details, "record.places", slot), "path"));
}

static void plan_folders(struct plan *plan, struct csi_volume *volume,
                         const struct csi_facts *facts)
{
    const char *folder = volume->node->options.kubelet_dir, *uid = obj_uid(facts->pod);
    struct csi_step *step = recording(volume, facts);
    char *target = add_place(step, uid, csi_target_place(folder, facts->use, uid));

    /* The target itself is the driver's to make. */
    js_append(step->details, "make", js_string(dirname(target)));
    if (csi_needs_staging(facts))
        js_append(step->details, "make",
                  js_string(add_place(step, SLOT_STAGING, csi_staging_place(folder, facts->use))));
    plan_step(plan, step, "MountVolume.SetUp", on_recorded);
}

static void on_attachment(struct plan *plan UNUSED, void *arg, const struct kube_reply *reply)
{
    const struct csi_step *step = arg;
    struct csi_volume *volume = step->volume;
    const char *uid = js_str(step->details, "slot");
    const json_t *attachment = scan_tree(reply->body, "");

    if (kube_ok(reply) && js_bool(attachment, "status.attached") && !obj_deleting(attachment))
        csi_volume_note_slot(volume, uid, "context",
                             js_union(js_get(attachment, "status.attachmentMetadata"), NULL));
    else
        note_failure(volume, uid, "MountVolume.WaitForAttach",
                     kube_ok(reply) ? "it is not attached to this node" : reply->message);
    reconciler_enqueue(volume->node->csi->reconciler, volume->key);
}

/* The Node must say that it uses the volume before the volume is seen to be attached. Otherwise the
 * controller might detach it while it is being mounted. True if that takes a step. */
static bool plan_attachment(struct plan *plan, struct csi_volume *volume,
                            const struct csi_facts *facts)
{
    struct node *node = volume->node;
    const json_t *own = cache_get_fields(node->node_cache, node->options.name,
                                         "status.volumesInUse status.volumesAttached");
    const char *name = csi_volume_status_name(volume);
    struct csi_step *step = recording(volume, facts);

    if (!js_bool(step->details, "record.isAttached")) {
        js_set(step->details, "record.isAttached", json_true());
        plan_step(plan, step, "MountVolume.WaitForAttach", on_recorded);
        return true;
    }
    if (!js_contains(own, "status.volumesInUse", name) ||
        !js_find(js_get(own, "status.volumesAttached"), "name", name))
        return false;

    const char *hashed = scratch_printf("%s%s%s", js_str(facts->use, "source.volumeHandle"),
                                        js_str(facts->use, "source.driver"), node->options.name);
    plan_request(plan, node->cluster, "GET",
                 resource_path(&RES_ATTACHMENTS, NULL,
                               scratch_printf("csi-%s", digest_sha256(hashed)), NULL),
                 NULL, .answered = on_attachment, .arg = step);
    return true;
}

/* Whether the driver may have done it, or may still be at it. */
static bool may_have_acted(enum grpc_code code)
{
    return code == GRPC_OK || code == GRPC_CANCELLED || code == GRPC_DEADLINE_EXCEEDED ||
           code == GRPC_RESOURCE_EXHAUSTED || code == GRPC_ABORTED || code == GRPC_UNAVAILABLE;
}

static void on_set_up(struct csi_volume *volume, const json_t *step,
                      const struct grpc_status *status)
{
    const char *uid = js_str(step, "slot");
    const char *slot = js_is(step, "method", "NodeStageVolume") ? SLOT_STAGING : uid;

    if (may_have_acted(status->code))
        csi_volume_note_slot(volume, slot, "unused", NULL);
    if (!has_succeeded(volume, step, status))
        return;
    if (slot == uid && !js_get(csi_volume_slot(volume, uid), "doneAt"))
        csi_expansion_check_soon(volume);
    csi_volume_note_slot(volume, uid, "failure", NULL);
    csi_volume_note_slot(volume, slot, "doneAt", json_integer(clock_now()));
    csi_volume_note_slot(volume, slot, "needsGroup", js_get(step, "needsGroup"));
}

static void plan_driver_call(struct plan *plan, struct csi_volume *volume,
                             const struct csi_facts *facts)
{
    const char *uid = obj_uid(facts->pod);
    struct csi_step *step;

    if (*facts->staging_path && !js_get(csi_volume_slot(volume, SLOT_STAGING), "doneAt")) {
        step =
            csi_call_step(volume, uid, facts->driver, "NodeStageVolume", csi_stage_request(facts));
        csi_plan_secret(plan, step, js_get(facts->use, "source.nodeStageSecretRef"));
        plan_step(plan, step, "MountVolume.MountDevice", on_set_up);
        return;
    }
    step =
        csi_call_step(volume, uid, facts->driver, "NodePublishVolume", csi_publish_request(facts));
    js_set(step->details, "needsGroup", json_boolean(csi_needs_group(facts)));
    csi_plan_secret(plan, step, js_get(facts->use, "source.nodePublishSecretRef"));
    csi_plan_tokens(plan, step, facts);
    plan_step(plan, step, "MountVolume.SetUp", on_set_up);
}

/* NULL, or what the pod must wait for; "" if that needs no telling. */
static const char *obstacle(const struct node *node, const struct csi_facts *facts)
{
    enum cache_state policies = cache_state(node->csi->policies);

    if (policies != CACHE_SYNCED)
        return policies == CACHE_LOADING ? "" : "this node may not read CSIDrivers";
    if (!facts->driver)
        return plugin_watcher_is_settled(node)
                   ? scratch_printf(NO_DRIVER, js_str(facts->use, "source.driver"))
                   : "";
    return csi_objection(facts);
}

/* True if it takes a step. */
static bool plan_setting_up(struct plan *plan, struct csi_volume *volume, const char *uid,
                            const json_t *slot)
{
    struct csi_facts facts = csi_volume_facts(volume, uid);
    int64_t done_at = js_int(slot, "doneAt");

    if (!facts.pod || (done_at && !(js_bool(facts.policy, "requiresRepublish") &&
                                    plan_is_due(plan, done_at + REPUBLISH_PERIOD))))
        return false;

    const char *waits_for = obstacle(volume->node, &facts);
    if (waits_for && *waits_for)
        plan_warn(plan, facts.pod, "FailedMount", FAILED, "MountVolume.SetUp",
                  js_str(facts.use, "name"), waits_for);
    if (waits_for)
        return false;
    if (csi_needs_attachment(&facts) && !facts.context)
        return plan_attachment(plan, volume, &facts);
    if (js_bool(slot, "prepared"))
        plan_driver_call(plan, volume, &facts);
    else
        plan_folders(plan, volume, &facts);
    return true;
}

/* Taking down */

static void on_taken_down(struct csi_volume *volume, const json_t *step,
                          const struct grpc_status *status)
{
    /* A driver may have forgotten the volume. That nothing is mounted is checked next. */
    if (status->code == GRPC_NOT_FOUND || has_succeeded(volume, step, status))
        csi_volume_note_slot(volume, js_str(step, "slot"), "unused", json_true());
}

static void on_removed(struct csi_volume *volume, const json_t *step,
                       const struct grpc_status *status)
{
    const char *slot = js_str(step, "slot");
    json_t *slots = js_get(csi_volume_notes(volume), "slots");

    if (!has_succeeded(volume, step, status)) {
        csi_volume_note_slot(volume, slot, "unused", NULL);
        return;
    }
    json_object_del(slots, slot);
    csi_volume_note(volume, "slots", slots);
    if (!text_eq(slot, SLOT_STAGING))
        volume->node->csi->on_pod(volume->node, slot);
}

/* True if it takes a step. The record goes with the staging slot, which is the last. */
static bool plan_taking_down(struct plan *plan, struct csi_volume *volume, const char *slot)
{
    bool is_last = text_eq(slot, SLOT_STAGING);
    const char *what = is_last ? "UnmountVolume.UnmountDevice" : "UnmountVolume.TearDown";
    struct csi_facts facts = csi_volume_facts(volume, slot);
    json_t *record = csi_volume_record(volume), *place = js_entry(record, "places", slot);

    if (!place || js_bool(csi_volume_slot(volume, slot), "unused")) {
        struct csi_step *step = disk_step(volume, slot, is_last ? json_object() : record);

        json_object_del(js_get(record, "places"), slot);
        js_set(step->details, "remove", place);
        csi_volume_note_slot(volume, slot, "doneAt", NULL);
        plan_step(plan, step, what, on_removed);
        return true;
    }
    if (facts.driver) {
        csi_volume_note_slot(volume, slot, "doneAt", NULL);
        plan_step(plan,
                  csi_call_step(volume, slot, facts.driver,
                                is_last ? "NodeUnstageVolume" : "NodeUnpublishVolume",
                                json_pack("{ss ss}", "volume_id", js_str(record, "handle"), "path",
                                          facts.path)),
                  what, on_taken_down);
    } else if (facts.pod && plugin_watcher_is_settled(volume->node)) {
        plan_warn(plan, facts.pod, "FailedUnmount", FAILED, what, volume->key,
                  scratch_printf(NO_DRIVER, js_str(record, "driver")));
    }
    return facts.driver;
}

/* The planner */

/* By UID. After a restart, a pod's slot is empty until it is wanted or released again. */
static json_t *users_of(const struct csi_volume *volume)
{
    json_t *users = js_union(js_get(csi_volume_notes(volume), "slots"), NULL);

    JS_EACH_KEY (uid, place, js_get(csi_volume_record(volume), "places"))
        if (!json_object_get(users, uid))
            json_object_set(users, uid, json_object());
    json_object_del(users, SLOT_STAGING);
    return users;
}

static bool may_try(struct plan *plan, const json_t *slot)
{
    return plan_is_due(plan, js_int(slot, "failure.retryAt"));
}

static void plan_volume(struct plan *plan, void *context, const char *key)
{
    struct node *node = context;
    struct csi_volume *volume = map_get(&node->csi->volumes, key);

    if (!volume || volume->step)
        return;

    const json_t *users = users_of(volume);
    JS_EACH_KEY (uid, slot, users)
        if (js_bool(slot, "released") && may_try(plan, slot) && plan_taking_down(plan, volume, uid))
            return;
    /* Before a pod starts on it, so that it finds the size that its claim asks for. */
    if (csi_expansion_plan(plan, volume, users))
        return;
    JS_EACH_KEY (uid, slot, users) {
        if (js_get(slot, "doneAt") && !js_bool(slot, "ready")) {
            csi_volume_note_slot(volume, uid, "ready", json_true());
            node->csi->on_pod(node, uid);
        }
    }
    JS_EACH_KEY (uid, slot, users)
        if (js_get(slot, "use") && !js_bool(slot, "released") && may_try(plan, slot) &&
            plan_setting_up(plan, volume, uid, slot))
            return;
    if (json_object_size(users))
        return;
    if (!json_object_size(csi_volume_record(volume)))
        csi_volume_free(map_remove(&node->csi->volumes, key));
    else if (may_try(plan, csi_volume_slot(volume, SLOT_STAGING)))
        plan_taking_down(plan, volume, SLOT_STAGING);
}

static void enqueue_all(void *arg)
{
    const struct csi *csi = ((struct node *)arg)->csi;

    MAP_EACH (slot, &csi->volumes)
        reconciler_enqueue(csi->reconciler, slot->key);
}

static void on_policy(void *node, struct cache_event *event UNUSED)
{
    enqueue_all(node);
}

static void on_node(struct reconciler *reconciler UNUSED, void *node, struct cache_event *event)
{
    if (cache_event_changed_any(event, "status.volumesInUse status.volumesAttached"))
        enqueue_all(node);
}

void csi_mounts_retry(struct node *node)
{
    MAP_EACH (entry, &node->csi->volumes)
        JS_EACH_KEY (name, slot, js_get(csi_volume_notes(entry->value), "slots"))
            csi_volume_note_slot(entry->value, name, "failure.retryAt", NULL);
    enqueue_all(node);
}

void csi_mounts_want(struct node *node, const char *uid, const json_t *use)
{
    struct csi *csi = node->csi;
    struct csi_volume *volume = csi_volume_ensure(node, csi_use_key(use));
    const json_t *slot = csi_volume_slot(volume, uid);

    if (!csi->policies) {
        csi->policies = cluster_cache(node->cluster, &RES_DRIVERS);
        cache_subscribe(csi->policies, (struct cache_listener){on_policy, enqueue_all, node});
    }
    /* Of two PersistentVolumes with one handle, the pod's first serves for both. */
    if (js_bool(slot, "released") || js_is(slot, "use.revision", js_str(use, "revision")))
        return;
    csi_volume_note_slot(volume, uid, "use", js_union(use, js_get(slot, "use")));
    csi_volume_note_slot(volume, uid, "use.revision", js_get(use, "revision"));
    csi_expansion_check_soon(volume);
    reconciler_enqueue(csi->reconciler, volume->key);
}

json_t *csi_mounts_published(const struct node *node, const char *uid, const json_t *use)
{
    const struct csi_volume *volume = map_get(&node->csi->volumes, csi_use_key(use));
    const json_t *slot = volume ? csi_volume_slot(volume, uid) : NULL;

    if (!js_bool(slot, "ready") || js_bool(slot, "released"))
        return NULL;
    return js_union(js_entry(csi_volume_record(volume), "places", uid),
                    js_pick(slot, "needsGroup"));
}

void csi_mounts_release(struct node *node, const char *uid)
{
    MAP_EACH (entry, &node->csi->volumes) {
        const json_t *slot = json_object_get(users_of(entry->value), uid);

        if (slot && !js_bool(slot, "released")) {
            csi_volume_note_slot(entry->value, uid, "released", json_true());
            csi_volume_note_slot(entry->value, uid, "failure", NULL);
            reconciler_enqueue(node->csi->reconciler, entry->key);
        }
    }
}

json_t *csi_mounts_users(const struct node *node)
{
    json_t *all = json_object();

    MAP_EACH (entry, &node->csi->volumes)
        json_object_update(all, users_of(entry->value));
    return js_keys(all);
}

bool csi_mounts_start(struct node *node, void (*on_pod)(struct node *node, const char *uid),
                      void (*on_attached)(struct node *node), struct err *err)
{
    SCRATCH;

    node->csi = executor_alloc(node->executor, sizeof *node->csi);
    *node->csi = (struct csi){
        .reconciler = reconciler_new(node->executor, "kubelet", plan_volume, node),
        .on_pod = on_pod,
        .on_attached = on_attached,
    };
    reconciler_follow(node->csi->reconciler, node->node_cache, on_node);
    if (!csi_volumes_load(node, err))
        return false;
    enqueue_all(node);
    return true;
}

void csi_mounts_stop(struct node *node)
{
    if (node->csi->policies)
        cache_unsubscribe(node->csi->policies, node);
    map_clear(&node->csi->volumes, csi_volume_free);
}
