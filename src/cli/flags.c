#include "cli/flags.h"

#include "base/clock.h"
#include "base/text.h"

#include <assert.h>
#include <string.h>

enum {
    HELP_COLUMN = 30
};

static const struct flag *find_flag(const struct flag *flags, const char *name, char letter)
{
    for (; flags->name; flags++)
        if (name ? text_eq(flags->name, name) : flags->letter == letter)
            return flags;
    return NULL;
}

/* Sets `*value` to what the word itself carries, or NULL. */
static const struct flag *split_word(const struct flag *flags, const char *word, const char **value)
{
    if (word[1] != '-') {
        *value = word[2] ? word + 2 + (word[2] == '=') : NULL;
        return find_flag(flags, NULL, word[1]);
    }

    const char *end = strchrnul(word, '=');
    *value = *end ? end + 1 : NULL;
    return find_flag(flags, scratch_strndup(word + 2, end - word - 2), 0);
}

/* Leaves `*words` at the last word that it used. */
static bool take_flag(struct args *args, const char *const **words, struct err *err)
{
    const char *word = **words, *next = (*words)[1], *value;
    const struct flag *flag = split_word(args->flags, word, &value);

    if (!flag)
        return err_set(err, ERR_USAGE, "unknown flag %.*s", (int)strcspn(word, "="), word);
    if (flag->placeholder) {
        if (!value && next && !text_starts(next, "--"))
            value = *++*words;
        if (!value || (!*value && !flag->may_be_empty))
            return err_set(err, ERR_USAGE, "--%s needs a value", flag->name);
    } else if (!value || text_eq(value, "true")) {
        value = "true";
    } else if (text_eq(value, "false")) {
        value = NULL;
    } else {
        return err_set(err, ERR_USAGE, "--%s can only be true or false", flag->name);
    }
    args->values[flag - args->flags] = value;
    return !flag->choices || text_among(value, flag->choices) ||
           flags_reject(args, flag->name, text_replace(flag->choices, " ", " or "), err);
}

static void prepare(struct args *args, const struct flag *flags, const char *const *words)
{
    size_t flag_count = 0, word_count = 0;

    while (flags[flag_count].name)
        flag_count++;
    while (words[word_count])
        word_count++;
    *args = (struct args){
        .flags = flags,
        .values = (const char **)scratch_alloc((flag_count + 1) * sizeof(char *)),
        .operands = (const char **)scratch_alloc((word_count + 1) * sizeof(char *)),
    };
    for (size_t i = 0; i < flag_count; i++)
        args->values[i] = flags[i].preset;
}

bool flags_parse(const struct flag *flags, const char *const *words, struct args *args,
                 struct err *err)
{
    prepare(args, flags, words);
    for (; *words && !args->after_dashes; words++) {
        if (text_eq(*words, "--help") || text_eq(*words, "-h")) {
            args->wants_help = true;
            return true;
        }
        if (text_eq(*words, "--"))
            args->after_dashes = words + 1;
        else if (**words != '-' || text_eq(*words, "-"))
            args->operands[args->operand_count++] = *words;
        else if (!take_flag(args, &words, err))
            return false;
    }
    for (size_t i = 0; flags[i].name; i++)
        if (flags[i].required && !args->values[i])
            return err_set(err, ERR_USAGE, "--%s is required", flags[i].name);
    return true;
}

const char *flags_get(const struct args *args, const char *name)
{
    const struct flag *flag = find_flag(args->flags, name, 0);

    assert(flag);
    return args->values[flag - args->flags];
}

bool flags_reject(const struct args *args, const char *name, const char *expected, struct err *err)
{
    return err_set(err, ERR_USAGE, "--%s must be %s, not \"%s\"", name, expected,
                   text_cut(flags_get(args, name), 200));
}

bool flags_duration(const struct args *args, const char *name, int64_t least, int64_t most,
                    const char *expected, int64_t *value, struct err *err)
{
    const char *text = flags_get(args, name);

    return !text || (clock_parse_duration(text, value) && *value >= least && *value <= most) ||
           flags_reject(args, name, expected, err);
}

bool flags_count(const struct args *args, const char *name, int64_t least, int64_t most,
                 int64_t *value, struct err *err)
{
    const char *text = flags_get(args, name);

    return !text || (text_to_int(text, value) && *value >= least && *value <= most) ||
           flags_reject(args, name, scratch_printf("a number from %d to %d", (int)least, (int)most),
                        err);
}

void flags_describe(const struct flag *flags, struct buf *out)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        const char *form =
            scratch_printf("%s--%s %s", flag->letter ? scratch_printf("-%c, ", flag->letter) : "",
                           flag->name, flag->placeholder ? flag->placeholder : "");

        buf_printf(out, "  %-*s  %s", HELP_COLUMN - 4, form, flag->help);
        if (flag->preset)
            buf_printf(out, " (default: %s)", flag->preset);
        buf_add_str(out, flag->required ? " (required)\n" : "\n");
    }
}
