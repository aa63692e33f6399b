/* pause and resume. */
#include "admin/rollout.h"
#include "cli/command.h"
#include "cli/common_flags.h"

#include <stdio.h>

static const struct flag flags[] = {
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

static bool set_paused(const struct args *args, bool paused, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct tenant_lookup found;

    if (!session_open_timed(&session, args, err) ||
        !tenant_lookup_require(&session, args->operands[0], &found, err) ||
        !tenant_lookup_check_own(&found, "paused", paused ? "true" : "false", err) ||
        !rollout_set_paused(&session, &found, paused, err) ||
        !rollout_finish(&session, &found, err))
        return false;
    printf("%s tenant %s\n", paused ? "paused" : "resumed", found.name);
    return true;
}

static bool run_pause(const struct args *args, struct err *err)
{
    return set_paused(args, true, err);
}

static bool run_resume(const struct args *args, struct err *err)
{
    return set_paused(args, false, err);
}

const struct command pause_command = {
    .name = "pause",
    .summary = "Stop a tenant and remove its pods from the host, keeping all else",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet pause blue",
    .run = run_pause,
};

const struct command resume_command = {
    .name = "resume",
    .summary = "Start a paused tenant, and with it its workloads",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet resume blue",
    .run = run_resume,
};
