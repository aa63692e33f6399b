#include "backup/restore_pod.h"

#include "admin/host_defaults.h"
#include "admin/preview.h"
#include "admin/rollout.h"
#include "backup/node_port.h"
#include "backup/restore_host.h"
#include "backup/spool.h"
#include "contract/pod_contract.h"
#include "model/condition.h"
#include "spec/objects.h"
#include "tenant/state/datadir.h"
#include "tenant/state/snapshot.h"

#include <stdio.h>

static bool is_own(const struct tenant_lookup *found)
{
    return text_eq(tenant_lookup_owner(found->config_map), "sublet");
}

static bool check_identity(const struct pod_restore *restore, struct err *err)
{
    const struct tenant_lookup *found = &restore->found;
    bool same_name = text_eq(found->name, restore->snapshot.name);

    if (!restore->is_clone)
        return same_name ||
               err_set(err, ERR_INVALID,
                       "the snapshot is of tenant %s; use that name, or make a clone with --as-new",
                       restore->snapshot.name);
    if (same_name || js_is(restore->snapshot.manifest, "hostNamespace", found->namespace))
        return err_set(err, ERR_INVALID, "a clone of %s needs another name and namespace",
                       restore->snapshot.name);
    return !(found->config_map || found->has_volumes) ||
           err_set(err, ERR_INVALID, "tenant %s exists; delete it, or give the clone another name",
                   found->name);
}

/* A snapshot of a tenant that `serve` ran by hand has only a version. */
static json_t *saved_settings(const struct pod_restore *restore, struct err *err)
{
    const json_t *manifest = restore->snapshot.manifest, *saved = js_get(manifest, "settings");
    json_t *given = json_is_object(saved) ? js_copy(saved) : json_object();
    json_t *checked = js_copy(given);
    struct kube_version ran;

    /* Release 0.1.0 stored URLs that serve refuses, and that must not cost anyone the data. */
    js_del(checked, "expose.url");
    if (!settings_check(checked, err)) {
        err_wrap(err, "the snapshot's settings are not for this sublet");
        return NULL;
    }
    if (kube_version_parse(js_str(manifest, "kubeVersion"), &ran) &&
        (!saved || ran.minor != settings_version(settings_complete(given)).minor)) {
        js_set_str(given, "kubeVersion", kube_version_text(ran));
        js_del(given, "apiServerImage");
    }
    js_del(given, "paused");
    /* The original has those addresses and Secrets, that place in etcd, and those backups. */
    if (restore->is_clone)
        js_del_fields(given, "expose publish etcd replicas config.backup");
    return given;
}

/* A tenant that exists keeps its settings, and goes back to the snapshot's release. */
static json_t *settle(struct pod_restore *restore, struct err *err)
{
    const struct tenant_lookup *found = &restore->found;
    json_t *saved = saved_settings(restore, err), *retained = NULL;

    if (!saved || !rollout_retained(&restore->session, found, &retained, err))
        return NULL;
    if (found->config_map && !is_own(found))
        return !js_len(restore->choice.given, "") || tenant_lookup_check_own(found, "", NULL, err)
                   ? found->settings
                   : NULL;
    if (found->config_map) {
        json_t *kept = js_copy(found->settings);

        js_copy_fields(kept, saved, "kubeVersion apiServerImage");
        /* An image refuses the keys of its configuration that it does not know. */
        if (js_get(saved, "image") && !js_is(kept, "image", js_str(saved, "image")) &&
            !js_is(restore->choice.given, "image", js_str(kept, "image")))
            js_copy_fields(kept, saved, "image config");
        saved = kept;
    } else if (retained) {
        js_copy_fields(saved, retained, "storage deletionPolicy");
    } else if (!host_defaults_learn(&restore->session, &restore->choice, err)) {
        return NULL;
    } else if (restore->choice.host_chooses_user) {
        /* The snapshot's user is of another host or namespace. */
        js_set_int(saved, "pod.user", 0);
    }
    return settle_choice(&restore->choice, settings_complete(saved), err);
}

static bool check_version(const struct pod_restore *restore, const json_t *settings,
                          struct err *err)
{
    struct kube_version ran, next = settings_version(settings);

    /* Its owner can still choose the version before it starts. */
    if (js_bool(settings, "paused") && !is_own(&restore->found))
        return true;
    return !kube_version_parse(js_str(restore->snapshot.manifest, "kubeVersion"), &ran) ||
           ran.minor == next.minor || settings_check_upgrade(ran, next, err) ||
           err_set(err, ERR_INVALID,
                   "the snapshot is of Kubernetes %s, and the tenant would run %s; use 1.%d",
                   kube_version_text(ran), kube_version_text(next), ran.minor);
}

static bool check_image_keeps_data(const struct pod_restore *restore, const json_t *settings,
                                   struct err *err)
{
    const json_t *manifest = restore->snapshot.manifest, *kept = restore->report.kept;

