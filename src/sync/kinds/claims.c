/* PersistentVolumeClaims. The host binds and grows them; the tenant sees a stand-in volume. */
#include "kube/quantity.h"
#include "reconcile/admission.h"
#include "sync/copy.h"
#include "sync/kinds/classes.h"
#include "sync/kinds/kinds.h"
#include "sync/kinds/stand_in.h"

/* The tenant's name. A clone has another, and its claims start afresh, as its pods do. */
#define ANNOTATION_BOUND_IN NAMES_DOMAIN "/bound-in"
#define OLD_CLASS_KEY "volume.beta.kubernetes.io/storage-class"
#define REQUEST "spec.resources.requests.storage"

static const char *const binding_annotations[] = {
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/storage-resizer",
};

static void describe_volume(const struct syncer *syncer, json_t *volume, const json_t *claim,
                            const json_t *copy)
{
    const char *class_name = js_str(copy, "spec.storageClassName");
    const char *policy =
        js_str(classes_get(syncer, &RES_STORAGE_CLASSES, class_name), "reclaimPolicy");
    const json_t *size = js_get(copy, "status.capacity.storage");

    js_copy_fields(volume, copy, "spec.accessModes spec.volumeMode");
    js_set_str(volume, "spec.storageClassName", *class_name ? class_name : NULL);
    js_set(volume, "spec.capacity.storage", js_copy(size ? size : js_get(copy, REQUEST)));
    js_set(volume, "spec.claimRef", obj_reference(claim));
    js_set_str(volume, "spec.persistentVolumeReclaimPolicy", *policy ? policy : "Delete");
    js_set_str(volume, "spec.csi.driver", STAND_IN_DRIVER);
    js_set_str(volume, "spec.csi.volumeHandle", obj_name(volume));
    js_set_str(volume, "status.phase", "Bound");
}

static const struct stand_in_kind volumes = {&RES_VOLUMES, "spec.volumeName", "pvc-",
                                             .describe = describe_volume};

static const char *class_of(const json_t *claim)
{
    const char *old_style = obj_annotation(claim, OLD_CLASS_KEY);

    return old_style ? old_style : json_string_value(js_get(claim, "spec.storageClassName"));
}

static bool has_own_stand_in(const json_t *claim)
{
    return js_is(claim, "spec.volumeName", scratch_printf("%s%s", volumes.prefix, obj_uid(claim)));
}

static void translate_new(struct passage *passage)
{
    const json_t *claim = passage->original;
    const char *source_namespace = js_str(claim, "spec.dataSourceRef.namespace");

    if (*source_namespace && !text_eq(source_namespace, obj_namespace(claim)))
        passage_refuse(passage, "spec.dataSourceRef.namespace", "must be the claim's own");
    passage_check_class(passage, "spec.storageClassName", class_of(claim), "storageClasses");
    passage_check_unset(passage, "spec.selector", "storage.chooseVolumes");
    if (has_own_stand_in(claim))
        js_del(passage->copy, "spec.volumeName");
    else
        passage_check_unset(passage, "spec.volumeName", "storage.chooseVolumes");
    js_set_str(passage->copy, "spec.storageClassName", class_of(claim));
    js_del(passage->copy, "spec.dataSourceRef.namespace");
    passage_rename(passage, "spec.dataSource.name");
    passage_rename(passage, "spec.dataSourceRef.name");
}

/* Something on the host may have grown the volume further, and volumes do not shrink. */
static bool is_outgrown(const json_t *claim, const json_t *stored)
{
    struct quantity wanted, capacity;

    return quantity_parse(js_str(claim, REQUEST), &wanted) &&
           quantity_parse(js_str(stored, "status.capacity.storage"), &capacity) &&
           wanted.nanos <= capacity.nanos;
}

