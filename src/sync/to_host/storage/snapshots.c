/* VolumeSnapshots, where the host has them. The tenant sees a stand-in for each one's content. */
#include "kube/quantity.h"
#include "model/binding.h"
#include "sync/from_host/classes.h"
#include "sync/from_host/definitions.h"
#include "sync/from_host/stand_in.h"
#include "sync/kinds.h"
#include "sync/to_host/generic.h"
#include "sync/to_host/storage/claim_classes.h"
#include "sync/to_host/storage/rebind.h"

#define CLASS "spec.volumeSnapshotClassName"
#define CONTENT "spec.source.volumeSnapshotContentName"

static const char *driver_of(const struct syncer *syncer, const json_t *copy)
{
    const json_t *class = classes_on_host(syncer, &RES_SNAPSHOT_CLASSES, js_str(copy, CLASS));
    const char *source =
        key_join(obj_namespace(copy), js_str(copy, "spec.source.persistentVolumeClaimName"));

    if (*js_str(class, "driver") && !js_is(class, "driver", STAND_IN_DRIVER))
        return js_str(class, "driver");
    return claim_classes_driver(syncer,
                                cache_get(cluster_cache(syncer->host, &RES_CLAIMS), source));
}

static void describe_content(const struct syncer *syncer, json_t *content,
                             const json_t *snapshot UNUSED, const json_t *copy)
{
    int64_t taken = js_time(copy, "status.creationTime");
    struct quantity size;

    js_copy_fields(content, copy, CLASS " status.readyToUse");
    js_set_str(content, "spec.driver", driver_of(syncer, copy));
    js_set_str(content, "spec.source.volumeHandle", obj_name(content));
    if (taken)
        js_set_int(content, "status.creationTime", taken * 1000000);
    if (quantity_parse(js_str(copy, "status.restoreSize"), &size))
        js_set_int(content, "status.restoreSize", (int64_t)(size.nanos / QUANTITY_UNIT));
}

/* As with a content that was made by hand, each of the two must name the other. */
static json_t *choose_content(const json_t *offered, const json_t *snapshot)
{
    json_t *content =
        js_find(offered, "metadata.name",
                js_str(snapshot, js_get(snapshot, CONTENT) ? CONTENT : BOUND_CONTENT));

    return js_is(content, "spec.volumeSnapshotRef.namespace", obj_namespace(snapshot)) &&
                   js_is(content, "spec.volumeSnapshotRef.name", obj_name(snapshot))
               ? content
               : NULL;
}

static const struct stand_in_kind contents = {
    &RES_SNAPSHOT_CONTENTS,          &RES_SNAPSHOT_CLASSES,   "snapcontent-",
    .binding = BOUND_CONTENT,        .class_name = CLASS,     .reference = "spec.volumeSnapshotRef",
    .policy = "spec.deletionPolicy", .driver = "spec.driver", .describe = describe_content,
    .choose = choose_content,
};

/* Such a snapshot gets no new copy: it takes over the one behind the content, or waits for it. */
static bool wants_stand_in(const struct translation *translation)
{
    const char *name = js_str(translation->original, CONTENT);

    return *name && translation->to_host->stand_ins && stand_in_copy(translation->to_host, name);
}

static void create(struct plan *plan, const struct translation *translation)
{
    if (wants_stand_in(translation))
        plan_warn(plan, translation->original, "SnapshotContentMisbound",
                  "The spec.volumeSnapshotRef of %s must name this snapshot, and no other's UID",
                  js_str(translation->original, CONTENT));
    else
        to_host_plan_create(plan, translation);
}

static void translate(struct translation *translation)
{
    if (translation->stored) {
        js_set(translation->copy, "spec", js_copy(js_get(translation->stored, "spec")));
        if (!js_get(translation->original, CLASS) ||
            js_is(translation->stored, CLASS, js_str(translation->original, CLASS)))
            return;
        js_copy_fields(translation->copy, translation->original, CLASS);
    } else if (wants_stand_in(translation)) {
        return;
    } else {
        translation_check_unset(translation, CONTENT, "storage.chooseVolumes");
        rebind_rename_source(translation, "spec.source.persistentVolumeClaimName", &RES_CLAIMS);
    }
    translation_check_class(translation, CLASS,
                            json_string_value(js_get(translation->original, CLASS)),
                            "snapshotClasses");
}

static void reflect(struct plan *plan, const struct to_host *to_host,
                    const struct translation *translation)
{
    const json_t *snapshot = translation->original;
    json_t *desired = translation_with_status(translation);

    js_copy_fields(desired, translation->stored, CLASS);
    if (js_get(desired, BOUND_CONTENT)) {
        stand_in_await(plan, translation);
        js_set_str(desired, BOUND_CONTENT, stand_in_name(to_host, translation->stored));
    }
    plan_update(plan, to_host->pair.tenant, snapshot, desired, .owned = CLASS, .set_once = CLASS);
    plan_status(plan, to_host->pair.tenant, snapshot, desired, .verbatim = true);
}

static bool was_bound(const struct syncer *syncer UNUSED, const json_t *snapshot)
{
    return *js_str(snapshot, BOUND_CONTENT);
}

static json_t *lost(const json_t *snapshot)
{
    return js_merge_patch(js_get(snapshot, "status"),
                          json_pack("{sb s{ss}}", "readyToUse", false, "error", "message",
                                    "The snapshot is gone from the host"));
}

/* Most hosts have no snapshots, and their tenants should not pay for the rest. */
static void start_the_rest(void *arg)
{
    SCRATCH;
    struct to_host *to_host = arg;

    if (to_host->stand_ins || cache_state(to_host->pair.host) != CACHE_SYNCED)
        return;
    classes_start(to_host->syncer, &RES_SNAPSHOT_CLASSES);
    stand_ins_start(to_host, &contents);
    rebind_start(to_host);
    definition_start(to_host->syncer, (struct definition){&RES_SNAPSHOT_CLASSES, to_host->pair.host,
                                                          .copied = true});
    definition_start(to_host->syncer,
                     (struct definition){&RES_SNAPSHOT_CONTENTS, to_host->pair.host, .copied = true,
                                         .has_status = true});
}

void snapshots_start(struct syncer *syncer)
{
    struct to_host *to_host = to_host_start(
        syncer, (struct to_host_kind){&RES_SNAPSHOTS, translate, reflect, .precious = true,
                                      was_bound, lost, .hook = "snapshots", .create = create});

    definition_start(syncer, (struct definition){&RES_SNAPSHOTS, to_host->pair.host, .copied = true,
                                                 .has_status = true});
    /* `to_host_start` ends the subscription. */
    cache_subscribe(to_host->pair.host, (struct cache_listener){NULL, start_the_rest, to_host});
    /* After a wake the host's cache is synced already. */
    start_the_rest(to_host);
}
