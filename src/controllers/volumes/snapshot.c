/* Binds each VolumeSnapshot of a local folder to a content, and shows that content's status.
 * Snapshots of CSI volumes are left to their drivers' controller. */
#include "controllers/volumes/local.h"
#include "kube/quantity.h"
#include "reconcile/finalizer.h"

#define FINALIZER "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"
#define CLAIM_FINALIZER "snapshot.storage.kubernetes.io/pvc-as-source-protection"
#define CLASS "spec.volumeSnapshotClassName"
#define SOURCE_CLAIM "spec.source.persistentVolumeClaimName"
#define SOURCE_CONTENT "spec.source.volumeSnapshotContentName"
/* In the index, beside the keys of claims and the names of contents. */
#define UNBOUND "(unbound)"

static const char *content_name(const json_t *snapshot)
{
    return js_get(snapshot, SOURCE_CONTENT) ? js_str(snapshot, SOURCE_CONTENT)
                                            : scratch_printf("snapcontent-%s", obj_uid(snapshot));
}

static const char *claim_key(const json_t *snapshot)
{
    return key_join(obj_namespace(snapshot), js_str(snapshot, SOURCE_CLAIM));
}

static void plan_error(struct plan *plan, const struct local_storage *self, const json_t *snapshot,
                       const char *reason, const char *message)
{
    json_t *desired = js_copy(snapshot);

    js_set(desired, "status.readyToUse", json_false());
    content_set_error(plan, desired, message);
    if (plan_status(plan, self->snapshots, snapshot, desired, .verbatim = true))
        plan_warn(plan, snapshot, reason, "%s", message);
}

static void plan_status_copy(struct plan *plan, const struct local_storage *self,
                             const json_t *snapshot, const json_t *content)
{
    int64_t taken = js_int(content, "status.creationTime") / 1000000;
    bool is_ready = js_bool(content, "status.readyToUse");
    int64_t size = js_int(content, "status.restoreSize");
    json_t *desired = js_copy(snapshot);

    js_set_str(desired, BOUND_CONTENT, obj_name(content));
    js_set(desired, "status.readyToUse", json_boolean(is_ready));
    js_copy_fields(desired, content, "status.error");
    if (taken)
        js_set_str(desired, "status.creationTime", clock_format(taken));
    if (size > 0)
        js_set_str(desired, "status.restoreSize", quantity_from_units(size, QUANTITY_BINARY));
    if (plan_status(plan, self->snapshots, snapshot, desired,
                    .set_once = "status.creationTime status.restoreSize " BOUND_CONTENT) &&
        is_ready)
        plan_event(plan, snapshot, "Normal", "SnapshotReady", "The snapshot is ready to use");
}

static void plan_binding(struct plan *plan, const struct local_storage *self,
                         const json_t *snapshot, const json_t *content)
{
    const char *path = "spec.volumeSnapshotRef.uid", *uid = js_str(content, path);
    json_t *bound = json_object();

    if (!text_eq(content_snapshot_key(content), obj_key(snapshot)) ||
        (*uid && !text_eq(uid, obj_uid(snapshot)))) {
        plan_error(plan, self, snapshot, "SnapshotContentMisbound",
                   scratch_printf("The VolumeSnapshotContent %s is for another snapshot",
                                  obj_name(content)));
        return;
    }
    js_set_str(bound, path, obj_uid(snapshot));
    finalizer_plan(plan, self->snapshots, snapshot, FINALIZER, true);
    plan_update(plan, self->contents, content, bound, .owned = path, .subject = snapshot);
    plan_status_copy(plan, self, snapshot, content);
}

static json_t *class_of(const struct local_storage *self, const json_t *snapshot)
{
    json_t *own = js_filter(cache_list(self->snapshot_classes, NULL), "driver", LOCAL_DRIVER);

    return js_get(snapshot, CLASS) ? js_find(own, "metadata.name", js_str(snapshot, CLASS))
                                   : binding_default_class(own, DEFAULT_SNAPSHOT_CLASS);
}

static const char *obstacle(const json_t *snapshot, const json_t *claim, const json_t *volume,
                            const json_t *class)
{
    const char *name = js_str(snapshot, SOURCE_CLAIM);

    if (!claim || (obj_deleting(claim) && !obj_has_finalizer(claim, CLAIM_FINALIZER)))
        return scratch_printf("The claim %s does not exist, or is being deleted", name);
    if (!js_is(volume, "spec.claimRef.uid", obj_uid(claim)))
        return scratch_printf("The claim %s is not bound yet", name);
    if (!local_volume_handle(volume))
        return scratch_printf("The volume of the claim %s was not made by " LOCAL_DRIVER, name);
    if (!class && js_get(snapshot, CLASS))
        return scratch_printf("The driver " LOCAL_DRIVER " has no VolumeSnapshotClass %s",
                              js_str(snapshot, CLASS));
    return class ? NULL : "The driver " LOCAL_DRIVER " has no default VolumeSnapshotClass";
}

