#include "backup/volume_snapshots.h"

#include "backup/catalog.h"
#include "base/clock.h"
#include "kube/quantity.h"
#include "model/binding.h"
#include "sync/from_host/stand_in.h"

#include <string.h>

#define POLICY "spec.deletionPolicy"

/* The snapshot controller reports errors that it then gets over. */
#define ERROR_PATIENCE (20 * SECOND)
/* A cloud may copy a large snapshot for hours after it has fixed its contents. */
#define READY_PATIENCE (5 * MINUTE)

/* The name of the backup's snapshot that an unbound claim is still to be filled from, or NULL. */
static const char *awaited_snapshot(const json_t *claim)
{
    const char *name = js_str(claim, "spec.dataSource.name");

    name += text_starts(name, RESTORED_PREFIX) ? strlen(RESTORED_PREFIX) : 0;
    /* A tenant's own snapshot may have any beginning, but has the ending of a copy. */
    return js_is(claim, "status.phase", "Pending") && text_starts(name, BACKUP_PREFIX) &&
                   !names_looks_like_host(name)
               ? name
               : NULL;
}

static bool is_own(const json_t *claim, const void *arg)
{
    const struct volume_source *source = arg;
    const char *store = obj_annotation(claim, ANNOTATION_STORE);

    return names_origin(source->name, claim) && !obj_deleting(claim) &&
           (!store || !*source->identity || text_eq(store, source->identity));
}

/* While the host namespace is being deleted, the newest backup must not become one without data. */
static bool check_none_is_missing(const json_t *uids, const json_t *claims, struct err *err)
{
    const char *prefix = scratch_printf("%s/", RES_CLAIMS.plural);
    json_t *on_host = json_object();

    JS_EACH (claim, claims)
        if (obj_annotation(claim, ANNOTATION_UID))
            json_object_set(on_host, obj_annotation(claim, ANNOTATION_UID), claim);
    JS_EACH_KEY (key, uid, uids)
        if (text_starts(key, prefix) && !json_object_get(on_host, js_str(uid, "")) &&
            json_object_get(uids, scratch_printf("%s/" VOLUME_PREFIX "%s", RES_VOLUMES.plural,
                                                 js_str(uid, ""))))
            return err_set(err, ERR_RETRY,
                           "the claim %s is bound in the tenant, but the host does not show it",
                           key + strlen(prefix));
    return true;
}

json_t *volume_snapshots_claims(const struct volume_source *source, const json_t *uids,
                                struct err *err)
{
    struct session *session = source->session;
    const char *label = scratch_printf(LABEL_TENANT "=%s", source->name);
    json_t *with_data = json_array();

    if (!session_list(session, &RES_SNAPSHOTS, source->namespace,
                      (struct session_query){.metadata_only = true, .limit = 1}, err) &&
        session->status == STATUS_NOT_FOUND)
        return with_data;

    const json_t *claims =
        session_list(session, &RES_CLAIMS, source->namespace,
                     (struct session_query){label, .keep = is_own, .arg = source}, err);
    if ((!claims && !session_was_withheld(session)) || !check_none_is_missing(uids, claims, err))
        return NULL;
    JS_EACH (claim, claims)
        if (js_is(claim, "status.phase", "Bound") || awaited_snapshot(claim))
            json_array_append(with_data, claim);
    return with_data;
}

static json_t *new_snapshot(const struct volume_source *source, const json_t *claim,
                            const json_t *backup)
{
    json_t *snapshot =
        obj_new(&RES_SNAPSHOTS, source->namespace, catalog_snapshot_name(backup, obj_name(claim)));

    obj_set_label(snapshot, LABEL_TENANT, source->name);
    obj_set_label(snapshot, LABEL_BACKUP, "true");
    js_set_str(snapshot, "spec.source.persistentVolumeClaimName", obj_name(claim));
    js_set_str(snapshot, "spec.volumeSnapshotClassName", *source->class ? source->class : NULL);
    return snapshot;
}

/* `poll` began when all the snapshots were asked for. */
static const json_t *await_snapshot(const struct volume_source *source, const char *name,
                                    const struct poll *poll, struct err *err)
{
    do {
        const json_t *snapshot =
            session_get(source->session, &RES_SNAPSHOTS, source->namespace, name, err);
        const json_t *error = js_get(snapshot, "status.error");
        int64_t waited = clock_monotonic() - poll->since;

        if (!snapshot || js_bool(snapshot, "status.readyToUse") ||
            (!error && js_get(snapshot, "status.creationTime") && waited > READY_PATIENCE))
            return snapshot;
        if (error && waited > ERROR_PATIENCE)
            return err_null(err, ERR_FAILED, "%s", js_str(error, "message"));
    } while (session_pause(poll));
    return err_null(err, ERR_FAILED, "nothing took it; check the host's snapshot controller");
}

static json_t *describe(const json_t *claim, const json_t *snapshot)
{
    static const char *const marks[] = {
        ANNOTATION_NAMESPACE, ANNOTATION_NAME,     ANNOTATION_ROLE,  ANNOTATION_UID,
        ANNOTATION_STAND_IN,  ANNOTATION_RETAINED, ANNOTATION_HOLDER};
    json_t *kept = js_pick(claim, "spec.accessModes spec.storageClassName spec.volumeMode "
                                  "spec.volumeAttributesClassName " REQUESTED_SIZE);
    const json_t *least = js_get(snapshot, "status.restoreSize");
    const char *content = obj_annotation(snapshot, ANNOTATION_CONTENT);

    for (size_t i = 0; i < COUNT(marks); i++)
        obj_set_annotation(kept, marks[i], obj_annotation(claim, marks[i]));
    if (least && quantity_exceeds(quantity_text(least), js_str(kept, REQUESTED_SIZE)))
        js_set(kept, REQUESTED_SIZE, js_copy(least));
    return json_pack("{ss ss so}", "snapshot",
                     awaited_snapshot(claim) ? awaited_snapshot(claim) : obj_name(snapshot),
                     "content", content ? content : js_str(snapshot, BOUND_CONTENT), "claim", kept);
}

