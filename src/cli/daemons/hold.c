#include "cli/command.h"

#include <signal.h>

/* As a container's first process it gets only the signals that it waits for. */
static bool run(const struct args *args UNUSED, struct err *err UNUSED)
{
    sigset_t endings;
    int received;

    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    sigwait(&endings, &received);
    return true;
}

const struct command hold_command = {
    .name = "hold",
    .summary = "Wait until told to stop, as the pod that opens a paused tenant's volume does",
    .flags = (const struct flag[]){{0}},
    .example = "sublet hold",
    .run = run,
};
