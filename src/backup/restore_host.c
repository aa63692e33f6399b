#include "backup/restore_host.h"

#include "spec/settings.h"
#include "sync/from_host/stand_in.h"
#include "tenant/pki/keyring.h"

#include <stdio.h>
#include <string.h>

#define VOLUMES "persistentvolumes/"

struct comparison {
    struct session *session;
    const char *namespace;
    const struct snapshot_summary *snapshot;
    json_t *volumes; /* the set of those that the host has, by their keys in the state */
    struct restore_report report;
    const char *foreign; /* an object of another tenant of this name */
    bool foreign_pods_run, has_own;
};

/* The kinds whose copies hold data, ended by a zeroed one. */
static const struct resource *data_kinds(const json_t *config)
{
    const json_t *custom = js_get(config, "toHost.customResources");
    struct resource *kinds = scratch_alloc((json_array_size(custom) + 3) * sizeof *kinds);

    kinds[0] = RES_CLAIMS;
    kinds[1] = RES_SNAPSHOTS;
    JS_EACH (rules, custom)
        kinds[2 + rules_index] = (struct resource){
            js_str(rules, "apiVersion"), js_str(rules, "kind"), settings_plural(rules), true};
    return kinds;
}

/* What the keys of a kind start with in the state. */
static const char *key_prefix(const struct resource *kind)
{
    return scratch_printf("%s/", key_join(key_namespace(kind->api_version), kind->plural));
}

static bool knows(const struct snapshot_summary *snapshot, const char *key, const char *uid)
{
    const char *known = json_string_value(json_object_get(snapshot->contents.uids, key));

    return known && (!uid || !*known || text_eq(known, uid));
}

/* `claim` may be NULL. */
static json_t *describe_volume(const char *name, const char *claim)
{
    return js_string(claim ? scratch_printf("%s %s, as the Released PersistentVolume %s",
                                            RES_CLAIMS.kind, claim, name)
                           : scratch_printf("the Released PersistentVolume %s", name));
}

static json_t *describe(const struct resource *kind, const char *key)
{
    return js_string(scratch_printf("%s %s", kind->kind, key));
}

static void compare_copy(struct comparison *comparison, const struct resource *kind,
                         const json_t *copy, const char *origin)
{
    const char *uid = obj_annotation(copy, ANNOTATION_UID);
    const char *holder = obj_annotation(copy, ANNOTATION_HOLDER);
    const char *volume = obj_annotation(copy, ANNOTATION_STAND_IN);
    const char *key = holder ? holder : origin;
    bool is_known = knows(comparison->snapshot, scratch_printf("%s%s", key_prefix(kind), key), uid);

    if (!resource_equal(kind, &RES_CLAIMS)) {
        if (!is_known)
            json_array_append(comparison->report.kept, describe(kind, key));
        return;
    }
    volume = volume ? volume : scratch_printf(VOLUME_PREFIX "%s", uid ? uid : "");
    json_object_set(comparison->volumes, scratch_printf(VOLUMES "%s", volume), json_true());
    if (!is_known && !knows(comparison->snapshot, scratch_printf(VOLUMES "%s", volume), NULL))
        json_array_append(comparison->report.kept, describe_volume(volume, key));
}

/* Data that an earlier namesake left behind does not stop the tenant that is there now. */
static bool check_same_tenant(const struct comparison *comparison, struct err *err)
{
    const char *name = comparison->snapshot->name;

    return !comparison->foreign || (comparison->has_own && !comparison->foreign_pods_run) ||
           err_set(err, ERR_INVALID,
                   "the snapshot is of another tenant named %s than the one whose %s is on the "
                   "host: their namespaces kube-system have different UIDs; to have both, make a "
                   "clone with --as-new; to replace this one and erase its volumes, run sublet "
                   "delete %s --purge first",
                   name, comparison->foreign, name);
}

static bool compare_kind(struct comparison *comparison, const struct resource *kind,
                         struct err *err)
{
    const char *name = comparison->snapshot->name;
    const char *identity = comparison->snapshot->contents.clone.old_uid;
    const struct session_query query = {.labels = scratch_printf(LABEL_TENANT "=%s", name),
                                        .metadata_only = true};
    const json_t *copies =
        session_list(comparison->session, kind, comparison->namespace, query, err);

