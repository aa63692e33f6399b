#include "base/file.h"
#include "cli/checks.h"
#include "cli/choices.h"
#include "cli/command.h"
#include "cli/etcd_flags.h"
#include "cli/revive.h"
#include "cli/session.h"
#include "cli/spool.h"
#include "model/config.h"
#include "tenant/changeover.h"
#include "tenant/snapshot.h"

#include <stdio.h>

#define NEED_FOLDER                                                                                \
    "name host-namespace etcd-servers etcd-cafile etcd-certfile etcd-keyfile etcd-prefix "         \
    "overwrite config at-next-start"
#define NEED_NAME                                                                                  \
    "before-upgrade file kube-version image apiserver-image registry storage-class storage-size "  \
    "sleep-after ttl expose deletion-policy kubeconfig context namespace"

static const struct flag flags[] = {
    {"as-new", NULL, "Make a clone, with an identity and keys of its own"},
    {"before-upgrade", NULL, "In place of FILE: go back to before the last upgrade"},
    SETTINGS_FLAGS,
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {"data-dir", "DIR", "In place of NAME, and for the flags below: a folder for serve"},
    {"at-next-start", NULL, "Only keep the snapshot there, for the tenant's pod to restore"},
    {"name", "NAME", "The clone's name"},
    {"host-namespace", "NS", "Host namespace for its pods (default: as before, or sublet-NAME)"},
    {"etcd-servers", "URLS", "Put the state in this etcd (default: in the built-in store)"},
    ETCD_FLAGS,
    {"overwrite", NULL, "Replace keys that an earlier tenant of this name left in etcd"},
    {"config", "FILE", "The one for serve, if it has --etcd-* flags for the API server"},
    {0},
};

static bool restore_folder(const struct args *args, const char *file, struct err *err)
{
    struct restore_options options = {
        .file = file,
        .data_dir = flags_get(args, "data-dir"),
        .clone_name = flags_get(args, "name"),
        .host_namespace = flags_get(args, "host-namespace"),
        .etcd_servers = flags_get(args, "etcd-servers"),
        .overwrite = text_eq(flags_get(args, "overwrite"), "true"),
    };
    struct snapshot_summary summary;

    if (text_eq(flags_get(args, "as-new"), "true") != (options.clone_name != NULL))
        return err_set(err, ERR_USAGE, "give --as-new and --name together");
    if (!check_tenant_names(args, err) || !etcd_flags_read(args, &options.etcd, err))
        return false;
    options.config = config_load(flags_get(args, "config"), err);
    if (!options.config || !snapshot_restore(&options, &summary, err))
        return false;
    printf("restored tenant %s (%zu objects) to %s, on %s\n", summary.name, summary.keys,
           options.data_dir, options.etcd_servers ? "etcd" : "the built-in store");
    return true;
}

static bool check_form(const struct args *args, struct err *err)
{
    bool by_name = !flags_get(args, "data-dir");

    if (!check_absent(args, by_name ? NEED_FOLDER : NEED_NAME, by_name ? "--data-dir" : "a NAME",
                      err))
        return false;
    return args->operand_count == 1U + (by_name && !flags_get(args, "before-upgrade")) ||
           err_set(err, ERR_USAGE,
                   "expected NAME FILE, NAME --before-upgrade, or --data-dir DIR FILE");
}

static bool run(const struct args *args, struct err *err)
{
    const char *file = args->operands[args->operand_count - 1];
    AUTO_SPOOL struct spool spool = {0};

    if (!check_form(args, err))
        return false;
    if (flags_get(args, "before-upgrade"))
        return revive_tenant(args, NULL, err);
    if (flags_get(args, "at-next-start"))
        return changeover_stage(flags_get(args, "data-dir"), file, err);
    if (text_eq(file, "-")) {
        if (!spool_open(&spool, err) || !file_copy("-", spool.file, err))
            return false;
        file = spool.file;
    }
    return (flags_get(args, "data-dir") ? restore_folder : revive_tenant)(args, file, err);
}

const struct command restore_command = {
    .name = "restore",
    .summary = "Bring a tenant back from a snapshot, or clone it",
    .operands = "[NAME] FILE",
    .min_operands = 1,
    .max_operands = 2,
    .flags = flags,
    .example = "sublet restore blue blue.tar.zst\n"
               "  sublet restore --data-dir green --as-new --name green blue.tar.zst",
    .run = run,
};
