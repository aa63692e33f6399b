/* PersistentVolumeClaims. The host binds and grows them; the tenant sees a stand-in volume. */
#include "admission/admission.h"
#include "kube/quantity.h"
#include "model/binding.h"
#include "sync/from_host/classes.h"
#include "sync/from_host/stand_in.h"
#include "sync/kinds.h"
#include "sync/to_host/storage/claim_classes.h"
#include "sync/to_host/storage/claim_users.h"
#include "sync/to_host/storage/class_probes.h"
#include "sync/to_host/storage/rebind.h"

/* The tenant's name. A clone has another, and its claims start afresh, as its pods do. */
#define ANNOTATION_BOUND_IN NAMES_DOMAIN "/bound-in"

static const char *const binding_annotations[] = {
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/storage-resizer",
};

static void describe_volume(json_t *volume, const json_t *claim, const json_t *copy)
{
    const char *class_name = binding_class(binding_class(claim) ? claim : copy);
    const json_t *size = js_get(copy, "status.capacity.storage");

    js_copy_fields(volume, copy, "spec.accessModes spec.volumeMode");
    js_set_str(volume, "spec.storageClassName", class_name && *class_name ? class_name : NULL);
    js_set(volume, VOLUME_SIZE, js_copy(size ? size : js_get(copy, REQUESTED_SIZE)));
    js_set_str(volume, "spec.csi.driver", STAND_IN_DRIVER);
    js_set_str(volume, "spec.csi.volumeHandle", obj_name(volume));
    js_set_str(volume, "status.phase", "Bound");
}

/* Why a claim cannot have the volume that it names, or NULL. One without a class takes the
 * volume's, since the tenant may not know the host's default. */
static const char *objection(const json_t *volume, const json_t *claim)
{
    json_t *classed = js_copy(claim);

    if (binding_claim_key(volume))
        return binding_is_for(volume, claim) ? NULL : "it is bound to another claim";
    if (!binding_class(claim))
        js_copy_fields(classed, volume, "spec.storageClassName");
    return binding_mismatch(volume, classed);
}

static json_t *choose_volume(const json_t *offered, const json_t *claim)
{
    const char *name = js_str(claim, "spec.volumeName");
    json_t *named = js_find(offered, "metadata.name", name);

    if (!*name)
        return binding_choose(offered, claim, true);
    return named && !objection(named, claim) ? named : NULL;
}

static const struct stand_in_kind volumes = {
    &RES_VOLUMES,
    &RES_STORAGE_CLASSES,
    "pvc-",
    .binding = "spec.volumeName",
    .class_name = "spec.storageClassName",
    .reference = "spec.claimRef",
    .policy = "spec.persistentVolumeReclaimPolicy",
    .describe = describe_volume,
    .choose = choose_volume,
};

static bool has_own_stand_in(const json_t *claim)
{
    return js_is(claim, "spec.volumeName", scratch_printf("%s%s", volumes.prefix, obj_uid(claim)));
}

static bool is_a_clones(const struct syncer *syncer, const json_t *claim)
{
    const char *bound_in = obj_annotation(claim, ANNOTATION_BOUND_IN);

    return bound_in && !text_eq(bound_in, syncer->name) &&
           text_among(js_str(claim, "status.phase"), "Bound Lost") &&
           text_starts(js_str(claim, "spec.volumeName"), volumes.prefix);
}

/* Such a claim gets no new copy: it takes over the one behind the volume, or waits for it. */
static bool wants_stand_in(const struct passage *passage)
{
    const char *name = js_str(passage->original, "spec.volumeName");

    return (*name && stand_in_copy(passage->down, name)) ||
           rebind_choose(passage->down, passage->original);
}

/* A request can come before the caches are there. Its claim is judged when it is planned. */
static bool can_judge(const struct down *down)
{
    return cache_state(down->pair.host) != CACHE_LOADING &&
           cache_state(down->stand_ins->showing.cache) != CACHE_LOADING;
}

static void rename_source(struct passage *passage, const char *field)
{
    const json_t *source = js_get(passage->original, field);
    const char *path = scratch_printf("%s.name", field);

    if (js_is(source, "kind", RES_CLAIMS.kind))
        rebind_rename_source(passage, path, &RES_CLAIMS);
    else if (js_is(source, "kind", RES_SNAPSHOTS.kind))
        rebind_rename_source(passage, path, &RES_SNAPSHOTS);
    else
        passage_rename(passage, path);
}

