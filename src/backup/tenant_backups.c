#include "backup/tenant_backups.h"

#include "backup/catalog.h"
#include "backup/exec.h"
#include "backup/spool.h"
#include "base/file.h"
#include "contract/own_objects.h"
#include "contract/pod_contract.h"
#include "model/pod.h"
#include "proc/process.h"

#include <fcntl.h>

enum {
    MAX_OUTPUT_SIZE = 64 << 20
};

/* `*pod` is NULL unless one serves. */
static bool find_pod(struct session *session, const struct tenant_lookup *found, json_t **pod,
                     struct err *err)
{
    if (!js_get(found->settings, "config.backup"))
        return err_set(err, ERR_INVALID, "tenant %s has no backups; set config.backup.url",
                       found->name);
    if (!session_find(session, &RES_PODS, found->namespace, tenant_lookup_pod(session, found), pod,
                      err))
        return false;
    if (!pod_is_ready(*pod) || obj_deleting(*pod))
        *pod = NULL;
    return true;
}

/* `flag` may be NULL. */
static json_t *ask_pod(struct session *session, const json_t *pod, const char *flag,
                       struct err *err)
{
    AUTO_SPOOL struct spool spool = {0};
    AUTO_BUF struct buf output = {0};

    if (!spool_open(&spool, err))
        return NULL;

    AUTO_FD int fd = open(spool.file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    const struct exec exec = {
        obj_namespace(pod),
        obj_name(pod),
        OWN_NAME,
        COMMAND((POD_PROGRAM), "backups", ("--data-dir=" POD_DATA_DIR), "--output=json", flag),
        .input = -1,
        .output = fd};
    return (fd >= 0 || err_errno(err, "write %s", spool.file)) && exec_run(session, &exec, err) &&
                   file_read(spool.file, MAX_OUTPUT_SIZE, &output, err)
               ? js_parse(buf_str(&output), output.len, err)
               : NULL;
}

json_t *tenant_backups_list(struct session *session, const struct tenant_lookup *found,
                            struct err *err)
{
    const json_t *config = js_get(found->settings, "config.backup");
    const char *secret = js_str(config, "secret");
    struct s3_access access;
    json_t *pod;

    if (!find_pod(session, found, &pod, err))
        return NULL;
    if (pod)
        return ask_pod(session, pod, NULL, err);
    if (!(*secret ? s3_access_from_secret(&access, session, found->namespace, secret, err)
                  : s3_access_from_environment(&access, err)))
        return NULL;
    return catalog_list(&access,
                        catalog_folder(js_str(config, "url"), found->namespace, found->name), err);
}

json_t *tenant_backups_take(struct session *session, const struct tenant_lookup *found,
                            struct err *err)
{
    json_t *pod;

    if (!find_pod(session, found, &pod, err))
        return NULL;
    if (!pod)
        return err_null(err, ERR_FAILED,
                        "tenant %s does not run; resume it, or save its state with sublet snapshot",
                        found->name);
    return ask_pod(session, pod, "--now", err);
}