static const char *complain(const json_t *claim, const struct err *err)
{
    const char *holder = obj_annotation(claim, ANNOTATION_HOLDER);

    return scratch_printf("no VolumeSnapshot of the claim %s: %s",
                          holder ? holder
                                 : key_join(obj_annotation(claim, ANNOTATION_NAMESPACE),
                                            obj_annotation(claim, ANNOTATION_NAME)),
                          err->text);
}

json_t *volume_snapshots_take(const struct volume_source *source, const json_t *claims,
                              const json_t *backup, const char **problem)
{
    json_t *volumes = json_array(), *asked = json_array();
    struct err err;

    /* All are asked for first, so that they are of nearly the same moment. */
    JS_EACH (claim, claims)
        if (awaited_snapshot(claim) || session_create(source->session, &RES_SNAPSHOTS,
                                                      new_snapshot(source, claim, backup), &err))
            json_array_append(asked, claim);
        else
            *problem = complain(claim, &err);

    const struct poll poll = session_poll(source->session);
    JS_EACH (claim, asked) {
        /* A restored claim that no pod has used yet still has the data of its source. */
        const char *name = awaited_snapshot(claim) ? js_str(claim, "spec.dataSource.name")
                                                   : catalog_snapshot_name(backup, obj_name(claim));
        const json_t *snapshot = await_snapshot(source, name, &poll, &err);

        if (snapshot) {
            json_array_append(volumes, describe(claim, snapshot));
            continue;
        }
        *problem = complain(claim, &err);
        volume_snapshots_discard(source, json_pack("[O]", claim), backup);
    }
    return volumes;
}

static bool set_policy(struct session *session, const json_t *content, const char *policy,
                       struct err *err)
{
    return js_is(content, POLICY, policy) ||
           session_patch(session, &RES_SNAPSHOT_CONTENTS, NULL, obj_name(content),
                         json_pack("{s{ss}}", "spec", "deletionPolicy", policy), err);
}

/* What stays is pruned after the next backup. */
void volume_snapshots_discard(const struct volume_source *source, const json_t *claims,
                              const json_t *backup)
{
    struct session *session = source->session;
    struct err ignored;

    JS_EACH (claim, claims) {
        const json_t *named = new_snapshot(source, claim, backup);
        const char *content = js_str(
            session_get(session, &RES_SNAPSHOTS, source->namespace, obj_name(named), &ignored),
            BOUND_CONTENT);

        if (*content)
            set_policy(session, obj_new(&RES_SNAPSHOT_CONTENTS, NULL, content), "Delete", &ignored);
        session_delete(session, &RES_SNAPSHOTS, named, &ignored);
    }
}

bool volume_snapshots_retain(const struct volume_source *source, const json_t *volumes,
                             struct err *err)
{
    struct session *session = source->session;

    JS_EACH (volume, volumes) {
        const json_t *content =
            session_get(session, &RES_SNAPSHOT_CONTENTS, NULL, js_str(volume, "content"), err);

        if (!content || !set_policy(session, content, "Retain", err))
            return session_was_withheld(session) || err_wrap(err, "retain a volume's snapshot");
    }
    return true;
}

static bool is_of_backup(const json_t *content, const void *namespace)
{
    const char *name = js_str(content, "spec.volumeSnapshotRef.name");

    return js_is(content, "spec.volumeSnapshotRef.namespace", namespace) &&
           text_starts(name, BACKUP_PREFIX) && !names_looks_like_host(name) &&
           !obj_deleting(content);
}

static json_t *list_contents(struct session *session, const char *namespace, struct err *err)
{
    return session_list(session, &RES_SNAPSHOT_CONTENTS, NULL,
                        (struct session_query){.keep = is_of_backup, .arg = namespace}, err);
}

static bool is_unused(const json_t *backups, const json_t *claims, const char *name)
{
    JS_EACH (claim, claims)
        if (text_eq(awaited_snapshot(claim), name))
            return false;
    return catalog_snapshot_is_expired(backups, name);
}

bool volume_snapshots_prune(struct session *session, const char *namespace, const json_t *backups,
                            bool required, struct err *err)
{
    const json_t *snapshots =
        session_list(session, &RES_SNAPSHOTS, namespace, (struct session_query){LABEL_BACKUP}, err);
    const json_t *claims = snapshots ? session_list(session, &RES_CLAIMS, namespace,
                                                    (struct session_query){LABEL_TENANT}, err)
                                     : NULL;

    if (!claims)
        return required ? session->status == STATUS_NOT_FOUND : session_was_withheld(session);

    const json_t *contents = list_contents(session, namespace, err);
    if (!contents && (required || !session_was_withheld(session)))
        return false;
    JS_EACH (content, contents)
        if (is_unused(backups, claims, js_str(content, "spec.volumeSnapshotRef.name")) &&
            !(set_policy(session, content, "Delete", err) &&
              session_delete(session, &RES_SNAPSHOT_CONTENTS, content, err)) &&
            (required || !session_was_withheld(session)))
            return false;
    JS_EACH (snapshot, snapshots)
        if (is_unused(backups, claims, obj_name(snapshot)) && !obj_deleting(snapshot) &&
            !session_delete(session, &RES_SNAPSHOTS, snapshot, err))
            return false;
    return true;
}

size_t volume_snapshots_unretained(struct session *session, const char *namespace)
{
    return json_array_size(
        js_filter(list_contents(session, namespace, &(struct err){0}), POLICY, "Delete"));
}
