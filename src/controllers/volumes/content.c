/* A VolumeSnapshotContent of the local driver is a folder: a copy of a volume's, or one that an
 * administrator has named. */
#include "controllers/volumes/local.h"
#include "kube/quantity.h"
#include "reconcile/finalizer.h"

#define FINALIZER "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
#define SNAPSHOT_UID "spec.volumeSnapshotRef.uid"

const char *content_snapshot_key(const json_t *content)
{
    return key_join(js_str(content, "spec.volumeSnapshotRef.namespace"),
                    js_str(content, "spec.volumeSnapshotRef.name"));
}

void content_set_error(const struct plan *plan, json_t *desired, const char *message)
{
    if (!message)
        js_del(desired, "status.error");
    else if (!js_is(desired, "status.error.message", message))
        js_set(
            desired, "status.error",
            json_pack("{so ss}", "message", js_string(message), "time", clock_format(plan->now)));
}

static struct folder_request request_of(const json_t *content)
{
    const char *volume = json_string_value(js_get(content, "spec.source.volumeHandle"));
    /* Not the content's name, which a later one may have too. */
    const char *name = scratch_printf("snapshot-%s", obj_uid(content));

    if (!volume)
        return (struct folder_request){content, FOLDER_FIND,
                                       js_str(content, "spec.source.snapshotHandle")};
    return (struct folder_request){content, FOLDER_MAKE, key_join(key_namespace(volume), name),
                                   key_name(volume)};
}

static void plan_taking(struct plan *plan, const struct local_storage *self, const json_t *content,
                        const json_t *order)
{
    const char *size = obj_annotation(content, ANNOTATION_SIZE), *failure;
    struct folder_request request = request_of(content);
    bool done = orders_place(plan, self, request, &failure);
    json_t *desired = js_copy(content);
    struct quantity bytes;

    if (!done && !failure)
        return;
    js_set(desired, "status.readyToUse", json_boolean(done));
    content_set_error(plan, desired, failure);
    if (done) {
        js_set_str(desired, "status.snapshotHandle", request.handle);
        js_set_int(desired, "status.creationTime", js_time(order, "status.time") * 1000000);
    }
    if (done && size && quantity_parse(size, &bytes) && bytes.nanos / QUANTITY_UNIT <= INT64_MAX)
        js_set_int(desired, "status.restoreSize", (int64_t)(bytes.nanos / QUANTITY_UNIT));
    plan_status(plan, self->contents, content, desired, .set_once = "status.creationTime");
}

static bool deletes(const json_t *content)
{
    return js_is(content, "spec.deletionPolicy", "Delete");
}

static void plan_deletion(struct plan *plan, const struct local_storage *self,
                          const json_t *content)
{
    struct folder_request request = {content, FOLDER_REMOVE, request_of(content).handle};
    const char *failure = NULL;

    if (deletes(content) && !orders_of(self, self->contents, obj_name(content)))
        plan_confirm_current(plan, self->contents, content);

    bool done = !deletes(content) || orders_place(plan, self, request, &failure);
    if (failure)
        plan_warn(plan, content, "SnapshotDeleteError", "Cannot remove its folder: %s", failure);
    if (done)
        finalizer_plan(plan, self->contents, content, FINALIZER, false);
}

static void plan_own(struct plan *plan, const struct local_storage *self, const json_t *content,
                     const json_t *order)
{
    const char *key = content_snapshot_key(content), *uid = js_str(content, SNAPSHOT_UID);
    const json_t *snapshot = cache_get(self->snapshots, key);
    bool is_bound = *uid && text_eq(uid, obj_uid(snapshot)), is_orphan = *uid && !is_bound;
    bool is_ready = js_bool(content, "status.readyToUse");

    if (order && is_ready && !js_is(order, "spec.action", FOLDER_REMOVE)) {
        plan_delete(plan, self->orders, order);
    } else if (obj_deleting(content) && (!is_bound || obj_deleting(snapshot))) {
        if (is_orphan)
            plan_confirm_gone(plan, self->snapshots, key, uid);
        plan_deletion(plan, self, content);
    } else if (deletes(content) && (is_orphan || (is_bound && obj_deleting(snapshot)))) {
        if (is_orphan)
            plan_confirm_gone(plan, self->snapshots, key, uid);
        plan_delete(plan, self->contents, content, .if_unchanged = true);
    } else if (!obj_deleting(content) && !obj_has_finalizer(content, FINALIZER)) {
        finalizer_plan(plan, self->contents, content, FINALIZER, true);
    } else if (!is_ready) {
        plan_taking(plan, self, content, order);
    }
}

static void plan_content(struct plan *plan, void *context, const char *name)
{
    const struct local_storage *self = context;
    const json_t *content = cache_get(self->contents, name);
    const json_t *order = orders_of(self, self->contents, name);
    bool is_own = js_is(content, "spec.driver", LOCAL_DRIVER);

    if (order && !(is_own && text_eq(obj_name(order), key_name(request_of(content).handle)))) {
        if (!content)
            plan_confirm_gone(plan, self->contents, name, NULL);
        orders_withdraw(plan, self, order);
    } else if (is_own) {
        plan_own(plan, self, content, order);
    }
}

static void index_snapshot(const json_t *content, json_t *values)
{
    js_add_str(values, content_snapshot_key(content));
}

void content_start(struct local_storage *self)
{
    struct reconciler *reconciler =
        reconciler_new(self->executor, LOCAL_DRIVER, plan_content, self);

    orders_watch(self, reconciler, self->contents);
    reconciler_watch_with(reconciler, self->snapshots, trigger_indexed,
                          cache_index(self->contents, index_snapshot));
}
