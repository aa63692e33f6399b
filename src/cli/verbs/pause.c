#include "cli/command.h"
#include "cli/rollout.h"
#include "cli/sweep.h"

#include <stdio.h>

static const struct flag flags[] = {
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

static bool run(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct tenant_lookup found;

    if (!session_open_timed(&session, args, err) ||
        !tenant_lookup_require(&session, args->operands[0], &found, err) ||
        !tenant_lookup_check_own(&found, "paused", "true", err) ||
        !rollout_set_paused(&session, &found, true, err) || !sweep_pods(&session, &found, err))
        return false;
    printf("paused tenant %s\n", found.name);
    return true;
}

const struct command pause_command = {
    .name = "pause",
    .summary = "Stop a tenant and remove its pods from the host, keeping all else",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet pause blue",
    .run = run,
};
