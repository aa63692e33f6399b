#include "cli/command.h"

#include <stdio.h>

static bool run(const struct args *args UNUSED, struct err *err UNUSED)
{
    puts("sublet " SUBLET_VERSION);
    return true;
}

const struct command version_command = {
    .name = "version",
    .summary = "Print sublet's version",
    .flags = (const struct flag[]){{0}},
    .example = "sublet version",
    .run = run,
};
