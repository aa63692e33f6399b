#include "backup/volume_restore.h"

#include "backup/volume_snapshots.h"
#include "base/digest.h"

#include <inttypes.h>

#define WITHOUT "; to restore without the volumes' data, add --without-volumes"

static const char *note(const json_t *object, const char *key)
{
    const char *value = obj_annotation(object, key);

    return value ? value : "";
}

static const char *named_key(const json_t *claim)
{
    return key_join(note(claim, ANNOTATION_NAMESPACE), note(claim, ANNOTATION_NAME));
}

/* The key of its original in the tenant. */
static const char *original_key(const json_t *claim)
{
    return *note(claim, ANNOTATION_HOLDER) ? note(claim, ANNOTATION_HOLDER) : named_key(claim);
}

static void set_name(const struct volume_restore *restore, json_t *claim)
{
    js_set_str(claim, "metadata.name",
               names_generated(restore->name, note(claim, ANNOTATION_NAMESPACE),
                               note(claim, ANNOTATION_NAME),
                               obj_annotation(claim, ANNOTATION_ROLE)));
}

static json_t *new_claim(const struct volume_restore *restore, const json_t *saved,
                         const json_t *present)
{
    json_t *claim = js_merge_patch(obj_new(&RES_CLAIMS, restore->namespace, ""), saved);

    obj_set_label(claim, LABEL_TENANT, restore->name);
    obj_set_label(claim, LABEL_NAMESPACE, note(claim, ANNOTATION_NAMESPACE));
    /* A clone gets its identity later, and adds it when it adopts the claim. */
    if (!restore->is_clone)
        obj_set_annotation(claim, ANNOTATION_STORE, restore->snapshot->contents.clone.old_uid);
    set_name(restore, claim);
    /* A later claim of that name keeps its volume, which becomes Released. */
    if (js_find(present, "metadata.name", obj_name(claim))) {
        obj_set_annotation(claim, ANNOTATION_HOLDER, original_key(claim));
        obj_set_annotation(claim, ANNOTATION_ROLE,
                           scratch_printf("restored/%s", note(claim, ANNOTATION_UID)));
        set_name(restore, claim);
    }
    return claim;
}

/* A VolumeSnapshot serves only its own namespace, and a content only one VolumeSnapshot. So the
 * data gets a second of each. This content never deletes the data, and goes with the first. */
static void add_second_snapshot(const struct volume_restore *restore, json_t *step,
                                const char *name, const json_t *original)
{
    const char *content_name =
        scratch_printf(RESTORED_PREFIX "%016" PRIx64, random_below(UINT64_MAX));
    json_t *content = obj_new(&RES_SNAPSHOT_CONTENTS, NULL, content_name);
    json_t *snapshot = obj_new(&RES_SNAPSHOTS, restore->namespace, name);

    js_copy_fields(content, original, "spec.driver spec.sourceVolumeMode");
    js_set_str(content, "spec.deletionPolicy", "Retain");
    js_set_str(content, "spec.source.snapshotHandle", js_str(original, "status.snapshotHandle"));
    js_set(content, "spec.volumeSnapshotRef",
           json_pack("{ss ss}", "namespace", restore->namespace, "name", name));
    js_append(content, "metadata.ownerReferences",
              js_pick(obj_reference(original), "apiVersion kind name uid"));
    obj_set_label(snapshot, LABEL_TENANT, restore->name);
    obj_set_annotation(snapshot, ANNOTATION_CONTENT, obj_name(original));
    js_set_str(snapshot, "spec.source.volumeSnapshotContentName", content_name);
    js_set(step, "content", content);
    js_set(step, "snapshot", snapshot);
}

/* `*name` is that of a VolumeSnapshot in the namespace with the data, or NULL if that is gone. */
static bool find_source(const struct volume_restore *restore, const json_t *volume, json_t *step,
                        const char **name, struct err *err)
{
    const char *own = js_str(volume, "snapshot");
    const char *names[] = {own, scratch_printf(RESTORED_PREFIX "%s", own)};
    struct session *session = restore->session;
    json_t *found;

    for (size_t i = 0; i < COUNT(names); i++) {
        *name = names[i];
        if (!session_find(session, &RES_SNAPSHOTS, restore->namespace, *name, &found, err))
            return false;
        if (found && !obj_deleting(found))
            return true;
    }
    if (!session_find(session, &RES_SNAPSHOT_CONTENTS, NULL, js_str(volume, "content"), &found,
                      err))
        return false;
    if (!js_is(found, "spec.volumeSnapshotRef.name", own) || obj_deleting(found)) {
        *name = NULL;
        return true;
    }
    add_second_snapshot(restore, step, *name, found);
    return session_try_apply(session, &RES_SNAPSHOT_CONTENTS, js_get(step, "content"), err);
}

