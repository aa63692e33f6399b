#include "cli/settings_flags.h"

#include "cli/manifest_flags.h"
#include "spec/hostname_patterns.h"
#include "spec/settings.h"

#include <string.h>

static const char *value_of(const struct args *args, const char *name)
{
    for (const struct flag *flag = args->flags; flag->name; flag++)
        if (text_eq(flag->name, name))
            return flags_get(args, name);
    return NULL;
}

static bool take_flag(const struct args *args, const char *flag, const char *key, json_t *given,
                      struct err *err)
{
    const char *value = value_of(args, flag);
    json_t *alone = json_object();

    if (!value)
        return true;
    js_set_str(alone, key, value);
    js_set_str(given, key, value);
    if (settings_check(alone, err))
        return true;

    const char *expected = err->text + strlen(scratch_printf("%s must be ", key));
    return flags_reject(args, flag, text_replace(expected, ", as text", ""), err);
}

static bool take_hostnames(const struct args *args, json_t *given, struct err *err)
{
    const char *rest = value_of(args, "hostnames");
    json_t *patterns = json_array();

    if (!rest)
        return true;
    rest = text_replace(rest, " ", ",");
    for (const char *pattern; (pattern = text_next(&rest, ','));)
        json_array_append(patterns, js_string(pattern));
    js_set(given, HOSTNAMES_KEY, patterns);
    return (settings_check(given, err) && hostname_patterns_check(given, err)) ||
           flags_reject(args, "hostnames",
                        "names in lower case, such as blue.example.com,*.blue.example.com", err);
}

/* `given` is a merge patch, in which null removes a key. */
static bool take_labels(const struct args *args, json_t *given, struct err *err)
{
    const char *rest = value_of(args, "labels");

    for (const char *pair; rest && (pair = text_next(&rest, ','));) {
        const char *equals = strchr(pair, '=');
        const char *key =
            scratch_strndup(pair, equals ? (size_t)(equals - pair) : strlen(pair) - 1);
        json_t *value = js_string(equals ? equals + 1 : ""), *alone = json_object();

        js_set_entry(alone, "labels", js_str(js_string(key), ""), value);
        if ((!equals && !text_ends(pair, "-")) || !settings_check(alone, err))
            return flags_reject(args, "labels", "labels such as team=shop,tier=test,old-", err);
        js_set_entry(given, "labels", key, equals ? value : json_null());
    }
    return true;
}

bool settings_flags_read(const struct args *args, struct settings_choice *choice, struct err *err)
{
    const char *file = value_of(args, "file");

    *choice = (struct settings_choice){.has_file = file != NULL,
                                       .drops_manifests = text_eq(value_of(args, "manifests"), "")};
    choice->given = settings_read(text_eq(file, "-") ? "/dev/stdin" : file, err);
    for (const struct config_row *row = settings_schema(); choice->given && row->path; row++)
        if (row->flag && !take_flag(args, row->flag, row->path, choice->given, err))
            return false;
    return choice->given && take_hostnames(args, choice->given, err) &&
           take_labels(args, choice->given, err) &&
           manifest_flags_take(value_of(args, "manifests"), "Keep", choice->given, err) &&
           manifest_flags_take(value_of(args, "manifests-once"), "Once", choice->given, err);
}
