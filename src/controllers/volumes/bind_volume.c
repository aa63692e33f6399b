#include "controllers/volumes/binder.h"

#define POLICY "spec.persistentVolumeReclaimPolicy"

/* `message` may be NULL. */
static bool plan_phase(struct plan *plan, const struct binder *self, const json_t *volume,
                       const char *phase, const char *message)
{
    return plan_update(plan, self->volumes, volume,
                       json_pack("{s{ss ss*}}", "status", "phase", phase, "message", message),
                       .subresource = "status", .owned = "status.phase status.message");
}

/* Whoever provisioned a volume deletes it. The binder has no plugins of its own. */
static void plan_release(struct plan *plan, const struct binder *self, const json_t *volume)
{
    const char *provisioner = obj_annotation(volume, PROVISIONED_BY), *failure = NULL;
    bool has_deleter =
        js_get(volume, "spec.csi") || (provisioner && !text_starts(provisioner, "kubernetes.io/"));
    bool recycles = js_is(volume, POLICY, "Recycle");

    if (recycles)
        failure = "The reclaim policy Recycle is not supported; empty the volume, and remove its "
                  "claimRef";
    else if (js_is(volume, POLICY, "Delete") && !has_deleter)
        failure = "No provisioner made this volume, so none deletes it; remove its data, and "
                  "delete it";
    if (!failure && js_is(volume, "status.phase", "Failed"))
        return;
    if (plan_phase(plan, self, volume, failure ? "Failed" : "Released", failure) && failure)
        plan_event(plan, volume, "Warning", recycles ? "VolumeFailedRecycle" : "VolumeFailedDelete",
                   "%s", failure);
}

/* Its claim has got another volume meanwhile. A user's choice of claim stays. */
static void plan_unbinding(struct plan *plan, const struct binder *self, const json_t *volume)
{
    json_t *desired = js_copy(volume);

    js_del(desired,
           obj_annotation(volume, BOUND_BY_CONTROLLER) ? "spec.claimRef" : "spec.claimRef.uid");
    obj_set_annotation(desired, BOUND_BY_CONTROLLER, NULL);
    plan_update(plan, self->volumes, volume, desired,
                .owned = "metadata.annotations spec.claimRef");
}

static void plan_volume(struct plan *plan, void *context, const char *name)
{
    const struct binder *self = context;
    const json_t *volume = cache_get(self->volumes, name);
    const char *uid = js_str(volume, "spec.claimRef.uid"), *key = binding_claim_key(volume);
    const json_t *claim = *uid ? cache_get(self->claims, key) : NULL;

    if (!volume)
        return;
    if (!*uid) {
        plan_phase(plan, self, volume, "Available", NULL);
    } else if (!text_eq(uid, obj_uid(claim))) {
        if (!text_among(js_str(volume, "status.phase"), "Released Failed"))
            plan_confirm_gone(plan, self->claims, key, uid);
        plan_release(plan, self, volume);
    } else if (js_is(claim, "spec.volumeName", name)) {
        plan_phase(plan, self, volume, "Bound", NULL);
    } else if (!*js_str(claim, "spec.volumeName")) {
        if (!binding_modes_agree(volume, claim))
            plan_warn(plan, claim, "VolumeMismatch",
                      "Cannot bind to the volume \"%s\": incompatible volumeMode", name);
    } else if (obj_annotation(volume, PROVISIONED_BY) && js_is(volume, POLICY, "Delete")) {
        plan_release(plan, self, volume);
    } else {
        plan_unbinding(plan, self, volume);
    }
}

static void on_claim(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct binder *self = context;

    reconciler_enqueue_all(reconciler, cache_index_keys(self->volumes_by_claim, event->key));
}

void binder_start_volumes(struct binder *self, struct executor *executor)
{
    struct reconciler *reconciler = reconciler_new(executor, BINDER_NAME, plan_volume, self);

    reconciler_watch(reconciler, self->volumes, NULL);
    reconciler_watch(reconciler, self->claims, on_claim);
}