static bool is_present(const json_t *present, const json_t *saved)
{
    JS_EACH (claim, present)
        if (text_eq(note(claim, ANNOTATION_UID), note(saved, ANNOTATION_UID)) &&
            !obj_deleting(claim))
            return true;
    return false;
}

static bool is_in_state(const struct volume_restore *restore, const json_t *saved)
{
    const char *key = scratch_printf("%s/%s", RES_CLAIMS.plural, original_key(saved));

    return js_is(json_object_get(restore->snapshot->contents.uids, key), "",
                 note(saved, ANNOTATION_UID));
}

static void remove_line(json_t *lines, const json_t *line)
{
    JS_EACH (other, lines)
        if (json_equal(other, line))
            json_array_remove(lines, other_index);
}

static bool plan_volume(const struct volume_restore *restore, const json_t *volume,
                        const json_t *present, struct restore_report *report, struct err *err)
{
    const json_t *saved = js_get(volume, "claim");
    json_t *line = js_string(scratch_printf("%s %s", RES_CLAIMS.kind, original_key(saved)));
    json_t *claim = new_claim(restore, saved, present), *step = json_pack("{sO}", "claim", claim);
    const char *source;

    if (restore->is_clone && !is_in_state(restore, saved))
        return true;
    if (is_present(present, saved)) {
        json_array_append(report->unchanged, line);
        return true;
    }
    if (!find_source(restore, volume, step, &source, err))
        return err_set(err, err->kind, "the snapshot of the claim %s: %s" WITHOUT,
                       original_key(saved), err->text);
    if (!source) {
        json_array_append(report->without_snapshot, line);
        return true;
    }
    js_set(claim, "spec.dataSource",
           json_pack("{ss ss ss}", "apiGroup", key_namespace(RES_SNAPSHOTS.api_version), "kind",
                     RES_SNAPSHOTS.kind, "name", source));
    json_array_append(restore->steps, step);
    json_array_append(report->restored, line);
    remove_line(report->lost, line);
    return true;
}

bool volume_restore_plan(struct volume_restore *restore, struct restore_report *report,
                         struct err *err)
{
    const json_t *volumes = js_get(restore->snapshot->manifest, "volumes");
    const struct session_query own = {scratch_printf(LABEL_TENANT "=%s", restore->name),
                                      .metadata_only = true};

    if (!json_array_size(volumes))
        return true;

    const json_t *present =
        session_list(restore->session, &RES_CLAIMS, restore->namespace, own, err);
    if (!present)
        return err_set(err, err->kind, "%s" WITHOUT, err->text);
    restore->steps = json_array();
    report->restored = json_array();
    report->unchanged = json_array();
    report->without_snapshot = json_array();
    JS_EACH (volume, volumes)
        if (!plan_volume(restore, volume, present, report, err))
            return false;
    return true;
}

static bool run_step(struct session *session, const json_t *step, struct err *err)
{
    const json_t *snapshot = js_get(step, "snapshot");

    if (snapshot &&
        !(session_create(session, &RES_SNAPSHOT_CONTENTS, js_get(step, "content"), err) &&
          session_create(session, &RES_SNAPSHOTS, snapshot, err)))
        return false;

    const json_t *claim = session_create(session, &RES_CLAIMS, js_get(step, "claim"), err);
    if (!claim || !snapshot)
        return claim != NULL;
    return session_patch(session, &RES_SNAPSHOTS, obj_namespace(snapshot), obj_name(snapshot),
                         json_pack("{s{s[o]}}", "metadata", "ownerReferences",
                                   js_pick(obj_reference(claim), "apiVersion kind name uid")),
                         err);
}

/* For a plain `serve`, which would make it only when it starts. */
static bool ensure_namespace(const struct volume_restore *restore, struct err *err)
{
    struct session *session = restore->session;
    json_t *namespace = obj_new(&RES_NAMESPACES, NULL, restore->namespace);

    obj_set_label(namespace, "app.kubernetes.io/managed-by", "sublet");
    return session_get(session, &RES_NAMESPACES, NULL, restore->namespace, err) ||
           session->status != STATUS_NOT_FOUND ||
           session_create(session, &RES_NAMESPACES, namespace, err);
}

bool volume_restore_run(const struct volume_restore *restore, struct err *err)
{
    if (json_array_size(restore->steps) && !ensure_namespace(restore, err))
        return false;
    JS_EACH (step, restore->steps)
        if (!run_step(restore->session, step, err))
            return err_wrap(err, "restore the claim %s", original_key(js_get(step, "claim")));
    return true;
}