    if (!copies && resource_equal(kind, &RES_CLAIMS))
        comparison->volumes = NULL;
    JS_EACH (copy, copies) {
        const char *origin = names_origin(name, copy);
        const char *store = obj_annotation(copy, ANNOTATION_STORE);

        if (!origin || !store)
            continue;
        if (*identity && !text_eq(store, identity)) {
            comparison->foreign_pods_run |= kind == &RES_PODS;
            if (!comparison->foreign)
                comparison->foreign = scratch_printf("%s %s", kind->kind, obj_key(copy));
            continue;
        }
        comparison->has_own = true;
        if (kind != &RES_PODS && !obj_deleting(copy) && obj_annotation(copy, ANNOTATION_UID))
            compare_copy(comparison, kind, copy, origin);
    }
    return copies || session_was_withheld(comparison->session);
}

/* See tenant/ha/shared_keys.h. */
static bool check_shared_keys(const struct comparison *comparison, struct err *err)
{
    const char *name = scratch_printf("sublet.%s.keys", comparison->snapshot->name);
    const json_t *secret =
        session_get(comparison->session, &RES_SECRETS, comparison->namespace, name, err);

    if (!secret)
        return session_was_withheld(comparison->session);
    return text_eq(keyring_origin(js_get(secret, "data")),
                   keyring_origin(comparison->snapshot->key_files)) ||
           err_set(err, ERR_INVALID,
                   "the snapshot has other keys than the host's Secret %s, which the replicas of "
                   "another tenant named %s share; to replace that tenant, pause or stop it, and "
                   "delete the Secret first",
                   obj_key(secret), comparison->snapshot->name);
}

/* The keys of a state's claims, by the keys of the volumes that were made for them. */
static json_t *claims_by_volume(const json_t *uids)
{
    const char *prefix = key_prefix(&RES_CLAIMS);
    json_t *claims = json_object();

    JS_EACH_KEY (key, uid, uids)
        if (text_starts(key, prefix))
            json_object_set(claims, scratch_printf(VOLUMES VOLUME_PREFIX "%s", js_str(uid, "")),
                            js_string(key + strlen(prefix)));
    return claims;
}

bool restore_host_check(struct session *session, const char *namespace, const json_t *config,
                        const struct snapshot_summary *snapshot, struct restore_report *report,
                        struct err *err)
{
    struct comparison comparison = {
        session, namespace, snapshot, json_object(), {json_array(), json_array()}};

    *report = comparison.report;
    if (!compare_kind(&comparison, &RES_PODS, err))
        return false;
    for (const struct resource *kind = data_kinds(config); kind->kind; kind++)
        if (!compare_kind(&comparison, kind, err))
            return false;
    JS_EACH_KEY (volume, claim,
                 comparison.volumes ? claims_by_volume(snapshot->contents.uids) : NULL)
        if (knows(snapshot, volume, NULL) && !json_object_get(comparison.volumes, volume))
            json_array_append(report->lost, describe(&RES_CLAIMS, js_str(claim, "")));
    return check_same_tenant(&comparison, err) && check_shared_keys(&comparison, err);
}

struct restore_report restore_host_infer(const json_t *config, const json_t *replaced_uids,
                                         const struct snapshot_summary *snapshot)
{
    const json_t *claims = claims_by_volume(replaced_uids);
    const json_t *known_claims = claims_by_volume(snapshot->contents.uids);
    json_t *kept = json_array();

    JS_EACH_KEY (key, uid, replaced_uids)
        if (text_starts(key, VOLUMES VOLUME_PREFIX) && !knows(snapshot, key, NULL) &&
            !json_object_get(known_claims, key))
            json_array_append(kept,
                              describe_volume(key + strlen(VOLUMES),
                                              json_string_value(json_object_get(claims, key))));
    for (const struct resource *kind = data_kinds(config) + 1; kind->kind; kind++) {
        const char *prefix = key_prefix(kind);

        JS_EACH_KEY (key, uid, replaced_uids)
            if (text_starts(key, prefix) && !knows(snapshot, key, js_str(uid, "")))
                json_array_append(kept, describe(kind, key + strlen(prefix)));
    }
    return (struct restore_report){kept};
}

static void print_list(const char *heading, const json_t *lines)
{
    if (json_array_size(lines))
        printf("%s:\n", heading);
    JS_EACH (line, lines)
        printf("  %s\n", text_one_line(js_str(line, "")));
}

void restore_host_print(const struct restore_report *report)
{
    print_list("the snapshot does not know these, and their data is kept on the host",
               report->kept);
    print_list("these get their data from the backup's volume snapshots", report->restored);
    print_list("these keep the data that they have now; to have the backup's, delete them and "
               "restore again",
               report->unchanged);
    print_list("the host no longer has the backup's volume snapshots of these",
               report->without_snapshot);
    print_list("the host no longer has the data of these, so they will be Lost", report->lost);
}
