/* A binding is four writes, any of which a crash may follow: the volume's claimRef, the claim's
 * volumeName, the volume's phase and the claim's. The first settles a race between claims. */
#include "controllers/volumes/binder.h"

#define DEFAULT_MARKS DEFAULT_STORAGE_CLASS " storageclass.beta.kubernetes.io/is-default-class"
#define OLD_WANTED_PROVISIONER "volume.beta.kubernetes.io/storage-provisioner"
/* Where the indexes have claims without a volume, and volumes without a claim. */
#define UNBOUND "(none)"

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

static void index_volume_name(const json_t *claim, json_t *values)
{
    const char *name = js_str(claim, "spec.volumeName");

    json_array_append(values, js_string(*name ? name : UNBOUND));
}

static void index_claim_key(const json_t *volume, json_t *values)
{
    const char *key = binding_claim_key(volume);

    json_array_append(values, js_string(key ? key : UNBOUND));
}

static void enqueue_unbound(struct reconciler *reconciler, void *context,
                            struct cache_event *event UNUSED)
{
    const struct binder *self = context;

    reconciler_enqueue_all(reconciler, cache_index_keys(self->claims_by_volume, UNBOUND));
}

static void on_volume(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct binder *self = context;
    const char *before = binding_claim_key(cache_event_before(event));
    const char *after = binding_claim_key(cache_event_after(event));

    reconciler_enqueue_all(reconciler, cache_index_keys(self->claims_by_volume, event->key));
    if (before)
        reconciler_enqueue(reconciler, before);
    if (after)
        reconciler_enqueue(reconciler, after);
    else if (event->after.len)
        enqueue_unbound(reconciler, context, event);
}

void volume_binder_start(const struct controllers *controllers)
{
    struct binder *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, BINDER_NAME, plan_claim, self);

    self->claims = cluster_cache(controllers->tenant, &RES_CLAIMS);
    self->volumes = cluster_cache(controllers->tenant, &RES_VOLUMES);
    self->classes = cluster_cache(controllers->tenant, &RES_STORAGE_CLASSES);
    self->claims_by_volume = cache_index(self->claims, index_volume_name);
    self->volumes_by_claim = cache_index(self->volumes, index_claim_key);
    reconciler_watch(reconciler, self->claims, NULL);
    reconciler_watch(reconciler, self->volumes, on_volume);
    reconciler_watch(reconciler, self->classes, enqueue_unbound);
    binder_start_volumes(self, controllers->executor);
}