static json_t *describe_content(const json_t *snapshot, const json_t *volume, const json_t *class)
{
    json_t *content = obj_new(&RES_SNAPSHOT_CONTENTS, NULL, content_name(snapshot));

    obj_set_annotation(content, ANNOTATION_SIZE, js_str(volume, VOLUME_SIZE));
    js_set(content, "spec",
           json_pack("{ss ss ss ss so s{ss}}", "driver", LOCAL_DRIVER, "deletionPolicy",
                     js_str(class, "deletionPolicy"), "volumeSnapshotClassName", obj_name(class),
                     "sourceVolumeMode", "Filesystem", "volumeSnapshotRef", obj_reference(snapshot),
                     "source", "volumeHandle", local_volume_handle(volume)));
    return content;
}

static void plan_new_content(struct plan *plan, const struct local_storage *self,
                             const json_t *snapshot)
{
    const json_t *claim = cache_get(self->claims, claim_key(snapshot));
    const json_t *volume = cache_get(self->volumes, js_str(claim, "spec.volumeName"));
    const json_t *class = class_of(self, snapshot);
    const char *failure = obstacle(snapshot, claim, volume, class);
    json_t *desired = js_copy(snapshot);

    if (js_get(volume, "spec.csi"))
        return;
    if (failure) {
        if (!claim)
            plan_confirm_gone(plan, self->claims, claim_key(snapshot), NULL);
        plan_error(plan, self, snapshot, "SnapshotContentCreationFailed", failure);
        return;
    }
    js_set_str(desired, CLASS, obj_name(class));
    obj_set_finalizer(desired, FINALIZER, true);
    finalizer_plan(plan, self->claims, claim, CLAIM_FINALIZER, true);
    plan_update(plan, self->snapshots, snapshot, desired, .owned = "metadata.finalizers " CLASS);
    plan_create(plan, self->contents, describe_content(snapshot, volume, class),
                .subject = snapshot, .reason = "SnapshotContentCreationFailed");
}

/* content.c deletes the content. A snapshot outlasts it, so that its deletion means the data's. */
static void plan_deletion(struct plan *plan, const struct local_storage *self,
                          const json_t *snapshot, const json_t *content)
{
    if (!js_is(content, "spec.volumeSnapshotRef.uid", obj_uid(snapshot)) ||
        !js_is(content, "spec.deletionPolicy", "Delete"))
        finalizer_plan(plan, self->snapshots, snapshot, FINALIZER, false);
}

static void plan_snapshot(struct plan *plan, void *context, const char *key)
{
    const struct local_storage *self = context;
    const json_t *snapshot = cache_get(self->snapshots, key);
    const char *name = content_name(snapshot);
    const json_t *content = cache_get(self->contents, name);

    if (!snapshot || (content && !js_is(content, "spec.driver", LOCAL_DRIVER)))
        return;
    if (obj_deleting(snapshot)) {
        plan_deletion(plan, self, snapshot, content);
    } else if (content) {
        plan_binding(plan, self, snapshot, content);
    } else if (js_get(snapshot, SOURCE_CONTENT) || js_get(snapshot, BOUND_CONTENT)) {
        /* Taking it again would give other data under the same name. */
        plan_confirm_gone(plan, self->contents, name, NULL);
        plan_error(plan, self, snapshot, "SnapshotContentMissing",
                   "VolumeSnapshotContent is missing");
    } else {
        plan_new_content(plan, self, snapshot);
    }
}

static bool reads_its_claim(const json_t *snapshot)
{
    return js_get(snapshot, SOURCE_CLAIM) && !js_get(snapshot, "status.creationTime");
}

static void plan_source(struct plan *plan, void *context, const char *key)
{
    const struct local_storage *self = context;
    const json_t *claim = cache_get(self->claims, key);

    if (obj_has_finalizer(claim, CLAIM_FINALIZER) &&
        !cache_index_count(self->snapshots_by_need, key))
        finalizer_plan(plan, self->claims, claim, CLAIM_FINALIZER, false);
}

static void on_reader(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    if (reads_its_claim(cache_event_before(event)))
        reconciler_enqueue(reconciler, claim_key(cache_event_before(event)));
}

static void index_needs(const json_t *snapshot, json_t *values)
{
    js_add_str(values, content_name(snapshot));
    if (reads_its_claim(snapshot))
        js_add_str(values, claim_key(snapshot));
    if (!js_get(snapshot, BOUND_CONTENT))
        js_add_str(values, UNBOUND);
}

static void on_needed(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct local_storage *self = context;
    bool by_key = event->cache == self->claims || event->cache == self->contents;

    reconciler_enqueue_all(
        reconciler, cache_index_keys(self->snapshots_by_need, by_key ? event->key : UNBOUND));
}

void snapshot_start(struct local_storage *self)
{
    const char *name = "snapshot-controller";
    struct reconciler *snapshots = reconciler_new(self->executor, name, plan_snapshot, self);
    struct reconciler *sources = reconciler_new(self->executor, name, plan_source, self);

    self->snapshots_by_need = cache_index(self->snapshots, index_needs);
    reconciler_watch(snapshots, self->snapshots, NULL);
    reconciler_watch(snapshots, self->contents, on_needed);
    reconciler_watch(snapshots, self->claims, on_needed);
    reconciler_watch(snapshots, self->volumes, on_needed);
    reconciler_watch(snapshots, self->snapshot_classes, on_needed);
    reconciler_watch(sources, self->claims, NULL);
    reconciler_watch(sources, self->snapshots, on_reader);
}
