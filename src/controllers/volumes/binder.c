/* The binder. One planner binds claims; another keeps each volume's phase, and undoes what came to
 * nothing. */
#include "controllers/registry.h"
#include "model/binding.h"
#include "reconcile/volume_binding.h"

#define DEFAULT_MARKS DEFAULT_STORAGE_CLASS " storageclass.beta.kubernetes.io/is-default-class"
#define OLD_WANTED_PROVISIONER "volume.beta.kubernetes.io/storage-provisioner"
/* Where the indexes have claims without a volume, and volumes without a claim. */
#define UNBOUND ""

struct binder {
    struct binding_caches caches;
    struct cache *classes;
    struct cache_index *claims_by_volume, *volumes_by_claim;
};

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
    plan_update(plan, self->caches.claims, claim, desired, .owned = "metadata.annotations");
    plan_inform(plan, claim, "ExternalProvisioning",
                scratch_printf("Waiting for the provisioner '%s', or an administrator, to create "
                               "a volume",
                               provisioner));
}

static bool plan_default_class(struct plan *plan, const struct binder *self, const json_t *claim)
{
    const json_t *class = binding_default_class(cache_list(self->classes, NULL), DEFAULT_MARKS);

    return class && plan_update(plan, self->caches.claims, claim,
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
        volume_binding_plan_bind(plan, &self->caches, claim, volume);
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
    volume_binding_plan_pending(plan, &self->caches, claim);
}

static void plan_claim(struct plan *plan, void *context, const char *key)
{
    const struct binder *self = context;
    const json_t *claim = cache_get(self->caches.claims, key);
    const char *name = js_str(claim, "spec.volumeName");

    if (*name || obj_annotation(claim, BIND_COMPLETED))
        volume_binding_plan_claim(plan, &self->caches, claim,
                                  cache_get(self->caches.volumes, name));
    else if (claim)
        plan_search(plan, self, claim);
}

static void plan_volume(struct plan *plan, void *context, const char *name)
{
    const struct binder *self = context;
    const json_t *volume = cache_get(self->caches.volumes, name);

    if (volume)
        volume_binding_plan_volume(plan, &self->caches, volume);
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

    self->caches.claims = cluster_cache(controllers->tenant, &RES_CLAIMS);
    self->caches.volumes = cluster_cache(controllers->tenant, &RES_VOLUMES);
    self->classes = cluster_cache(controllers->tenant, &RES_STORAGE_CLASSES);
    self->claims_by_volume = cache_index(self->caches.claims, index_volume_name);
    self->volumes_by_claim = cache_index(self->caches.volumes, index_claim_key);
    reconciler_watch(claims, self->caches.claims, NULL);
    reconciler_watch(claims, self->caches.volumes, on_volume);
    reconciler_watch_with(claims, self->classes, trigger_all_indexed, self->claims_by_volume);
    reconciler_watch(volumes, self->caches.volumes, NULL);
    reconciler_watch_with(volumes, self->caches.claims, trigger_indexed, self->volumes_by_claim);
}