    return !json_array_size(kept) || js_bool(manifest, "imageKeepsData") ||
           !js_is(manifest, "settings.image", js_str(settings, "image")) ||
           err_set(err, ERR_INVALID,
                   "the tenant would run %s, a sublet that erases the data which the snapshot does "
                   "not know (%zu in all; first: %s); restore with the --image of a later release, "
                   "or delete that data first",
                   js_str(settings, "image"), json_array_size(kept),
                   js_str(json_array_get(kept, 0), ""));
}

static bool restore_new(struct pod_restore *restore, const json_t *settings, struct err *err)
{
    struct session *session = &restore->session;
    struct tenant_lookup *found = &restore->found;
    json_t *paused = js_copy(settings);

    js_set(paused, "paused", json_true());
    return rollout_apply(session, found, paused, &restore->choice, err) &&
           (restore->is_clone ||
            node_port_reclaim(session, found, restore->snapshot.manifest, err)) &&
           transfer_upload(session, found, restore->file, err) &&
           volume_restore_run(&restore->volumes, err) &&
           (js_bool(settings, "paused") || rollout_set_paused(session, found, false, err));
}

/* The next change of version is judged from this one. */
static bool record_version(struct pod_restore *restore, struct err *err)
{
    const json_t *version = js_get(restore->snapshot.manifest, "kubeVersion");

    return session_patch(&restore->session, &RES_CONFIG_MAPS, restore->found.namespace, POD_STATUS,
                         json_pack("{s{sO?}}", "data", "kubeVersion", version), err) ||
           err->kind == ERR_NOT_FOUND;
}

/* Helm and the manager know their objects by the marks that the ConfigMap has too. */
static json_t *new_claim(const struct tenant_lookup *found, const json_t *settings)
{
    json_t *claim =
        js_find(objects_make(found->name, found->namespace, settings), "kind", RES_CLAIMS.kind);

    json_object_update_missing(js_get(claim, "metadata.labels"),
                               js_get(found->config_map, "metadata.labels"));
    JS_EACH_KEY (key, value, js_get(found->config_map, "metadata.annotations"))
        if (text_starts(key, "meta.helm.sh/") || text_eq(key, ANNOTATION_VIRTUAL_CLUSTER))
            obj_set_annotation(claim, key, js_str(value, ""));
    return claim;
}

/* The tenant's pod was waiting for the claim. A second pod must follow it to its node. */
static bool await_placement(struct session *session, const struct tenant_lookup *found,
                            struct err *err)
{
    const struct poll poll = session_poll(session);
    json_t *pod;

    do {
        if (!session_find(session, &RES_PODS, found->namespace, OWN_POD, &pod, err))
            return false;
        if (!pod || js_get(pod, "spec.nodeName"))
            return true;
    } while (session_pause(&poll));
    return err_set(err, ERR_RETRY, "after --timeout pod %s has no node: %s", obj_key(pod),
                   js_str(condition_find(pod, "PodScheduled"), "message"));
}

/* Makes the claim with the data folder anew if it is gone. */
static bool ensure_claim(struct session *session, const struct tenant_lookup *found,
                         const json_t *settings, struct err *err)
{
    json_t *claim, *pod;

    if (!session_find(session, &RES_CLAIMS, found->namespace, OWN_NAME, &claim, err) ||
        !session_find(session, &RES_PODS, found->namespace, OWN_POD, &pod, err))
        return false;
    if (claim && !obj_deleting(claim))
        return !js_is(claim, "status.phase", "Lost") ||
               err_set(err, ERR_INVALID,
                       "the tenant's claim %s has lost its volume; delete the claim, and restore "
                       "again",
                       obj_key(claim));
    /* Nothing that is saved there would last. */
    if (claim && js_get(pod, "spec.nodeName") && !obj_deleting(pod))
        return err_set(err, ERR_INVALID,
                       "the tenant's claim %s is being deleted, and goes with its pod; take a "
                       "snapshot if you want its state, delete pod " OWN_POD ", and restore again",
                       obj_key(claim));
    session_progress("the tenant's claim is gone, so it gets a new one");
    return session_remove(session, &RES_CLAIMS, claim, err) &&
           session_apply(session, &RES_CLAIMS, new_claim(found, settings), err) &&
           await_placement(session, found, err);
}

static bool restore_in_place(struct pod_restore *restore, const json_t *settings, struct err *err)
{
    struct session *session = &restore->session;
    struct tenant_lookup *found = &restore->found;
    json_t *pod;

    if (!ensure_claim(session, found, settings, err) ||
        (is_own(found) && !rollout_check(session, found, settings, &restore->choice, err)))
        return false;
    preview_changes(found, settings);
    return volume_restore_run(&restore->volumes, err) &&
           transfer_upload(session, found, restore->file, err) &&
           session_find(session, &RES_PODS, found->namespace, OWN_POD, &pod, err) &&
           (!is_own(found) || rollout_apply(session, found, settings, &restore->choice, err)) &&
           session_remove(session, &RES_PODS, pod, err) && (pod || record_version(restore, err));
}

