#include "base/heap.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "net/loop.h"
#include "proc/tunables.h"
#include "tenant/kit.h"

#include <stdio.h>

enum {
    EXIT_USAGE = 2
};

// clang-format off
static const struct command *const commands[] = {
    &create_command,
    &connect_command,
    &list_command,
    &pause_command,
    &resume_command,
    &upgrade_command,
    &rotate_command,
    &delete_command,
    &serve_command,
    &status_command,
    &snapshot_command,
    &restore_command,
    &backups_command,
    &logs_command,
    &why_command,
    &churn_command,
    &convert_command,
    &manager_command,
    &router_command,
    &host_command,
    &join_command,
    &node_command,
    &network_command,
    &install_command,
    &completion_command,
    &manual_command,
    &credential_command,
    &hold_command,
    &etc_hosts_command,
    &dns_command,
    &version_command,
};
// clang-format on

const struct command *command_at(size_t index)
{
    return index < COUNT(commands) ? commands[index] : NULL;
}

static void print_overview(FILE *to)
{
    (void)fputs("sublet runs virtual Kubernetes clusters.\n\n"
                "Usage:\n  sublet COMMAND [flags]\n\nCommands:\n",
                to);
    for (size_t i = 0; i < COUNT(commands); i++)
        (void)fprintf(to, "  %-14s%s\n", commands[i]->name, commands[i]->summary);
    (void)fputs("\nRun 'sublet COMMAND --help' for its flags and an example.\n", to);
}

static void print_help(const struct command *command)
{
    AUTO_BUF struct buf flags = {0};

    flags_describe(command->flags, &flags);
    printf("%s.\n\nUsage:\n  sublet %s%s%s%s\n\nExample:\n  %s\n", command->summary, command->name,
           flags.len ? " [flags]" : "", command->operands ? " " : "",
           command->operands ? command->operands : "", command->example);
    if (flags.len)
        printf("\nFlags:\n%s", buf_str(&flags));
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT(commands); i++)
        if (text_eq(commands[i]->name, name))
            return commands[i];
    if (text_eq(name, schema_command.name))
        return &schema_command;
    return text_eq(name, "--version") ? &version_command : NULL;
}

static bool run_command(const struct command *command, const char *const *words, struct err *err)
{
    struct args args;

    if (!flags_parse(command->flags, words, &args, err))
        return false;
    if (args.wants_help) {
        print_help(command);
        return true;
    }
    if (args.operand_count > command->max_operands || (args.after_dashes && !command->takes_dashes))
        return err_set(err, ERR_USAGE, "unexpected argument \"%s\"",
                       args.operand_count > command->max_operands
                           ? args.operands[command->max_operands]
                           : "--");
    if (args.operand_count < command->min_operands)
        return err_set(err, ERR_USAGE, "expected %s", command->operands);
    return command->run(&args, err);
}

static int report(const struct err *err, const struct command *command)
{
    const char *advice = scratch_printf("; see 'sublet %s%s--help'", command ? command->name : "",
                                        command ? " " : "");

    if (log_is_json())
        log_error("%s", err->text);
    else
        (void)fprintf(stderr, "sublet: %s%s\n", text_one_line(err->text),
                      err->kind == ERR_USAGE ? advice : "");
    return err->kind == ERR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    SCRATCH;
    bool wants_help = argc > 1 && text_among(argv[1], "help --help -h");
    struct err err = {0};

    if (argc > 1 && text_among(argv[1], "serve manager router node dns"))
        tunables_apply(argv);
    heap_setup();
    kit_use();
    if (argc <= 1 + wants_help) {
        print_overview(wants_help ? stdout : stderr);
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }

    const char *name = argv[1 + wants_help];
    const struct command *command = find_command(name);
    bool ok = true;

    if (!command)
        ok = err_set(&err, ERR_USAGE, "unknown command \"%s\"", name);
    else if (wants_help)
        print_help(command);
    else
        ok = run_command(command, (const char *const *)argv + 2, &err);
    loop_free();
    return ok ? EXIT_SUCCESS : report(&err, command);
}