static void translate_change(struct passage *passage)
{
    const json_t *claim = passage->original, *stored = passage->stored;

    js_set(passage->copy, "spec", js_copy(js_get(stored, "spec")));
    js_copy_fields(passage->copy, claim, "spec.volumeAttributesClassName");
    if (!is_outgrown(claim, stored))
        js_copy_fields(passage->copy, claim, REQUEST);
    if (!class_of(stored) && class_of(claim)) {
        passage_check_class(passage, "spec.storageClassName", class_of(claim), "storageClasses");
        js_set_str(passage->copy, "spec.storageClassName", class_of(claim));
    }
}

static void translate(struct passage *passage)
{
    const char *attributes = js_str(passage->original, "spec.volumeAttributesClassName");

    if (*attributes)
        passage_check_class(passage, "spec.volumeAttributesClassName", attributes,
                            "storageClasses");
    passage->stored ? translate_change(passage) : translate_new(passage);
}

static void reflect(struct plan *plan, const struct down *down, const struct passage *passage)
{
    const json_t *claim = passage->original, *copy = passage->stored;
    json_t *desired = passage_with_status(passage);

    for (size_t i = 0; i < COUNT(binding_annotations); i++)
        obj_set_annotation(desired, binding_annotations[i],
                           obj_annotation(copy, binding_annotations[i]));
    if (!class_of(claim))
        js_set_str(desired, "spec.storageClassName", class_of(copy));
    if (*js_str(copy, "spec.volumeName")) {
        stand_in_await(plan, down, &volumes, claim);
        js_set_str(desired, "spec.volumeName", stand_in_name(&volumes, claim));
        obj_set_annotation(desired, ANNOTATION_BOUND_IN, down->syncer->name);
    }
    plan_update(plan, down->pair.tenant, claim, desired,
                .owned = "metadata.annotations spec.storageClassName spec.volumeName");
    plan_status(plan, down->pair.tenant, claim, desired, .verbatim = true);
}

static bool was_bound(const struct syncer *syncer, const json_t *claim)
{
    return text_eq(obj_annotation(claim, ANNOTATION_BOUND_IN), syncer->name) &&
           (has_own_stand_in(claim) || text_among(js_str(claim, "status.phase"), "Bound Lost"));
}

static json_t *lost(const json_t *claim UNUSED)
{
    return json_pack("{ss}", "phase", "Lost");
}

bool claims_await(struct plan *plan, const struct syncer *syncer, const json_t *copy)
{
    const struct pair *claims = map_get(&syncer->pairs, RES_CLAIMS.kind);

    if (!claims)
        return true;
    JS_EACH (name, js_select(copy, "spec.volumes[].persistentVolumeClaim.claimName")) {
        const json_t *claim =
            cache_get(claims->host, key_join(syncer->host->namespace, js_str(name, "")));
        const char *key = copy_origin(syncer, claim);

        if (cache_state(claims->host) == CACHE_LOADING ||
            (key && !copy_is_of(claim, cache_get(claims->tenant, key)))) {
            plan_again_at(plan, plan->now + 2 * SECOND);
            return false;
        }
    }
    return true;
}

static void admit_volume(void *arg UNUSED, struct admission_call *call,
                         const json_t *request UNUSED)
{
    admission_deny(call, "spec",
                   "a PersistentVolume made here never reaches the host, so no claim could bind to "
                   "it; give the claim a StorageClass, or turn on isolation.storage.ownVolumes");
}

void claims_start(struct syncer *syncer)
{
    classes_start(syncer, &RES_STORAGE_CLASSES);
    stand_ins_start(
        down_start(syncer, (struct down_kind){&RES_CLAIMS, translate, reflect, .precious = true,
                                              was_bound, lost, .hook = "claims"}),
        &volumes);
    if (!js_bool(syncer->config, "isolation.storage.ownVolumes"))
        admission_register(syncer->admission, &(struct admission_hook){
                                                  "volumes", .resources = RES_VOLUMES.plural,
                                                  .operations = "CREATE", .handler = admit_volume});
}
