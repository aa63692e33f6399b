#include "backup/transfer.h"

#include "admin/rollout.h"
#include "backup/exec.h"
#include "backup/node_port.h"
#include "base/file.h"
#include "contract/pod_contract.h"
#include "model/pod.h"
#include "proc/process.h"
#include "spec/objects.h"
#include "tenant/state/room.h"
#include "tenant/state/snapshot.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define DATA_DIR_FLAG ("--data-dir=" POD_DATA_DIR)
#define SUBLET(verb, ...) COMMAND((POD_PROGRAM), verb, DATA_DIR_FLAG, __VA_ARGS__)

bool transfer_is_kept(struct kept_snapshot kept)
{
    return kept.before_upgrade || kept.restores_back;
}

static bool run_in_holder(struct session *session, const struct tenant_lookup *found,
                          const json_t *own_pod, struct exec *exec, struct err *err)
{
    json_t *wanted = objects_holder(found->namespace, found->settings);
    json_t *claim;
    struct err later;

    if (!session_find(session, &RES_CLAIMS, found->namespace, OWN_NAME, &claim, err))
        return false;
    if (!claim || obj_deleting(claim))
        return err_set(err, ERR_NOT_FOUND,
                       "the claim with the state of tenant %s is gone, or being deleted; run: "
                       "sublet restore %s%s FILE",
                       found->name, found->name, tenant_lookup_flag(found));
    /* The volume can be on one node at a time. */
    js_copy_fields(wanted, own_pod, "spec.nodeName");
    obj_set_controller(wanted, found->config_map);
    js_del(json_array_get(js_get(wanted, "metadata.ownerReferences"), 0), "blockOwnerDeletion");
    session_progress("the tenant does not run, so a pod " OWN_HOLDER " opens its volume");
    if (!session_remove(session, &RES_PODS, wanted, err))
        return false;

    const json_t *holder = session_create(session, &RES_PODS, wanted, err);
    exec->pod = OWN_HOLDER;

    bool ok = holder && rollout_await(session, found, true, err) && exec_run(session, exec, err);
    return session_remove(session, &RES_PODS, holder, ok ? err : &later) && ok;
}

static bool is_serving(const json_t *pod)
{
    return pod_is_ready(pod) && !obj_deleting(pod);
}

bool transfer_run(struct session *session, const struct tenant_lookup *found, const json_t *own_pod,
                  struct exec exec, struct err *err)
{
    exec.namespace = found->namespace;
    exec.pod = obj_name(own_pod);
    exec.container = OWN_NAME;
    if (!is_serving(own_pod) && !settings_have_claim(found->settings))
        return err_set(err, ERR_FAILED, "no replica of tenant %s is ready; resume it, or wait",
                       found->name);
    return is_serving(own_pod) ? exec_run(session, &exec, err)
                               : run_in_holder(session, found, own_pod, &exec, err);
}

/* Then the data folder has them, while the mounted file may be a minute behind. */
static bool has_recorded_settings(struct session *session, const struct tenant_lookup *found)
{
    const json_t *status =
        session_get(session, &RES_CONFIG_MAPS, found->namespace, POD_STATUS, &(struct err){0});

    return js_is(js_get(status, "data"), POD_STATUS_SETTINGS,
                 objects_settings_digest(found->config_map));
}

static bool download(struct session *session, const struct tenant_lookup *found,
                     struct kept_snapshot kept, int fd, struct err *err)
{
    json_t *command = SUBLET("snapshot", "-"), *pod;

    if (!session_find(session, &RES_PODS, found->namespace, tenant_lookup_pod(session, found), &pod,
                      err))
        return false;
    if (kept.before_upgrade)
        js_add_str(command, "--before-upgrade");
    if (kept.restores_back)
        json_array_extend(command, json_pack("[ss]", "--before-restore",
                                             scratch_printf("--back=%d", (int)kept.restores_back)));
    /* A tenant that serves may have settings that are newer than its last start. In one that does
     * not, they may show an upgrade that never began. */
    if (kept.before_upgrade ? !is_serving(pod)
                            : is_serving(pod) && !has_recorded_settings(session, found))
        js_add_str(command, "--settings=" OWN_FOLDER "/" OWN_SETTINGS_KEY);
    return transfer_run(session, found, pod,
                        (struct exec){.command = command, .input = -1, .output = fd}, err) &&
           (!fsync(fd) || err_errno(err, "write the snapshot"));
}

bool transfer_download(struct session *session, const struct tenant_lookup *found,
                       struct kept_snapshot kept, const char *file, struct err *err)
{
    char *draft = scratch_printf("%s.XXXXXX", file);
    struct snapshot_summary summary;
    struct stat status;

    if (lstat(file, &status) == 0 && !S_ISREG(status.st_mode))
        return err_set(err, ERR_INVALID, "%s is not a regular file", file);

    AUTO_FD int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return err_errno(err, "write %s", file);

    bool ok = download(session, found, kept, fd, err) && snapshot_inspect(draft, &summary, err) &&
              node_port_record(session, found, draft, err) && file_move(draft, file, err);
    unlink(draft);
    return ok;
}

bool transfer_upload(struct session *session, const struct tenant_lookup *found, const char *file,
                     struct err *err)
{
    json_t *command = SUBLET("restore", "-", "--at-next-start"), *pod;
    AUTO_FD int fd = open(file, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return err_errno(err, "read %s", file);
    return session_find(session, &RES_PODS, found->namespace, OWN_POD, &pod, err) &&
           transfer_run(session, found, pod,
                        (struct exec){.command = command, .input = fd, .output = -1}, err);
}

/* A tenant that does not serve is not asked, and passes. */
static bool try_snapshot(struct session *session, const struct tenant_lookup *found,
                         json_t *command, struct err *err)
{
    json_t *pod;

    js_add_str(command, "--dry-run");
    return session_find(session, &RES_PODS, found->namespace, OWN_POD, &pod, err) &&
           (!is_serving(pod) ||
            transfer_run(session, found, pod,
                         (struct exec){.command = command, .input = -1, .output = -1}, err));
}

bool transfer_can_undo(struct session *session, const struct tenant_lookup *found)
{
    return try_snapshot(session, found, SUBLET("snapshot", "-", "--before-restore"),
                        &(struct err){0});
}

bool transfer_is_same_release(const json_t *a, const json_t *b)
{
    return text_eq(settings_image(a), settings_image(b)) &&
           text_eq(settings_apiserver_image(a), settings_apiserver_image(b));
}

bool transfer_check_upgrade(struct session *session, const struct tenant_lookup *found,
                            const json_t *settings, struct err *err)
{
    const json_t *before = found->settings;

    if (!before || !settings_have_claim(before) || transfer_is_same_release(before, settings) ||
        try_snapshot(session, found, SUBLET("snapshot", (POD_DATA_DIR "/" POD_UPGRADE_SNAPSHOT)),
                     err))
        return true;
    if (text_starts(err->text, ROOM_LACKING))
        return err_set(err, err->kind, "%s with: sublet create %s%s --storage-size", err->text,
                       found->name, tenant_lookup_flag(found));
    /* An upgrade needs no right to exec, and may be the cure for a release that fails here. */
    session_progress("cannot tell whether its volume has room for a snapshot: %s", err->text);
    return true;
}
