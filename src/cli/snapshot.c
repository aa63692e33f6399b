#include "tenant/snapshot.h"
#include "cli/checks.h"
#include "cli/command.h"

#include <stdio.h>

static const struct flag flags[] = {
    {"data-dir", "DIR", "The tenant's data folder", .required = true},
    {"etcd-servers", "URLS", "For a tenant on etcd (default: those that it last used)"},
    {0},
};

static bool run(const struct args *args, struct err *err)
{
    struct snapshot_summary summary;

    if (!check_etcd_servers(args, err) ||
        !snapshot_take(flags_get(args, "data-dir"), flags_get(args, "etcd-servers"),
                       args->operands[0], &summary, err))
        return false;
    printf("saved tenant %s (%zu objects) to %s\n", summary.name, summary.keys, args->operands[0]);
    return true;
}

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "Save a tenant's state and keys in one file, also while it runs",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet snapshot --data-dir blue blue.tar.zst",
    .run = run,
};
