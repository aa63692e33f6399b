#include "cli/upgrade.h"

#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/selection.h"
#include "cli/settings_flags.h"

enum {
    USUAL_BATCH = 5,
    MAX_BATCH = 100
};

static const struct flag flags[] = {
    RELEASE_FLAGS,
    {"file", "FILE", "Settings to change with it, in YAML; all others stay", .letter = 'f'},
    HOSTNAMES_FLAG,
    SELECTION_FLAGS,
    {"all", NULL, "Every tenant, in place of NAME or a selector"},
    {"batch", "N", "How many of several tenants to upgrade at a time (default: 5)"},
    {"dry-run", NULL, "Only say what would change"},
    FORCE_FLAG,
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

static bool run(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct upgrade upgrade = {&session, .force = flags_get(args, "force"),
                              .is_dry_run = flags_get(args, "dry-run")};
    const char *name = args->operands[0];
    int64_t batch = USUAL_BATCH;
    struct selection selection;

    if (!selection_parse(args, &selection, err) ||
        !flags_count(args, "batch", 1, MAX_BATCH, &batch, err))
        return false;
    if (!!name + !!flags_get(args, "all") + (selection.labels || selection.fields) != 1)
        return err_set(err, ERR_USAGE, "expected one of NAME, a selector or --all");
    if ((name && !check_absent(args, "batch", "a selector or --all", err)) ||
        !settings_flags_read(args, &upgrade.choice, err))
        return false;
    upgrade.choice.has_file = false;
    if (!js_len(upgrade.choice.given, ""))
        return err_set(err, ERR_USAGE, "give --kube-version, --image or --apiserver-image");
    if (!session_open_timed(&session, args, err))
        return false;
    if (name)
        return upgrade_one(&upgrade, name, err);

    const json_t *tenants = selection_list(&selection, &session, err);
    return tenants && upgrade_many(&upgrade, tenants, (size_t)batch, err);
}

const struct command upgrade_command = {
    .name = "upgrade",
    .summary = "Move tenants to a later Kubernetes or another sublet, after a snapshot",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags = flags,
    .example = "sublet upgrade blue --kube-version 1.36",
    .run = run,
};
