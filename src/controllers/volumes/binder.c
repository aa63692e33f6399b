/* The binder. One planner binds claims; another keeps each volume's phase, and undoes what came to
 * nothing.
 *
 * A binding is four writes, any of which a crash may follow: the volume's claimRef, the claim's
 * volumeName, the volume's phase and the claim's. The first settles a race between claims. */
#include "controllers/registry.h"
#include "model/binding.h"

#define DEFAULT_MARKS DEFAULT_STORAGE_CLASS " storageclass.beta.kubernetes.io/is-default-class"
#define OLD_WANTED_PROVISIONER "volume.beta.kubernetes.io/storage-provisioner"
#define POLICY "spec.persistentVolumeReclaimPolicy"
/* Where the indexes have claims without a volume, and volumes without a claim. */
#define UNBOUND ""

struct binder {
    struct cache *claims, *volumes, *classes;
    struct cache_index *claims_by_volume, *volumes_by_claim;
};

static void plan_phase(struct plan *plan, const struct binder *self, const json_t *claim,
                       const char *phase)
{
    plan_update(plan, self->claims, claim, json_pack("{s{ss}}", "status", "phase", phase),
                .subresource = "status",
                .owned = "status.phase status.accessModes status.capacity");
}

static void plan_bound_status(struct plan *plan, const struct binder *self, const json_t *claim,
                              const json_t *volume)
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
    plan_status(plan, self->claims, claim, desired, .verbatim = true);
}

static void plan_binding(struct plan *plan, const struct binder *self, const json_t *claim,
                         const json_t *volume)
{
    json_t *taken = js_copy(volume), *bound = js_copy(claim);

    if (!js_is(volume, "spec.claimRef.uid", obj_uid(claim))) {
        if (!binding_is_for(volume, claim))
            obj_set_annotation(taken, BOUND_BY_CONTROLLER, "yes");
        js_set(taken, "spec.claimRef", obj_reference(claim));
        /* A volume given to a claim that has gone would be reclaimed. */
        plan_confirm_current(plan, self->claims, claim);
        plan_update(plan, self->volumes, volume, taken,
                    .owned = "metadata.annotations spec.claimRef");
        return;
    }
    if (!*js_str(claim, "spec.volumeName"))
        obj_set_annotation(bound, BOUND_BY_CONTROLLER, "yes");
    if (!obj_annotation(claim, BIND_COMPLETED))
        obj_set_annotation(bound, BIND_COMPLETED, "yes");
    js_set_str(bound, "spec.volumeName", obj_name(volume));
    if (!plan_update(plan, self->claims, claim, bound,
                     .owned = "metadata.annotations spec.volumeName") &&
        js_is(volume, "status.phase", "Bound"))
        plan_bound_status(plan, self, claim, volume);
}

static void plan_provisioning(struct plan *plan, const struct binder *self, const json_t *claim,
                              const json_t *class)
{
    const char *provisioner = js_str(class, "provisioner");
    json_t *desired = js_copy(claim);

    if (text_starts(provisioner, "kubernetes.io/")) {
        plan_warn(plan, claim, "ProvisioningFailed", "no volume plugin matched name: %s",
                  provisioner);
        return;
    }
    obj_set_annotation(desired, WANTED_PROVISIONER, provisioner);
    obj_set_annotation(desired, OLD_WANTED_PROVISIONER, provisioner);
    plan_update(plan, self->claims, claim, desired, .owned = "metadata.annotations");
    plan_inform(plan, claim, "ExternalProvisioning",
                scratch_printf("Waiting for the provisioner '%s', or an administrator, to create "
                               "a volume",
                               provisioner));
}

static bool plan_default_class(struct plan *plan, const struct binder *self, const json_t *claim)
{
    const json_t *class = binding_default_class(cache_list(self->classes, NULL), DEFAULT_MARKS);

    return class && plan_update(plan, self->claims, claim,
                                json_pack("{s{ss}}", "spec", "storageClassName", obj_name(class)),
                                .owned = "spec.storageClassName");
}

static void plan_search(struct plan *plan, const struct binder *self, const json_t *claim)
{
    const char *name = binding_class(claim);
    const json_t *class = name ? cache_get(self->classes, name) : NULL;
    json_t *candidates = cache_index_list(self->volumes_by_claim, obj_key(claim));
    bool waits = binding_waits_for_consumer(class);

    if (!waits)
        json_array_extend(candidates, cache_index_list(self->volumes_by_claim, UNBOUND));

    const json_t *volume = binding_choose(candidates, claim, !waits);
    if (volume) {
        plan_binding(plan, self, claim, volume);
        return;
    }
    if (!name && plan_default_class(plan, self, claim))
        return;
    if (waits && !obj_annotation(claim, SELECTED_NODE)) {
        plan_inform(plan, claim, "WaitForFirstConsumer",
                    "waiting for first consumer to be created before binding");
    } else if (class) {
        plan_provisioning(plan, self, claim, class);
    } else if (name && *name) {
        plan_confirm_gone(plan, self->classes, name, NULL);
        plan_warn(plan, claim, "ProvisioningFailed", "storageclass.storage.k8s.io \"%s\" not found",
                  name);
    } else {
        plan_inform(plan, claim, "FailedBinding",
                    "no persistent volumes available for this claim and no storage class is set");
    }
    plan_phase(plan, self, claim, "Pending");
}

