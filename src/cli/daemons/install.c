#include "cli/command.h"
#include "tenant/kit.h"

static bool run(const struct args *args, struct err *err)
{
    const char *program = flags_get(args, "program"), *folder = args->operands[0];

    return program ? kit_add_program(program, folder, err) : kit_install(folder, err);
}

const struct command install_command = {
    .name = "install",
    .summary = "Copy sublet from its image into a volume, as a tenant's init container does",
    .operands = "DIR",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {"program", "FILE", "Copy this program of the container's image instead"}, {0}},
    .example = "sublet install /volume",
    .run = run,
};
