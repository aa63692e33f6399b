#include "cli/command.h"
#include "tenant/kit.h"

static bool run(const struct args *args, struct err *err)
{
    return kit_install(args->operands[0], err);
}

const struct command install_command = {
    .name = "install",
    .summary = "Copy sublet from its image into a volume, as a tenant's init container does",
    .operands = "DIR",
    .min_operands = 1,
    .max_operands = 1,
    .flags = (const struct flag[]){{0}},
    .example = "sublet install /volume",
    .run = run,
};
