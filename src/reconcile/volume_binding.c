#include "reconcile/volume_binding.h"

#include "model/binding.h"

#define POLICY "spec.persistentVolumeReclaimPolicy"

static void plan_phase(struct plan *plan, const struct binding_caches *caches, const json_t *claim,
                       const char *phase)
{
    plan_update(plan, caches->claims, claim, json_pack("{s{ss}}", "status", "phase", phase),
                .subresource = "status",
                .owned = "status.phase status.accessModes status.capacity");
}

static void plan_bound_status(struct plan *plan, const struct binding_caches *caches,
                              const json_t *claim, const json_t *volume)
{
    json_t *desired = js_copy(claim);

    js_set_str(desired, "status.phase", "Bound");
    js_set(desired, "status.accessModes", js_get(volume, "spec.accessModes"));
    /* From then on they are the business of whoever resizes or modifies the volume. */
    if (!js_is(claim, "status.phase", "Bound")) {
        js_set(desired, "status.capacity", js_get(volume, "spec.capacity"));
        js_set(desired, "status.currentVolumeAttributesClassName",
               js_get(volume, "spec.volumeAttributesClassName"));
    }
    plan_status(plan, caches->claims, claim, desired, .verbatim = true);
}

void volume_binding_plan_bind(struct plan *plan, const struct binding_caches *caches,
                              const json_t *claim, const json_t *volume)
{
    json_t *taken = js_copy(volume), *bound = js_copy(claim);

    if (!js_is(volume, "spec.claimRef.uid", obj_uid(claim))) {
        if (!binding_is_for(volume, claim))
            obj_set_annotation(taken, BOUND_BY_CONTROLLER, "yes");
        js_set(taken, "spec.claimRef", obj_reference(claim));
        /* A volume given to a claim that has gone would be reclaimed. */
        plan_confirm_current(plan, caches->claims, claim);
        plan_update(plan, caches->volumes, volume, taken,
                    .owned = "metadata.annotations spec.claimRef");
        return;
    }
    if (!*js_str(claim, "spec.volumeName"))
        obj_set_annotation(bound, BOUND_BY_CONTROLLER, "yes");
    if (!obj_annotation(claim, BIND_COMPLETED))
        obj_set_annotation(bound, BIND_COMPLETED, "yes");
    js_set_str(bound, "spec.volumeName", obj_name(volume));
    if (!plan_update(plan, caches->claims, claim, bound,
                     .owned = "metadata.annotations spec.volumeName") &&
        js_is(volume, "status.phase", "Bound"))
        plan_bound_status(plan, caches, claim, volume);
}

void volume_binding_plan_pending(struct plan *plan, const struct binding_caches *caches,
                                 const json_t *claim)
{
    plan_phase(plan, caches, claim, "Pending");
}

static void plan_named(struct plan *plan, const struct binding_caches *caches, const json_t *claim,
                       const json_t *volume)
{
    bool is_free = volume && !binding_claim_key(volume);
    const char *mismatch = is_free ? binding_mismatch(volume, claim) : NULL;

    if ((is_free && !mismatch) || binding_is_for(volume, claim)) {
        volume_binding_plan_bind(plan, caches, claim, volume);
        return;
    }
    if (mismatch)
        plan_warn(plan, claim, "VolumeMismatch", "Cannot bind to requested volume \"%s\": %s",
                  obj_name(volume), mismatch);
    else if (volume)
        plan_warn(plan, claim, "FailedBinding", "volume \"%s\" already bound to a different claim.",
                  obj_name(volume));
    plan_phase(plan, caches, claim, "Pending");
}

static void plan_loss(struct plan *plan, const struct binding_caches *caches, const json_t *claim,
                      const json_t *volume)
{
    const char *name = js_str(claim, "spec.volumeName");

    if (js_is(claim, "status.phase", "Lost"))
        return;
    if (volume)
        plan_confirm_current(plan, caches->volumes, volume);
    else if (*name)
        plan_confirm_gone(plan, caches->volumes, name, NULL);
    plan_phase(plan, caches, claim, "Lost");
    plan_event(plan, claim, "Warning", volume ? "ClaimMisbound" : "ClaimLost", "%s",
               volume ? "Its PersistentVolume is bound to another claim"
                      : "Its PersistentVolume is gone, and the data with it");
}

void volume_binding_plan_claim(struct plan *plan, const struct binding_caches *caches,
                               const json_t *claim, const json_t *volume)
{
    if (!obj_annotation(claim, BIND_COMPLETED))
        plan_named(plan, caches, claim, volume);
    else if (volume &&
             (!binding_claim_key(volume) || js_is(volume, "spec.claimRef.uid", obj_uid(claim))))
        volume_binding_plan_bind(plan, caches, claim, volume);
    else
        plan_loss(plan, caches, claim, volume);
}

/* `message` may be NULL. */
static bool plan_volume_phase(struct plan *plan, const struct binding_caches *caches,
                              const json_t *volume, const char *phase, const char *message)
{
    return plan_update(plan, caches->volumes, volume,
                       json_pack("{s{ss ss*}}", "status", "phase", phase, "message", message),
                       .subresource = "status", .owned = "status.phase status.message");
}

/* Whoever provisioned a volume deletes it. The binder has no plugins of its own. */
static void plan_release(struct plan *plan, const struct binding_caches *caches,
                         const json_t *volume)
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
    if (plan_volume_phase(plan, caches, volume, failure ? "Failed" : "Released", failure) &&
        failure)
        plan_event(plan, volume, "Warning", recycles ? "VolumeFailedRecycle" : "VolumeFailedDelete",
                   "%s", failure);
}

/* Its claim has got another volume meanwhile. A user's choice of claim stays. */
static void plan_unbinding(struct plan *plan, const struct binding_caches *caches,
                           const json_t *volume)
{
    json_t *desired = js_copy(volume);

    js_del(desired,
           obj_annotation(volume, BOUND_BY_CONTROLLER) ? "spec.claimRef" : "spec.claimRef.uid");
    obj_set_annotation(desired, BOUND_BY_CONTROLLER, NULL);
    plan_update(plan, caches->volumes, volume, desired,
                .owned = "metadata.annotations spec.claimRef");
}

void volume_binding_plan_volume(struct plan *plan, const struct binding_caches *caches,
                                const json_t *volume)
{
    const char *name = obj_name(volume);
    const char *uid = js_str(volume, "spec.claimRef.uid"), *key = binding_claim_key(volume);
    const json_t *claim = *uid ? cache_get(caches->claims, key) : NULL;

    if (!*uid) {
        plan_volume_phase(plan, caches, volume, "Available", NULL);
    } else if (!text_eq(uid, obj_uid(claim))) {
        if (!text_among(js_str(volume, "status.phase"), "Released Failed"))
            plan_confirm_gone(plan, caches->claims, key, uid);
        plan_release(plan, caches, volume);
    } else if (js_is(claim, "spec.volumeName", name)) {
        plan_volume_phase(plan, caches, volume, "Bound", NULL);
    } else if (!*js_str(claim, "spec.volumeName")) {
        if (!binding_modes_agree(volume, claim))
            plan_warn(plan, claim, "VolumeMismatch",
                      "Cannot bind to the volume \"%s\": incompatible volumeMode", name);
    } else if (obj_annotation(volume, PROVISIONED_BY) && js_is(volume, POLICY, "Delete")) {
        plan_release(plan, caches, volume);
    } else {
        plan_unbinding(plan, caches, volume);
    }
}
