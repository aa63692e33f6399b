/* The man page, made from the tables of verbs and flags. */
#include "base/text.h"
#include "cli/command.h"

#include <stdio.h>

/* Text that troff shows as it is, also at the start of a line. */
static const char *roff(const char *text)
{
    text = text_replace(text_replace(text, "\\", "\\e"), "-", "\\-");
    return scratch_printf("\\&%s", text_replace(text_replace(text, "'", "\\(aq"), "\n  ", "\n\\&"));
}

static void print_flag(const struct flag *flag)
{
    printf(".TP\n");
    if (flag->letter)
        printf("\\fB\\-%c\\fR, ", flag->letter);
    printf("\\fB\\-\\-%s\\fR", roff(flag->name));
    if (flag->placeholder)
        printf(" \\fI%s\\fR", roff(flag->placeholder));
    printf("\n%s", roff(flag->help));
    if (flag->preset)
        printf(" (default: %s)", roff(flag->preset));
    printf("%s.\n", flag->required ? " (required)" : "");
}

static void print_verb(const struct command *command)
{
    printf(".SS \"sublet %s%s%s\"\n%s.\n", roff(command->name), command->operands ? " " : "",
           command->operands ? roff(command->operands) : "", roff(command->summary));
    for (const struct flag *flag = command->flags; flag->name; flag++)
        print_flag(flag);
    printf(".PP\nExample:\n.RS\n.EX\n%s\n.EE\n.RE\n", roff(command->example));
}

static bool run(const struct args *args UNUSED, struct err *err UNUSED)
{
    printf(".TH SUBLET 1 \"\" \"sublet " SUBLET_VERSION "\" \"User Commands\"\n"
           ".SH NAME\n"
           "sublet \\- run virtual Kubernetes clusters\n"
           ".SH SYNOPSIS\n"
           "\\fBsublet\\fR \\fICOMMAND\\fR [\\fIflags\\fR]\n"
           ".SH DESCRIPTION\n"
           "One real cluster, the host, gives each team a cluster of its own, a tenant,\n"
           "whose pods run on the host.\n"
           "Flags are written as for kubectl.\n"
           "Results go to standard output, and progress to standard error.\n"
           ".SH COMMANDS\n");
    for (size_t i = 0; command_at(i); i++)
        print_verb(command_at(i));
    printf(".SH ENVIRONMENT\n"
           ".TP\n.B KUBECONFIG\n"
           "The files that say how to reach the host, in place of \\fI~/.kube/config\\fR.\n"
           ".SH \"EXIT STATUS\"\n"
           "0 on success, 2 for a wrong command line, and 1 for any other failure.\n"
           "\\fBconnect\\fR with a command exits as that command did.\n"
           ".SH \"SEE ALSO\"\n"
           ".BR kubectl (1)\n");
    return true;
}

const struct command manual_command = {
    .name = "manual",
    .summary = "Print the man page",
    .flags = (const struct flag[]){{0}},
    .example = "sublet manual | man -l -",
    .run = run,
};
