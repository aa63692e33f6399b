/* Shell completions, made from the tables of verbs and flags. */
#include "base/text.h"
#include "cli/command.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Prints the tenants' names, one a line. */
#define TENANTS "sublet list 2>/dev/null | grep -oE \"^[a-z0-9-]+\""

static bool is_path(const char *placeholder)
{
    return placeholder && (strstr(placeholder, "FILE") || strstr(placeholder, "DIR") ||
                           strstr(placeholder, "SOCKET"));
}

static bool takes_tenant(const struct command *command)
{
    const char *operands = command->operands ? command->operands : "";

    return text_starts(operands + strspn(operands, "[("), "NAME") &&
           !text_eq(command->name, "create");
}

/* For operands written as "up | load FILE": the first words, with spaces between. Else "". */
static const char *first_words(const struct command *command)
{
    const char *rest = command->operands ? command->operands : "";
    AUTO_BUF struct buf words = {0};

    for (const char *form, *word; (form = text_next(&rest, '|'));)
        if ((word = text_next(&form, ' ')) && islower((unsigned char)*word))
            buf_printf(&words, "%s%s", words.len ? " " : "", word);
    return buf_scratch(&words);
}

/* In single quotes, as all three shells read them. */
static const char *quoted(const char *text)
{
    return scratch_printf("'%s'", text_replace(text, "'", "'\\''"));
}

/* "--a|-a|--b" for the flags whose values are, or are not, paths. It ends with a bar. */
static const char *bash_pattern(const struct command *command, bool paths)
{
    AUTO_BUF struct buf pattern = {0};

    for (const struct flag *flag = command->flags; flag->name; flag++) {
        if (!flag->placeholder || is_path(flag->placeholder) != paths)
            continue;
        buf_printf(&pattern, "--%s|", flag->name);
        if (flag->letter)
            buf_printf(&pattern, "-%c|", flag->letter);
    }
    return buf_scratch(&pattern);
}

static void print_bash_verb(const struct command *command)
{
    printf("  %s)\n    paths='%s' values='%s' flags='", command->name, bash_pattern(command, true),
           bash_pattern(command, false));
    for (const struct flag *flag = command->flags; flag->name; flag++)
        printf("--%s ", flag->name);
    printf("--help'\n    words='%s' tenants=%d files=%d ;;\n", first_words(command),
           takes_tenant(command), is_path(command->operands));
}

static void print_bash(void)
{
    printf("_sublet() {\n"
           "  local now=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}\n"
           "  local paths values flags words tenants=0 files=0\n"
           "  [[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}\n"
           "  [[ $now != = ]] || now=\n"
           "  COMPREPLY=()\n"
           "  case $( ((COMP_CWORD > 1)) && echo \"${COMP_WORDS[1]}\") in\n");
    for (size_t i = 0; command_at(i); i++)
        print_bash_verb(command_at(i));
    printf("  '' | help)\n    flags=--help words='");
    for (size_t i = 0; command_at(i); i++)
        printf("%s ", command_at(i)->name);
    printf("help' ;;\n"
           "  esac\n"
           "  if [[ \"|$values\" == *\"|$before|\"* ]]; then\n"
           "    return\n"
           "  elif [[ \"|$paths\" == *\"|$before|\"* ]]; then\n"
           "    words= files=1\n"
           "  elif [[ $now == -* ]]; then\n"
           "    words=$flags files=0\n"
           "  elif ((tenants)); then\n"
           "    words=$(" TENANTS ")\n"
           "  fi\n"
           "  ((!files)) || compopt -o filenames 2>/dev/null\n"
           "  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$now\"; ((!files)) || compgen -f "
           "-- \"$now\")\n"
           "}\n"
           "complete -F _sublet sublet\n");
}