static void plan_named(struct plan *plan, const struct binder *self, const json_t *claim,
                       const json_t *volume)
{
    bool is_free = volume && !binding_claim_key(volume);
    const char *mismatch = is_free ? binding_mismatch(volume, claim) : NULL;

    if ((is_free && !mismatch) || binding_is_for(volume, claim)) {
        plan_binding(plan, self, claim, volume);
        return;
    }
    if (mismatch)
        plan_warn(plan, claim, "VolumeMismatch", "Cannot bind to requested volume \"%s\": %s",
                  obj_name(volume), mismatch);
    else if (volume)
        plan_warn(plan, claim, "FailedBinding", "volume \"%s\" already bound to a different claim.",
                  obj_name(volume));
    plan_phase(plan, self, claim, "Pending");
}

static void plan_loss(struct plan *plan, const struct binder *self, const json_t *claim,
                      const json_t *volume)
{
    const char *name = js_str(claim, "spec.volumeName");

    if (js_is(claim, "status.phase", "Lost"))
        return;
    if (volume)
        plan_confirm_current(plan, self->volumes, volume);
    else if (*name)
        plan_confirm_gone(plan, self->volumes, name, NULL);
    plan_phase(plan, self, claim, "Lost");
    plan_event(plan, claim, "Warning", volume ? "ClaimMisbound" : "ClaimLost", "%s",
               volume ? "Its PersistentVolume is bound to another claim"
                      : "Its PersistentVolume is gone, and the data with it");
}

static void plan_claim(struct plan *plan, void *context, const char *key)
{
    const struct binder *self = context;
    const json_t *claim = cache_get(self->claims, key);
    const char *name = js_str(claim, "spec.volumeName");
    const json_t *volume = cache_get(self->volumes, name);

    if (!claim)
        return;
    if (!obj_annotation(claim, BIND_COMPLETED))
        *name ? plan_named(plan, self, claim, volume) : plan_search(plan, self, claim);
    else if (volume &&
             (!binding_claim_key(volume) || js_is(volume, "spec.claimRef.uid", obj_uid(claim))))
        plan_binding(plan, self, claim, volume);
    else
        plan_loss(plan, self, claim, volume);
}

/* `message` may be NULL. */
static bool plan_volume_phase(struct plan *plan, const struct binder *self, const json_t *volume,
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
    if (plan_volume_phase(plan, self, volume, failure ? "Failed" : "Released", failure) && failure)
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
        plan_volume_phase(plan, self, volume, "Available", NULL);
    } else if (!text_eq(uid, obj_uid(claim))) {
        if (!text_among(js_str(volume, "status.phase"), "Released Failed"))
            plan_confirm_gone(plan, self->claims, key, uid);
        plan_release(plan, self, volume);
    } else if (js_is(claim, "spec.volumeName", name)) {
        plan_volume_phase(plan, self, volume, "Bound", NULL);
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

static void index_volume_name(const json_t *claim, json_t *values)
{
    js_add_str(values, js_str(claim, "spec.volumeName"));
}

static void index_claim_key(const json_t *volume, json_t *values)
{
    const char *key = binding_claim_key(volume);

    js_add_str(values, key ? key : UNBOUND);
}

static void on_volume(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct binder *self = context;
    const char *before = binding_claim_key(cache_event_before(event));
    const char *after = binding_claim_key(cache_event_after(event));

    trigger_indexed(reconciler, self->claims_by_volume, event);
    if (before)
        reconciler_enqueue(reconciler, before);
    if (after)
        reconciler_enqueue(reconciler, after);
    else if (event->after.len)
        trigger_all_indexed(reconciler, self->claims_by_volume, event);
}

void volume_binder_start(const struct controllers *controllers)
{
    struct binder *self = executor_alloc(controllers->executor, sizeof *self);
    const char *name = "persistentvolume-controller";
    struct reconciler *claims = reconciler_new(controllers->executor, name, plan_claim, self);
    struct reconciler *volumes = reconciler_new(controllers->executor, name, plan_volume, self);

    self->claims = cluster_cache(controllers->tenant, &RES_CLAIMS);
    self->volumes = cluster_cache(controllers->tenant, &RES_VOLUMES);
    self->classes = cluster_cache(controllers->tenant, &RES_STORAGE_CLASSES);
    self->claims_by_volume = cache_index(self->claims, index_volume_name);
    self->volumes_by_claim = cache_index(self->volumes, index_claim_key);
    reconciler_watch(claims, self->claims, NULL);
    reconciler_watch(claims, self->volumes, on_volume);
    reconciler_watch_with(claims, self->classes, trigger_all_indexed, self->claims_by_volume);
    reconciler_watch(volumes, self->volumes, NULL);
    reconciler_watch_with(volumes, self->claims, trigger_indexed, self->volumes_by_claim);
}
