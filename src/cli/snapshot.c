#include "tenant/snapshot.h"
#include "base/file.h"
#include "cli/checks.h"
#include "cli/command.h"
#include "cli/spool.h"
#include "cli/transfer.h"
#include "tenant/changeover.h"

#include <stdio.h>
#include <unistd.h>

static const struct flag flags[] = {
    {"before-upgrade", NULL, "Fetch the snapshot that its last upgrade took, and take none"},
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {"data-dir", "DIR", "In place of NAME: the data folder of a tenant that serve runs"},
    {"etcd-servers", "URLS", "With --data-dir, on etcd (default: those that it last used)"},
    {"settings", "FILE", "With --data-dir: the settings of its pod, to go in the snapshot"},
    {0},
};

static bool save_by_name(const struct args *args, const char *file,
                         struct snapshot_summary *summary, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct found found;

    return session_open_timed(&session, args, err) &&
           found_tenant(&session, args->operands[0], &found, err) &&
           transfer_download(&session, &found, flags_get(args, "before-upgrade"), file, err) &&
           snapshot_inspect(file, summary, err);
}

static bool save_folder(const struct args *args, const char *file, struct snapshot_summary *summary,
                        struct err *err)
{
    const struct snapshot_request request = {flags_get(args, "data-dir"), file,
                                             flags_get(args, "etcd-servers"),
                                             flags_get(args, "settings")};

    if (!flags_get(args, "before-upgrade"))
        return snapshot_take(&request, summary, err);

    const char *kept = changeover_last_snapshot(request.data_dir, request.settings_path, err);
    return kept && snapshot_inspect(kept, summary, err) && file_copy(kept, file, err);
}

static bool check_form(const struct args *args, struct err *err)
{
    bool by_name = !flags_get(args, "data-dir");

    if (args->operand_count != 1U + by_name)
        return err_set(err, ERR_USAGE, "expected NAME FILE, or --data-dir DIR FILE");
    return by_name ? check_absent(args, "etcd-servers settings", "--data-dir", err)
                   : check_absent(args, "kubeconfig context namespace", "a NAME", err) &&
                         check_etcd_servers(args, err);
}

static bool run(const struct args *args, struct err *err)
{
    const char *file = args->operands[args->operand_count - 1];
    bool to_stdout = text_eq(file, "-");
    AUTO_SPOOL struct spool spool = {0};
    struct snapshot_summary summary;

    if (!check_form(args, err))
        return false;
    if (to_stdout && isatty(STDOUT_FILENO))
        return err_set(err, ERR_USAGE, "a snapshot holds keys, and is not for a terminal");
    if ((to_stdout && !spool_open(&spool, err)) ||
        !(flags_get(args, "data-dir") ? save_folder : save_by_name)(
            args, to_stdout ? spool.file : file, &summary, err))
        return false;
    if (to_stdout)
        return file_copy(spool.file, "-", err);
    printf("saved tenant %s (%zu objects) to %s\n", summary.name, summary.keys, file);
    return true;
}

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "Save a tenant's state and keys in one file, also while it runs",
    .operands = "[NAME] FILE",
    .min_operands = 1,
    .max_operands = 2,
    .flags = flags,
    .example = "sublet snapshot blue blue.tar.zst\n"
               "  sublet snapshot --data-dir blue blue.tar.zst",
    .run = run,
};
