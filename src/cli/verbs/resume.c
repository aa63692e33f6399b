#include "cli/await.h"
#include "cli/command.h"
#include "cli/rollout.h"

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
        !tenant_lookup_check_own(&found, "paused", "false", err) ||
        !rollout_set_paused(&session, &found, false, err) || !await_tenant(&session, &found, err))
        return false;
    printf("resumed tenant %s\n", found.name);
    return true;
}

const struct command resume_command = {
    .name = "resume",
    .summary = "Start a paused tenant, and with it its workloads",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet resume blue",
    .run = run,
};