static void print_zsh_flag(const struct flag *flag, const char *form)
{
    const char *help = text_replace(text_replace(flag->help, "[", "\\["), "]", "\\]");
    const char *value = !flag->placeholder
                            ? ""
                            : scratch_printf(":%s:%s", text_replace(flag->placeholder, ":", "\\:"),
                                             is_path(flag->placeholder) ? "_files" : " ");

    printf(" \\\n      %s", quoted(scratch_printf("%s[%s]%s", form, help, value)));
}

static void print_zsh_verb(const struct command *command)
{
    printf("  %s)\n    _arguments -S '--help[Show the flags and an example]'", command->name);
    for (const struct flag *flag = command->flags; flag->name; flag++) {
        print_zsh_flag(flag, scratch_printf("--%s%s", flag->name, flag->placeholder ? "=" : ""));
        if (flag->letter)
            print_zsh_flag(flag,
                           scratch_printf("-%c%s", flag->letter, flag->placeholder ? "+" : ""));
    }
    if (takes_tenant(command))
        printf(" \\\n      '1:tenant:{compadd -- $(" TENANTS ")}'");
    if (*first_words(command))
        printf(" \\\n      '1:choice:(%s)'", first_words(command));
    printf("%s ;;\n", is_path(command->operands) ? " \\\n      '*:file:_files'" : "");
}

static void print_zsh(void)
{
    printf("#compdef sublet\n\n_sublet() {\n  local -a verbs=(\n");
    for (size_t i = 0; command_at(i); i++)
        printf("    %s\n",
               quoted(scratch_printf("%s:%s", command_at(i)->name, command_at(i)->summary)));
    printf("  )\n"
           "  if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
           "    _describe command verbs\n"
           "    return\n"
           "  fi\n"
           "  shift words\n"
           "  ((CURRENT--))\n"
           "  case $words[1] in\n");
    for (size_t i = 0; command_at(i); i++)
        print_zsh_verb(command_at(i));
    printf("  esac\n"
           "}\n\n"
           "if [[ $funcstack[1] == _sublet ]]; then _sublet \"$@\"; else compdef _sublet sublet; "
           "fi\n");
}

static void print_fish_verb(const struct command *command)
{
    const char *start =
        scratch_printf("complete -c sublet -n '__sublet_verb_is %s'", command->name);

    printf("complete -c sublet -n __fish_use_subcommand -a %s -d %s\n", command->name,
           quoted(command->summary));
    for (const struct flag *flag = command->flags; flag->name; flag++)
        printf("%s -l %s%s%s -d %s\n", start, flag->name,
               flag->letter ? scratch_printf(" -s %c", flag->letter) : "",
               is_path(flag->placeholder) ? " -r -F"
               : flag->placeholder        ? " -x"
                                          : "",
               quoted(flag->help));
    if (takes_tenant(command))
        printf("%s -a '(" TENANTS ")'\n", start);
    if (*first_words(command))
        printf("%s -a '%s'\n", start, first_words(command));
    if (is_path(command->operands))
        printf("%s -F\n", start);
}

static void print_fish(void)
{
    printf("function __sublet_verb_is\n"
           "  set -l words (commandline -opc)\n"
           "  test \"$words[2]\" = $argv[1]\n"
           "end\n"
           "complete -c sublet -f\n"
           "complete -c sublet -l help -d 'Show the flags and an example'\n");
    for (size_t i = 0; command_at(i); i++)
        print_fish_verb(command_at(i));
}

static bool run(const struct args *args, struct err *err)
{
    const char *shell = args->operands[0];

    if (text_eq(shell, "bash"))
        print_bash();
    else if (text_eq(shell, "zsh"))
        print_zsh();
    else if (text_eq(shell, "fish"))
        print_fish();
    else
        return err_set(err, ERR_USAGE, "the shell must be bash, zsh or fish, not \"%s\"",
                       text_cut(shell, 200));
    return true;
}

const struct command completion_command = {
    .name = "completion",
    .summary = "Print completions for a shell",
    .operands = "bash|zsh|fish",
    .min_operands = 1,
    .max_operands = 1,
    .flags = (const struct flag[]){{0}},
    .example = "source <(sublet completion bash)",
    .run = run,
};
