#include "cli/transfer.h"

#include "base/file.h"
#include "cli/await.h"
#include "cli/exec.h"
#include "cli/sweep.h"
#include "manager/objects.h"
#include "model/pod.h"
#include "model/pod_contract.h"
#include "tenant/snapshot.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool run_in_holder(struct session *session, const struct found *found, const json_t *own_pod,
                          struct exec *exec, struct err *err)
{
    json_t *wanted = objects_holder(found->namespace, found->settings);
    struct err later;

    /* The volume can be on one node at a time. */
    js_copy_fields(wanted, own_pod, "spec.nodeName");
    obj_set_controller(wanted, found->config_map);
    js_del(json_array_get(js_get(wanted, "metadata.ownerReferences"), 0), "blockOwnerDeletion");
    session_progress("the tenant does not run, so a pod " OWN_HOLDER " opens its volume");
    if (!sweep_object(session, &RES_PODS, wanted, err))
        return false;

    const json_t *holder = session_create(session, &RES_PODS, wanted, err);
    exec->pod = OWN_HOLDER;

    bool ok = holder && await_holder(session, found, err) && exec_run(session, exec, err);
    return sweep_object(session, &RES_PODS, holder, ok ? err : &later) && ok;
}

static bool is_serving(const json_t *pod)
{
    return pod_is_ready(pod) && !obj_deleting(pod);
}

static bool run(struct session *session, const struct found *found, const json_t *own_pod,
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

static json_t *sublet(const char *verb)
{
    return json_pack("[ssss]", POD_PROGRAM, verb, "--data-dir=" POD_DATA_DIR, "-");
}

static bool download(struct session *session, const struct found *found, bool before_upgrade,
                     int fd, struct err *err)
{
    json_t *command = sublet("snapshot"), *pod;

    if (!session_find(session, &RES_PODS, found->namespace, found_pod(session, found), &pod, err))
        return false;
    if (before_upgrade)
        json_array_append(command, js_string("--before-upgrade"));
    /* A tenant that serves may have settings that are newer than its last start. In one that does
     * not, they may show an upgrade that never began. */
    if (before_upgrade != is_serving(pod))
        json_array_append(command, js_string("--settings=" OWN_FOLDER "/" OWN_SETTINGS_KEY));
    return run(session, found, pod, (struct exec){.command = command, .input = -1, .output = fd},
               err) &&
           (!fsync(fd) || err_errno(err, "write the snapshot"));
}

bool transfer_download(struct session *session, const struct found *found, bool before_upgrade,
                       const char *file, struct err *err)
{
    char *draft = scratch_printf("%s.XXXXXX", file);
    struct snapshot_summary summary;
    struct stat status;

    if (lstat(file, &status) == 0 && !S_ISREG(status.st_mode))
        return err_set(err, ERR_INVALID, "%s is not a regular file", file);

    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return err_errno(err, "write %s", file);

    bool ok = download(session, found, before_upgrade, fd, err) &&
              snapshot_inspect(draft, &summary, err) && file_move(draft, file, err);
    close(fd);
    unlink(draft);
    return ok;
}

bool transfer_upload(struct session *session, const struct found *found, const char *file,
                     struct err *err)
{
    json_t *command = sublet("restore"), *pod;
    int fd = open(file, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return err_errno(err, "read %s", file);
    json_array_append(command, js_string("--at-next-start"));

    bool ok =
        session_find(session, &RES_PODS, found->namespace, OWN_POD, &pod, err) &&
        run(session, found, pod, (struct exec){.command = command, .input = fd, .output = -1}, err);
    close(fd);
    return ok;
}
