#include "admin/pod_log.h"
#include "backup/transfer.h"
#include "base/clock.h"
#include "base/yaml.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/local.h"
#include "contract/own_objects.h"
#include "contract/pod_contract.h"
#include "inspect/log_files.h"
#include "proc/process.h"
#include "spec/settings.h"
#include "tenant/state/datadir.h"

#include <string.h>
#include <unistd.h>

#define AUDIT_KEY "apiServer.audit"

static const struct flag flags[] = {
    {"source", "LOG", "sublet, apiserver, audit, scheduler or controller-manager", "sublet",
     .letter = 's', .choices = "sublet apiserver audit scheduler controller-manager"},
    {"follow", NULL, "Keep printing new lines", .letter = 'f'},
    {"tail", "N", "Start with only the last N lines"},
    {"previous", NULL, "sublet's log from before its container last restarted", .letter = 'p'},
    {"replica", "N", "Of the pod sublet-N (default: one that is ready)"},
    {"data-dir", "DIR", "The data folder of a tenant that is served by hand"},
    {"config", "FILE", "With --data-dir: its configuration, if that moves the audit log"},
    {"until-eof", NULL, "With --data-dir and --follow: stop when stdin ends"},
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

struct request {
    const char *name, *source;
    int64_t tail, replica; /* -1 if not given */
    bool follow;
};

static const char *file_of(const struct request *request, const char *data_dir, const char *config,
                           struct err *err)
{
    struct yaml_tree tree = {0};

    if (!text_eq(request->source, "audit"))
        return scratch_printf("%s/log/kube-%s.log", data_dir, request->source);
    if (config && !yaml_read(&tree, config, err))
        return NULL;

    const char *moved = js_str(tree.root, AUDIT_KEY ".path");
    if (text_eq(moved, "-"))
        return err_null(err, ERR_INVALID, "the audit log is in that of --source apiserver");
    return *moved ? moved : scratch_printf("%s/log/audit.log", data_dir);
}

static bool from_folder(const struct args *args, const struct request *request,
                        const struct local_tenant *local, struct err *err)
{
    const char *config = flags_get(args, "config") ? flags_get(args, "config") : local->config;
    const json_t *identity =
        datadir_read_json(scratch_printf("%s/" DATADIR_IDENTITY, local->data_dir));

    if (identity && !js_is(identity, "name", request->name))
        return err_set(err, ERR_INVALID, "%s belongs to tenant %s, not %s", local->data_dir,
                       js_str(identity, "name"), request->name);
    if (text_eq(request->source, "sublet"))
        return err_set(err, ERR_INVALID,
                       "tenant %s is served by hand, so sublet's log is the stderr of its serve; "
                       "choose another log with --source",
                       request->name);

    const struct log_files log = {file_of(request, local->data_dir, config, err), request->tail,
                                  request->follow,
                                  flags_get(args, "until-eof") ? STDIN_FILENO : -1};
    if (log.path && log_files_copy(&log, STDOUT_FILENO, err))
        return true;
    if (log.path && err->kind == ERR_NOT_FOUND)
        err_wrap(err, "tenant %s has no %s log%s", request->name, request->source,
                 text_eq(request->source, "audit") ? ", which needs " AUDIT_KEY ".rules" : "");
    return false;
}

/* The files are on the tenant's volume, so the sublet in its pod reads them. */
static bool from_volume(struct session *session, const struct request *request,
                        const struct tenant_lookup *found, const json_t *pod, struct err *err)
{
    const json_t *status = js_find(js_get(pod, "status.containerStatuses"), "name", OWN_NAME);
    bool runs = js_get(status, "state.running") && !obj_deleting(pod);
    json_t *command =
        COMMAND((POD_PROGRAM), "logs", found->name, ("--data-dir=" POD_DATA_DIR),
                ("--config=" OWN_FOLDER "/" OWN_CONFIG_KEY), "--source", request->source);
    struct exec exec = {found->namespace, obj_name(pod), OWN_NAME, command, -1, STDOUT_FILENO};

    if (request->tail >= 0)
        process_add_arg(command, "--tail=%d", (int)request->tail);
    /* A runtime leaves the command running when its client goes, but it does close its stdin. */
    if (request->follow && runs) {
        json_array_extend(command, COMMAND("--follow", "--until-eof"));
        exec.holds_input_open = true;
        session->timeout = POD_LOG_FOLLOW_TIMEOUT;
    }
    if (!runs && !settings_have_claim(found->settings))
        return err_set(err, ERR_FAILED,
                       "that replica of tenant %s does not run, so its files cannot be read; its "
                       "last error is in: sublet logs %s%s",
                       found->name, found->name, tenant_lookup_flag(found));
    if (runs ? exec_run(session, &exec, err) : transfer_run(session, found, pod, exec, err))
        return true;
    if (text_starts(err->text, "unknown command"))
        err_set(err, ERR_FAILED, "the image of tenant %s is too old to read that log; upgrade it",
                found->name);
    return false;
}

static bool from_pod(const struct args *args, const struct request *request, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct tenant_lookup found;
    json_t *pod;

    if (!session_open_timed(&session, args, err) ||
        !tenant_lookup_require(&session, request->name, &found, err))
        return false;
    if (request->replica >= js_int(found.settings, "replicas"))
        return flags_reject(
            args, "replica",
            scratch_printf("below %d for this tenant", (int)js_int(found.settings, "replicas")),
            err);

    const char *name = request->replica < 0 ? tenant_lookup_pod(&session, &found)
                                            : scratch_printf(OWN_NAME "-%d", (int)request->replica);
    if (!session_find(&session, &RES_PODS, found.namespace, name, &pod, err))
        return false;
    if (request->replica < 0 && js_int(found.settings, "replicas") > 1)
        session_progress("this is the log of %s; choose another with --replica", name);
    if (!text_eq(request->source, "sublet"))
        return from_volume(&session, request, &found, pod, err);
    if (!pod)
        return err_set(err, ERR_NOT_FOUND, "tenant %s %s, and sublet's log goes with its pod",
                       found.name, js_bool(found.settings, "paused") ? "is paused" : "has no pod");
    return pod_log_print(
        &session,
        &(struct pod_log){pod, request->tail, request->follow, flags_get(args, "previous")}, err);
}

static bool run(const struct args *args, struct err *err)
{
    struct request request = {args->operands[0], flags_get(args, "source"), -1, -1,
                              flags_get(args, "follow")};
    struct local_tenant local = {flags_get(args, "data-dir")};
    bool names_host =
        flags_get(args, "namespace") || flags_get(args, "kubeconfig") || flags_get(args, "context");

    if (!flags_count(args, "tail", 0, INT32_MAX, &request.tail, err) ||
        !flags_count(args, "replica", 0, INT32_MAX, &request.replica, err) ||
        (!text_eq(request.source, "sublet") &&
         !check_absent(args, "previous", "--source sublet", err)) ||
        (!local.data_dir && !check_absent(args, "config until-eof", "--data-dir", err)) ||
        (!local.data_dir && !names_host && !local_find(request.name, NULL, &local, err)))
        return false;
    return local.data_dir ? from_folder(args, &request, &local, err)
                          : from_pod(args, &request, err);
}

const struct command logs_command = {
    .name = "logs",
    .summary = "Print sublet's log, the API server's or the audit log, without waking the tenant",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet logs blue --source audit --tail 100 --follow",
    .run = run,
};
