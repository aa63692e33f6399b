/* Removes the folder of a released volume whose policy is Delete, and then the volume. The
 * finalizer makes that hold also for a volume that is deleted before its claim. */
#include "controllers/volumes/local.h"
#include "reconcile/finalizer.h"

static bool deletes(const json_t *volume)
{
    return js_is(volume, "spec.persistentVolumeReclaimPolicy", "Delete");
}

/* The phase lags behind a change of claimRef, so the claim has the last word. */
static bool is_released(const struct local_storage *self, const json_t *volume)
{
    const char *uid = js_str(volume, "spec.claimRef.uid");
    const json_t *claim = *uid ? cache_get(self->claims, binding_claim_key(volume)) : NULL;
    const char *bound = js_str(claim, "spec.volumeName");

    return *uid && js_is(volume, "status.phase", "Released") &&
           (!text_eq(uid, obj_uid(claim)) || (*bound && !text_eq(bound, obj_name(volume))));
}

static void plan_removal(struct plan *plan, const struct local_storage *self, const json_t *volume,
                         const json_t *order)
{
    const char *uid = js_str(volume, "spec.claimRef.uid"), *key = binding_claim_key(volume);
    const char *failure;

    if (!order) {
        plan_confirm_current(plan, self->volumes, volume);
        if (!text_eq(uid, obj_uid(cache_get(self->claims, key))))
            plan_confirm_gone(plan, self->claims, key, uid);
    }

    bool done = orders_place(
        plan, self, (struct folder_request){volume, FOLDER_REMOVE, local_volume_handle(volume)},
        &failure);
    if (failure)
        plan_warn(plan, volume, "VolumeFailedDelete", "Cannot remove its folder: %s", failure);
    if (done && obj_deleting(volume))
        finalizer_plan(plan, self->volumes, volume, LOCAL_DRIVER, false);
    else if (done)
        plan_delete(plan, self->volumes, volume, .if_unchanged = true);
}

static void plan_volume(struct plan *plan, void *context, const char *name)
{
    const struct local_storage *self = context;
    const json_t *volume = cache_get(self->volumes, name);
    const json_t *order = orders_of(self, self->volumes, name);
    bool may_be_released = deletes(volume) && js_get(volume, "spec.claimRef.uid");

    if (local_volume_handle(volume) && deletes(volume) && is_released(self, volume))
        plan_removal(plan, self, volume, order);
    else if (order && volume)
        plan_delete(plan, self->orders, order); /* a change of mind may still save the data */
    else if (order)
        orders_withdraw(plan, self, order);
    else if (local_volume_handle(volume) && !obj_deleting(volume))
        finalizer_plan(plan, self->volumes, volume, LOCAL_DRIVER, deletes(volume));
    else if (volume && !(local_volume_handle(volume) && may_be_released))
        finalizer_plan(plan, self->volumes, volume, LOCAL_DRIVER, false);
}

static void index_claim(const json_t *volume, json_t *values)
{
    if (js_is(volume, "status.phase", "Released"))
        js_add_str(values, binding_claim_key(volume));
}

void reclaim_start(struct local_storage *self)
{
    struct reconciler *reconciler = reconciler_new(self->executor, LOCAL_DRIVER, plan_volume, self);

    orders_watch(self, reconciler, self->volumes);
    reconciler_watch_with(reconciler, self->claims, trigger_indexed,
                          cache_index(self->volumes, index_claim));
}
