#include "cli/checks.h"
#include "cli/command.h"
#include "model/config.h"
#include "tenant/snapshot.h"

#include <stdio.h>

static const struct flag flags[] = {
    {"data-dir", "DIR", "A new folder, or the stopped tenant's own", .required = true},
    {"as-new", NULL, "Make a clone, with an identity and keys of its own"},
    {"name", "NAME", "The clone's name"},
    {"host-namespace", "NS", "Host namespace for its pods (default: as before, or sublet-NAME)"},
    {"etcd-servers", "URLS", "Put the state in this etcd (default: in the built-in store)"},
    {"overwrite", NULL, "Replace keys that an earlier tenant of this name left in etcd"},
    {"config", "FILE", "The one for serve, if it has --etcd-* flags for the API server"},
    {0},
};

static bool run(const struct args *args, struct err *err)
{
    struct restore_options options = {
        .file = args->operands[0],
        .data_dir = flags_get(args, "data-dir"),
        .clone_name = flags_get(args, "name"),
        .host_namespace = flags_get(args, "host-namespace"),
        .etcd_servers = flags_get(args, "etcd-servers"),
        .overwrite = text_eq(flags_get(args, "overwrite"), "true"),
    };
    struct snapshot_summary summary;

    if (text_eq(flags_get(args, "as-new"), "true") != (options.clone_name != NULL))
        return err_set(err, ERR_USAGE, "give --as-new and --name together");
    if (!check_tenant_names(args, err) || !check_etcd_servers(args, err))
        return false;
    options.config = config_load(flags_get(args, "config"), err);
    if (!options.config || !snapshot_restore(&options, &summary, err))
        return false;
    printf("restored tenant %s (%zu objects) to %s, on %s\n", summary.name, summary.keys,
           options.data_dir, options.etcd_servers ? "etcd" : "the built-in store");
    return true;
}

const struct command restore_command = {
    .name = "restore",
    .summary = "Bring a tenant back from a snapshot, or clone it",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet restore --data-dir green --as-new --name green blue.tar.zst",
    .run = run,
};
