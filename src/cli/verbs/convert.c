#include "cli/command.h"
#include "cli/output.h"
#include "convert/vcluster.h"
#include "kube/session.h"
#include "spec/settle.h"

#include <stdio.h>

static const struct flag flags[] = {
    {"strict", NULL, "Fail if any key has no equal, is left out or needs more"},
    {0},
};

static bool run(const struct args *args, struct err *err)
{
    const char *path = text_eq(args->operands[0], "-") ? "/dev/stdin" : args->operands[0];
    struct yaml_tree tree;

    if (!yaml_read(&tree, path, err))
        return false;

    const json_t *result = vcluster_convert(&tree, err), *notes = js_get(result, "notes");
    if (!result)
        return err_wrap(err, "%s", path);
    output_print("yaml", js_get(result, "settings"));
    if (fflush(stdout))
        return err_errno(err, "write the settings");
    JS_EACH (note, notes)
        session_progress("%s:%d: %s %s", path, (int)js_int(note, "line"), js_str(note, "key"),
                         js_str(note, "message"));
    if (!settle_choice(&(struct settings_choice){js_get(result, "settings"), true}, NULL, err))
        return err_wrap(err, "mend these settings before you use them");
    return !flags_get(args, "strict") || !json_array_size(notes) ||
           err_set(err, ERR_FAILED, "the settings do not cover all of %s", path);
}

const struct command convert_command = {
    .name = "convert",
    .summary = "Print the settings for a vcluster.yaml, and name each key that has no equal",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet convert vcluster.yaml >settings.yaml",
    .run = run,
};
