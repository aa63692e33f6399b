/* Gives each claim of a local class a folder, and then a volume for the binder to bind. */
#include "controllers/volumes/local.h"
#include "kube/quantity.h"

#define HOSTNAME "kubernetes.io/hostname"

static const char *volume_name(const json_t *claim)
{
    return scratch_printf(VOLUME_PREFIX "%s", obj_uid(claim));
}

static bool is_waiting(const json_t *claim)
{
    return text_eq(obj_annotation(claim, WANTED_PROVISIONER), LOCAL_DRIVER) &&
           !*js_str(claim, "spec.volumeName") && !obj_deleting(claim);
}

static json_t *class_of(const struct local_storage *self, const json_t *claim)
{
    json_t *class = binding_class(claim) ? cache_get(self->classes, binding_class(claim)) : NULL;

    return js_is(class, "provisioner", LOCAL_DRIVER) ? class : NULL;
}

static json_t *describe_volume(const struct local_storage *self, const json_t *claim,
                               const json_t *class, const json_t *order)
{
    json_t *volume = obj_new(&RES_VOLUMES, NULL, obj_name(order));
    const char *node = js_str(order, "spec.node");
    const char *hostname = obj_label(cache_get(self->nodes, node), HOSTNAME);
    bool retains = js_is(class, "reclaimPolicy", "Retain");

    obj_set_annotation(volume, PROVISIONED_BY, LOCAL_DRIVER);
    obj_set_annotation(volume, LOCAL_DRIVER, key_join(node, obj_name(order)));
    obj_set_finalizer(volume, LOCAL_DRIVER, !retains);
    js_copy_fields(volume, claim, "spec.accessModes");
    js_set(volume, VOLUME_SIZE, js_get(claim, REQUESTED_SIZE));
    js_set(volume, "spec.claimRef", obj_reference(claim));
    js_set_str(volume, "spec.storageClassName", obj_name(class));
    js_set_str(volume, "spec.persistentVolumeReclaimPolicy", retains ? "Retain" : "Delete");
    js_set_str(volume, "spec.local.path", js_str(order, "status.path"));
    js_set(volume, "spec.nodeAffinity.required.nodeSelectorTerms",
           json_pack("[{s[{ss ss s[s]}]}]", "matchExpressions", "key", HOSTNAME, "operator", "In",
                     "values", hostname ? hostname : node));
    return volume;
}

static void warn(struct plan *plan, const json_t *claim, const char *obstacle)
{
    if (obstacle)
        plan_warn(plan, claim, "ProvisioningFailed", "Cannot make a folder: %s", obstacle);
}

/* Taking the scheduler's choice away makes it choose again. */
static void plan_other_node(struct plan *plan, const struct local_storage *self,
                            const json_t *claim)
{
    const char *selected = obj_annotation(claim, SELECTED_NODE);
    json_t *desired = js_copy(claim);

    if (!selected || cache_has(self->nodes, selected))
        return;
    obj_set_annotation(desired, SELECTED_NODE, NULL);
    plan_confirm_gone(plan, self->nodes, selected, NULL);
    plan_update(plan, self->claims, claim, desired, .owned = "metadata.annotations",
                .shared = true);
}

static void plan_folder(struct plan *plan, const struct local_storage *self, const json_t *claim,
                        const json_t *order)
{
    const json_t *class = class_of(self, claim);
    struct placement place = {js_str(order, "spec.node")};
    const char *failure;

    if (!class ||
        (!order && binding_waits_for_consumer(class) && !obj_annotation(claim, SELECTED_NODE)))
        return;
    if (!order)
        place = placement_of(self, claim, class);
    if (!place.node) {
        warn(plan, claim, place.obstacle);
        plan_other_node(plan, self, claim);
        return;
    }

    struct folder_request request = {claim, FOLDER_MAKE, key_join(place.node, volume_name(claim)),
                                     place.source};
    if (!orders_place(plan, self, request, &failure)) {
        warn(plan, claim, failure);
        return;
    }
    plan_create(plan, self->volumes, describe_volume(self, claim, class, order), .subject = claim,
                .reason = "ProvisioningFailed");
    plan_event(plan, claim, "Normal", "ProvisioningSucceeded", "Made the volume %s on node %s",
               volume_name(claim), place.node);
}