static void translate_new(struct passage *passage)
{
    const json_t *claim = passage->original;
    const char *source_namespace = js_str(claim, "spec.dataSourceRef.namespace");

    if (*source_namespace && !text_eq(source_namespace, obj_namespace(claim)))
        passage_refuse(passage, "spec.dataSourceRef.namespace", "must be the claim's own");
    if (!can_judge(passage->down) || wants_stand_in(passage))
        return;
    passage_check_class(passage, "spec.storageClassName", binding_class(claim), "storageClasses");
    passage_check_unset(passage, "spec.selector", "storage.chooseVolumes");
    if (has_own_stand_in(claim) || is_a_clones(passage->syncer, claim))
        js_del(passage->copy, "spec.volumeName");
    else
        passage_check_unset(passage, "spec.volumeName", "storage.chooseVolumes");
    claim_classes_check(passage);
    js_set_str(passage->copy, "spec.storageClassName", binding_class(claim));
    js_del(passage->copy, "spec.dataSourceRef.namespace");
    rename_source(passage, "spec.dataSource");
    rename_source(passage, "spec.dataSourceRef");
}

static void create(struct plan *plan, const struct passage *passage)
{
    const json_t *claim = passage->original;
    const char *name = js_str(claim, "spec.volumeName");

    if (!wants_stand_in(passage)) {
        claim_classes_create(plan, passage);
        return;
    }

    const json_t *volume = cache_get(passage->down->stand_ins->showing.cache, name);
    const char *why = volume ? objection(volume, claim) : NULL;
    if (why)
        plan_warn(plan, claim, binding_claim_key(volume) ? "FailedBinding" : "VolumeMismatch",
                  "Cannot bind to volume \"%s\": %s", name, why);
}

/* Something on the host may have grown the volume further, and volumes do not shrink. */
static bool is_outgrown(const json_t *claim, const json_t *stored)
{
    struct quantity wanted, capacity;

    return quantity_parse(js_str(claim, REQUESTED_SIZE), &wanted) &&
           quantity_parse(js_str(stored, "status.capacity.storage"), &capacity) &&
           wanted.nanos <= capacity.nanos;
}

static void translate_change(struct passage *passage)
{
    const json_t *claim = passage->original, *stored = passage->stored;

    js_set(passage->copy, "spec", js_copy(js_get(stored, "spec")));
    js_copy_fields(passage->copy, claim, "spec.volumeAttributesClassName");
    if (!is_outgrown(claim, stored))
        js_copy_fields(passage->copy, claim, REQUESTED_SIZE);
    if (!binding_class(stored) && binding_class(claim) &&
        !obj_annotation(stored, ANNOTATION_STAND_IN)) {
        passage_check_class(passage, "spec.storageClassName", binding_class(claim),
                            "storageClasses");
        if (!*js_str(stored, "spec.volumeName")) {
            claim_classes_check(passage);
            passage->waits = !claim_classes_is_known(passage);
        }
        js_set_str(passage->copy, "spec.storageClassName", binding_class(claim));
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
    if (!binding_class(claim))
        js_set_str(desired, "spec.storageClassName", binding_class(copy));
    if (*js_str(copy, "spec.volumeName")) {
        stand_in_await(plan, passage);
        if (!*js_str(claim, "spec.volumeName"))
            js_set_str(desired, "spec.volumeName", stand_in_name(down, copy));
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

static void admit_volume(void *arg UNUSED, struct admission_call *call,
                         const json_t *request UNUSED)
{
    admission_deny(call, "spec",
                   "a PersistentVolume made here never reaches the host, so no claim could bind to "
                   "it; give the claim a StorageClass, or turn on isolation.storage.ownVolumes");
}

void claims_start(struct syncer *syncer)
{
    struct down *down =
        down_start(syncer, (struct down_kind){&RES_CLAIMS, translate, reflect, .precious = true,
                                              was_bound, lost, .hook = "claims", .create = create});

    classes_start(syncer, &RES_STORAGE_CLASSES);
    stand_ins_start(down, &volumes);
    class_probes_start(down);
    claim_users_start(syncer, down->pair);
    if (!js_bool(syncer->config, "isolation.storage.ownVolumes"))
        admission_register(syncer->admission, &(struct admission_hook){
                                                  "volumes", .resources = RES_VOLUMES.plural,
                                                  .operations = "CREATE", .handler = admit_volume});
}
