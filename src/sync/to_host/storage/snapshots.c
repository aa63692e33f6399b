/* VolumeSnapshots, where the host has them. The tenant sees a stand-in for each one's content. */
#include "kube/quantity.h"
#include "sync/from_host/classes.h"
#include "sync/from_host/definitions.h"
#include "sync/from_host/stand_in.h"
#include "sync/kinds.h"
#include "sync/to_host/storage/rebind.h"

#define CLASS "spec.volumeSnapshotClassName"
#define CONTENT "spec.source.volumeSnapshotContentName"
#define BINDING "status.boundVolumeSnapshotContentName"

static void describe_content(json_t *content, const json_t *snapshot UNUSED, const json_t *copy)
{
    int64_t taken = js_time(copy, "status.creationTime");
    struct quantity size;

    js_copy_fields(content, copy, CLASS " status.readyToUse");
    js_set_str(content, "spec.driver", STAND_IN_DRIVER);
    js_set_str(content, "spec.source.volumeHandle", obj_name(content));
    if (taken)
        js_set_int(content, "status.creationTime", taken * 1000000);
    if (quantity_parse(js_str(copy, "status.restoreSize"), &size))
        js_set_int(content, "status.restoreSize", (int64_t)(size.nanos / QUANTITY_UNIT));
}

/* As with a content that was made by hand, each of the two must name the other. */
static json_t *choose_content(const json_t *offered, const json_t *snapshot)
{
    json_t *content = js_find(offered, "metadata.name",
                              js_str(snapshot, js_get(snapshot, CONTENT) ? CONTENT : BINDING));

    return js_is(content, "spec.volumeSnapshotRef.namespace", obj_namespace(snapshot)) &&
                   js_is(content, "spec.volumeSnapshotRef.name", obj_name(snapshot))
               ? content
               : NULL;
}

static const struct stand_in_kind contents = {
    &RES_SNAPSHOT_CONTENTS,
    &RES_SNAPSHOT_CLASSES,
    "snapcontent-",
    .binding = BINDING,
    .class_name = CLASS,
    .reference = "spec.volumeSnapshotRef",
    .policy = "spec.deletionPolicy",
    .describe = describe_content,
    .choose = choose_content,
};

/* Such a snapshot gets no new copy: it takes over the one behind the content, or waits for it. */
static bool wants_stand_in(const struct passage *passage)
{
    const char *name = js_str(passage->original, CONTENT);

    return *name && passage->down->stand_ins && stand_in_copy(passage->down, name);
}

static void create(struct plan *plan, const struct passage *passage)
{
    if (wants_stand_in(passage))
        plan_warn(plan, passage->original, "SnapshotContentMisbound",
                  "The spec.volumeSnapshotRef of %s must name this snapshot, and no other's UID",
                  js_str(passage->original, CONTENT));
    else
        down_plan_create(plan, passage);
}

static void translate(struct passage *passage)
{
    if (passage->stored) {
        js_set(passage->copy, "spec", js_copy(js_get(passage->stored, "spec")));
        if (!js_get(passage->original, CLASS) ||
            js_is(passage->stored, CLASS, js_str(passage->original, CLASS)))
            return;
        js_copy_fields(passage->copy, passage->original, CLASS);
    } else if (wants_stand_in(passage)) {
        return;
    } else {
        passage_check_unset(passage, CONTENT, "storage.chooseVolumes");
        rebind_rename_source(passage, "spec.source.persistentVolumeClaimName", &RES_CLAIMS);
    }
    passage_check_class(passage, CLASS, json_string_value(js_get(passage->original, CLASS)),
                        "snapshotClasses");
}

static void reflect(struct plan *plan, const struct down *down, const struct passage *passage)
{
    const json_t *snapshot = passage->original;
    json_t *desired = passage_with_status(passage);

    js_copy_fields(desired, passage->stored, CLASS);
    if (js_get(desired, BINDING)) {
        stand_in_await(plan, passage);
        js_set_str(desired, BINDING, stand_in_name(down, passage->stored));
    }
    plan_update(plan, down->pair.tenant, snapshot, desired, .owned = CLASS, .set_once = CLASS);
    plan_status(plan, down->pair.tenant, snapshot, desired, .verbatim = true);
}

static bool was_bound(const struct syncer *syncer UNUSED, const json_t *snapshot)
{
    return *js_str(snapshot, BINDING);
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
    struct down *down = arg;

    if (down->stand_ins || cache_state(down->pair.host) != CACHE_SYNCED)
        return;
    classes_start(down->syncer, &RES_SNAPSHOT_CLASSES);
    stand_ins_start(down, &contents);
    definition_start(down->syncer,
                     (struct definition){&RES_SNAPSHOT_CLASSES, down->pair.host, .copied = true});
    definition_start(down->syncer, (struct definition){&RES_SNAPSHOT_CONTENTS, down->pair.host,
                                                       .copied = true, .has_status = true});
}

void snapshots_start(struct syncer *syncer)
{
    struct down *down = down_start(
        syncer, (struct down_kind){&RES_SNAPSHOTS, translate, reflect, .precious = true, was_bound,
                                   lost, .hook = "snapshots", .create = create});

    definition_start(syncer, (struct definition){&RES_SNAPSHOTS, down->pair.host, .copied = true,
                                                 .has_status = true});
    /* `down_start` ends the subscription. */
    cache_subscribe(down->pair.host, (struct cache_listener){NULL, start_the_rest, down});
    /* After a wake the host's cache is synced already. */
    start_the_rest(down);
}