/* Whoever could act in the tenant's namespace can have written the snapshot, and with it the image
 * that would run with rights in the namespace that it names. */
static bool check_named_namespace(struct session *session, const struct tenant_lookup *found,
                                  struct err *err)
{
    const struct session_query query = {
        .fields = scratch_printf("metadata.name=%s", found->namespace), .metadata_only = true};
    const json_t *namespaces = session_list(session, &RES_NAMESPACES, NULL, query, err);
    const json_t *namespace = json_array_get(namespaces, 0);

    /* Without rights across the host, a restore reaches only the caller's own namespaces. */
    if (!namespaces)
        return session->status == STATUS_FORBIDDEN;
    return !namespace || objects_is_made_for(namespace, found->name) ||
           err_set(err, ERR_INVALID,
                   "the snapshot names the namespace %s, which was not made for tenant %s; to "
                   "restore it there, add -n %s",
                   found->namespace, found->name, found->namespace);
}

/* A tenant that was deleted goes back where it was, unless -n says otherwise. */
static bool choose_namespace(struct pod_restore *restore, struct err *err)
{
    struct tenant_lookup *found = &restore->found;
    const json_t *manifest = restore->snapshot.manifest;

    if (js_is(manifest, "hostNamespace", DATADIR_NO_HOST))
        return err_set(err, ERR_INVALID,
                       "the snapshot is of a tenant with nodes of its own; restore it with "
                       "--data-dir");
    if (found->config_map || found->has_volumes || restore->is_clone ||
        restore->session.namespace || js_is(manifest, "hostNamespace", found->namespace))
        return true;
    restore->session.namespace = js_str(manifest, "hostNamespace");
    return settings_check_namespace(restore->session.namespace, err) &&
           tenant_lookup_read(&restore->session, found->name, found, err) &&
           (found->config_map || found->has_volumes ||
            check_named_namespace(&restore->session, found, err));
}

static bool finish(struct pod_restore *restore, const json_t *settings, struct err *err)
{
    const struct tenant_lookup *found = &restore->found;

    restore_host_print(&restore->report);
    if (js_bool(settings, "paused")) {
        printf("tenant %s is paused, and takes the snapshot's state when it is resumed\n",
               found->name);
        return true;
    }
    if (!rollout_finish(&restore->session, found, err))
        return false;
    printf("restored tenant %s (%zu objects) on Kubernetes %s\n", found->name,
           restore->snapshot.contents.keys, kube_version_text(settings_version(settings)));
    if (transfer_can_undo(&restore->session, found))
        printf("to go back to the state that it replaced, run: sublet restore %s%s --undo\n",
               found->name, tenant_lookup_flag(found));
    return true;
}

static bool plan_volumes(struct pod_restore *restore, struct err *err)
{
    restore->volumes =
        (struct volume_restore){&restore->session, restore->found.name, restore->found.namespace,
                                &restore->snapshot, restore->is_clone};
    return restore->without_volumes ||
           volume_restore_plan(&restore->volumes, &restore->report, err);
}

static bool restore_file(struct pod_restore *restore, struct err *err)
{
    const struct tenant_lookup *found = &restore->found;

    if (!snapshot_inspect(restore->file, &restore->snapshot, err) ||
        !check_identity(restore, err) ||
        !snapshot_check_servable(&restore->snapshot, restore->is_clone, err) ||
        !choose_namespace(restore, err))
        return false;

    const json_t *settings = settle(restore, err);
    if ((settings && !settings_have_claim(settings)) ||
        (found->settings && !settings_have_claim(found->settings)))
        return err_set(err, ERR_INVALID,
                       "a restore needs replicas: 1; set that, restore, and raise it again");
    return settings && check_version(restore, settings, err) &&
           (restore->is_clone ||
            restore_host_check(&restore->session, found->namespace, settings_config(settings),
                               &restore->snapshot, &restore->report, err)) &&
           check_image_keeps_data(restore, settings, err) && plan_volumes(restore, err) &&
           (found->config_map ? restore_in_place : restore_new)(restore, settings, err) &&
           finish(restore, settings, err);
}

bool restore_pod(struct pod_restore *restore, const char *name, struct err *err)
{
    AUTO_SPOOL struct spool spool = {0};
    struct tenant_lookup *found = &restore->found;

    if (!tenant_lookup_read(&restore->session, name, found, err))
        return false;
    if (restore->file)
        return restore_file(restore, err);
    if (!found->config_map)
        return tenant_lookup_not_found(found, err);
    if (!spool_open(&spool, err))
        return false;
    restore->file = spool.file;
    return transfer_download(&restore->session, found, restore->kept, spool.file, err) &&
           restore_file(restore, err);
}
