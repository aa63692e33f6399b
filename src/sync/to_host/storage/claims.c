/* PersistentVolumeClaims. The host binds and grows them; the tenant sees a stand-in volume. */
#include "kube/quantity.h"
#include "model/binding.h"
#include "sync/from_host/classes.h"
#include "sync/from_host/stand_in.h"
#include "sync/kinds.h"
#include "sync/to_host/generic.h"
#include "sync/to_host/storage/claim_classes.h"
#include "sync/to_host/storage/claim_users.h"
#include "sync/to_host/storage/class_probes.h"
#include "sync/to_host/storage/rebind.h"
#include "sync/to_host/storage/selected_node.h"
#include "sync/to_host/storage/static_volumes.h"

static const char *const binding_annotations[] = {
    BIND_COMPLETED, BOUND_BY_CONTROLLER, "volume.beta.kubernetes.io/storage-provisioner",
    SELECTED_NODE,  WANTED_PROVISIONER,  "volume.kubernetes.io/storage-resizer",
};

static void describe_volume(const struct syncer *syncer, json_t *volume, const json_t *claim,
                            const json_t *copy)
{
    const char *class_name = binding_class(binding_class(claim) ? claim : copy);
    const json_t *size = js_get(copy, "status.capacity.storage");

    js_copy_fields(volume, copy, "spec.accessModes spec.volumeMode");
    js_set_str(volume, "spec.storageClassName", class_name && *class_name ? class_name : NULL);
    js_set(volume, VOLUME_SIZE, js_copy(size ? size : js_get(copy, REQUESTED_SIZE)));
    js_set_str(volume, "spec.csi.driver", claim_classes_driver(syncer, copy));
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
    VOLUME_PREFIX,
    .binding = "spec.volumeName",
    .class_name = "spec.storageClassName",
    .reference = "spec.claimRef",
    .policy = "spec.persistentVolumeReclaimPolicy",
    .driver = "spec.csi.driver",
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
static bool wants_stand_in(const struct translation *translation)
{
    const char *name = js_str(translation->original, "spec.volumeName");

    return (*name && stand_in_copy(translation->to_host, name)) ||
           rebind_choose(translation->to_host, translation->original);
}

/* A request can come before the caches are there. Its claim is judged when it is planned. */
static bool can_judge(const struct to_host *to_host)
{
    return cache_state(to_host->pair.host) != CACHE_LOADING &&
           cache_state(to_host->stand_ins->target.cache) != CACHE_LOADING;
}

static void rename_source(struct translation *translation, const char *field)
{
    const json_t *source = js_get(translation->original, field);
    const char *path = scratch_printf("%s.name", field);

    if (js_is(source, "kind", RES_CLAIMS.kind))
        rebind_rename_source(translation, path, &RES_CLAIMS);
    else if (js_is(source, "kind", RES_SNAPSHOTS.kind))
        rebind_rename_source(translation, path, &RES_SNAPSHOTS);
    else
        translation_rename(translation, path);
}

/* Such a claim is accepted and stays Pending, since a volume that fits may yet be made here. */
static void check_binding(struct translation *translation)
{
    const json_t *claim = translation->original;

    translation_check_class(translation, "spec.storageClassName", binding_class(claim),
                            "storageClasses");
    translation_check_unset(translation, "spec.selector", "storage.chooseVolumes");
    if (has_own_stand_in(claim) || is_a_clones(translation->syncer, claim))
        js_del(translation->copy, "spec.volumeName");
    else
        translation_check_unset(translation, "spec.volumeName", "storage.chooseVolumes");
    claim_classes_check(translation);
    if (!translation->why)
        return;
    translation->why =
        scratch_printf("%s, so it binds only to a volume that is made here", translation->why);
    translation->lacks_grant = true;
}

static void translate_new(struct translation *translation)
{
    const json_t *claim = translation->original;
    const char *source_namespace = js_str(claim, "spec.dataSourceRef.namespace");

    if (can_judge(translation->to_host) && !wants_stand_in(translation)) {
        check_binding(translation);
        js_set_str(translation->copy, "spec.storageClassName", binding_class(claim));
        js_del(translation->copy, "spec.dataSourceRef.namespace");
        rename_source(translation, "spec.dataSource");
        rename_source(translation, "spec.dataSourceRef");
    }
    if (*source_namespace && !text_eq(source_namespace, obj_namespace(claim)))
        translation_refuse(translation, "spec.dataSourceRef.namespace", "must be the claim's own");
}

static void create(struct plan *plan, const struct translation *translation)
{
    const json_t *claim = translation->original;
    const char *name = js_str(claim, "spec.volumeName");

    if (!wants_stand_in(translation)) {
        claim_classes_create(plan, translation);
        return;
    }

    const json_t *volume = cache_get(translation->to_host->stand_ins->target.cache, name);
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

static void translate_change(struct translation *translation)
{
    const json_t *claim = translation->original, *stored = translation->stored;

    js_set(translation->copy, "spec", js_copy(js_get(stored, "spec")));
    js_copy_fields(translation->copy, claim, "spec.volumeAttributesClassName");
    if (!is_outgrown(claim, stored))
        js_copy_fields(translation->copy, claim, REQUESTED_SIZE);
    if (!binding_class(stored) && binding_class(claim) &&
        !obj_annotation(stored, ANNOTATION_STAND_IN)) {
        translation_check_class(translation, "spec.storageClassName", binding_class(claim),
                                "storageClasses");
        if (!*js_str(stored, "spec.volumeName")) {
            claim_classes_check(translation);
            translation->waits = !claim_classes_is_known(translation);
        }
        js_set_str(translation->copy, "spec.storageClassName", binding_class(claim));
    }
}

static void translate(struct translation *translation)
{
    const char *attributes = js_str(translation->original, "spec.volumeAttributesClassName");

    translation->stays =
        !translation->stored && static_volumes_serve(translation->to_host, translation->original);
    if (translation->stays)
        return;
    translation->stored ? translate_change(translation) : translate_new(translation);
    if (*attributes)
        translation_check_class(translation, "spec.volumeAttributesClassName", attributes,
                                "storageClasses");
}

static void reflect_copy(struct plan *plan, const struct to_host *to_host,
                         const struct translation *translation)
{
    const json_t *claim = translation->original, *copy = translation->stored;
    json_t *desired = translation_with_status(translation);

    for (size_t i = 0; i < COUNT(binding_annotations); i++)
        obj_set_annotation(desired, binding_annotations[i],
                           obj_annotation(copy, binding_annotations[i]));
    selected_node_plan(plan, translation, desired);
    if (!binding_class(claim))
        js_set_str(desired, "spec.storageClassName", binding_class(copy));
    if (*js_str(copy, "spec.volumeName")) {
        stand_in_await(plan, translation);
        if (!*js_str(claim, "spec.volumeName"))
            js_set_str(desired, "spec.volumeName", stand_in_name(to_host, copy));
        obj_set_annotation(desired, ANNOTATION_BOUND_IN, to_host->syncer->name);
    }
    plan_update(plan, to_host->pair.tenant, claim, desired,
                .owned = "metadata.annotations spec.storageClassName spec.volumeName");
    plan_status(plan, to_host->pair.tenant, claim, desired, .verbatim = true);
}

static void reflect(struct plan *plan, const struct to_host *to_host,
                    const struct translation *translation)
{
    if (translation->stays)
        static_volumes_plan_claim(plan, to_host, translation->original);
    else if (translation->stored)
        reflect_copy(plan, to_host, translation);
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

void claims_start(struct syncer *syncer)
{
    struct to_host *to_host = to_host_start(
        syncer, (struct to_host_kind){&RES_CLAIMS, translate, reflect, .reflects_always = true,
                                      .precious = true, was_bound, lost, .hook = "claims",
                                      .create = create});

    classes_start(syncer, &RES_STORAGE_CLASSES);
    stand_ins_start(to_host, &volumes);
    rebind_start(to_host);
    class_probes_start(to_host);
    claim_users_start(syncer, to_host->pair);
    static_volumes_start(to_host);
}