/* A folder has no size of its own, so only the figures change. */
static void plan_growth(struct plan *plan, const struct local_storage *self, const json_t *claim)
{
    json_t *volume = cache_get(self->volumes, js_str(claim, "spec.volumeName"));
    json_t *grown = json_object();

    if (!local_volume_handle(volume) || !binding_is_for(volume, claim) ||
        !js_is(claim, "status.phase", "Bound"))
        return;
    if (quantity_exceeds(js_str(claim, REQUESTED_SIZE), js_str(volume, VOLUME_SIZE))) {
        js_set(grown, VOLUME_SIZE, js_get(claim, REQUESTED_SIZE));
        plan_update(plan, self->volumes, volume, grown, .owned = VOLUME_SIZE, .subject = claim);
    } else if (quantity_exceeds(js_str(volume, VOLUME_SIZE),
                                js_str(claim, "status.capacity.storage"))) {
        js_set(grown, "status.capacity", js_get(volume, "spec.capacity"));
        plan_update(plan, self->claims, claim, grown, .subresource = "status",
                    .owned = "status.capacity");
    }
}

static bool is_still_wanted(const struct local_storage *self, const json_t *claim,
                            const json_t *order)
{
    return is_waiting(claim) && text_eq(obj_name(order), volume_name(claim)) &&
           js_is(order, "spec.action", FOLDER_MAKE) &&
           cache_has(self->nodes, js_str(order, "spec.node"));
}

static void plan_claim(struct plan *plan, void *context, const char *key)
{
    const struct local_storage *self = context;
    const json_t *claim = cache_get(self->claims, key), *order = orders_of(self, self->claims, key);
    const char *name = obj_name(order);

    if (order && (cache_has(self->volumes, name) || js_is(claim, "spec.volumeName", name))) {
        plan_delete(plan, self->orders, order);
    } else if (order && !is_still_wanted(self, claim, order)) {
        plan_confirm_gone(plan, self->volumes, name, NULL);
        orders_withdraw(plan, self, order);
    } else if (is_waiting(claim) && !cache_has(self->volumes, volume_name(claim))) {
        plan_folder(plan, self, claim, order);
    } else {
        plan_growth(plan, self, claim);
    }
}

static void index_waiting(const json_t *claim, json_t *values)
{
    if (is_waiting(claim))
        js_add_str(values, "");
}

/* Few claims wait at a time, so any change that may clear an obstacle tries them all. */
static void enqueue_waiting(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    trigger_all_indexed(reconciler, ((struct local_storage *)context)->waiting_claims, event);
}

static void on_claim(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (js_is(cache_event_after(event), "status.phase", "Bound"))
        enqueue_waiting(reconciler, context, event);
}

static void on_volume(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    const char *key = binding_claim_key(cache_event_object(event));

    if (key)
        reconciler_enqueue(reconciler, key);
}

void provision_start(struct local_storage *self)
{
    struct reconciler *reconciler = reconciler_new(self->executor, LOCAL_DRIVER, plan_claim, self);

    self->waiting_claims = cache_index(self->claims, index_waiting);
    orders_watch(self, reconciler, self->claims);
    reconciler_watch(reconciler, self->claims, on_claim);
    reconciler_watch(reconciler, self->volumes, on_volume);
    reconciler_watch(reconciler, self->classes, enqueue_waiting);
    reconciler_watch(reconciler, self->nodes, enqueue_waiting);
    reconciler_watch_optional(reconciler, self->snapshots, enqueue_waiting);
    reconciler_watch_optional(reconciler, self->contents, enqueue_waiting);
}
