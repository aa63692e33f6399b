#include "cli/flags.h"
#include "support/expect.h"

static const struct flag flags[] = {
    {"name", "NAME", "Its name", .required = true},
    {"output", "FORMAT", "How to print", "table", .letter = 'o'},
    {"print", NULL, "Only print"},
    {0},
};

static const char *parse(const char *line)
{
    const char **words = (const char **)scratch_alloc(16 * sizeof *words);
    AUTO_BUF struct buf out = {0};
    struct args args;
    struct err err;

    for (size_t i = 0; (words[i] = text_next(&line, ' '));)
        i++;
    if (!flags_parse(flags, words, &args, &err)) {
        assert_int_equal(err.kind, ERR_USAGE);
        return scratch_strdup(err.text);
    }
    if (args.wants_help)
        return "help";
    buf_printf(&out, "%s %s%s", flags_get(&args, "name"), flags_get(&args, "output"),
               flags_get(&args, "print") ? " print" : "");
    for (size_t i = 0; i < args.operand_count; i++)
        buf_printf(&out, " [%s]", args.operands[i]);
    for (const char *const *word = args.after_dashes; word && *word; word++)
        buf_printf(&out, " <%s>", *word);
    return buf_scratch(&out);
}

static void command_lines_read_as_with_kubectl(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"--name a", "a table"},
        {"--name=a=b", "a=b table"},
        {"--name a --name b", "b table"},
        {"--name a -o json", "a json"},
        {"--name a -ojson", "a json"},
        {"--name a -o=json", "a json"},
        {"x --name a --print y -", "a table print [x] [y] [-]"},
        {"--name a --print --print=false", "a table"},
        {"--name a -- ls --help -l", "a table <ls> <--help> <-l>"},
        {"-h", "help"},
        {"", "--name is required"},
        {"--name", "--name needs a value"},
        {"--name=", "--name needs a value"},
        {"--name --print", "--name needs a value"},
        {"--name a --print=maybe", "--print can only be true or false"},
        {"--nam a", "unknown flag --nam"},
        {"--token=secret", "unknown flag --token"},
        {"-x", "unknown flag -x"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], parse(rows[i][0]), rows[i][1]);
}

static void help_comes_from_the_table(void **state UNUSED)
{
    AUTO_BUF struct buf out = {0};

    flags_describe(flags, &out);
    expect_text("help", buf_str(&out),
                "  --name NAME                 Its name (required)\n"
                "  -o, --output FORMAT         How to print (default: table)\n"
                "  --print                     Only print\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(command_lines_read_as_with_kubectl),
        TEST(help_comes_from_the_table),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
