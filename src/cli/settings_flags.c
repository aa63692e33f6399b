#include "cli/settings_flags.h"

#include "spec/hostname_patterns.h"
#include "spec/settings.h"
#include "spec/sizes.h"

#include <string.h>

#define PINNED "kubeVersion image apiServerImage storage etcd deletionPolicy paused"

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

bool settings_flags_read(const struct args *args, struct settings_flags *settings_flags,
                         struct err *err)
{
    const char *file = value_of(args, "file");

    *settings_flags = (struct settings_flags){.has_file = file != NULL};
    settings_flags->given = settings_read(text_eq(file, "-") ? "/dev/stdin" : file, err);
    for (const struct config_row *row = settings_schema(); settings_flags->given && row->path;
         row++)
        if (row->flag && !take_flag(args, row->flag, row->path, settings_flags->given, err))
            return false;
    return settings_flags->given && take_hostnames(args, settings_flags->given, err);
}

static bool satisfies(struct kube_version have, struct kube_version want)
{
    return have.minor == want.minor && (want.patch < 0 || have.patch == want.patch);
}

/* kubeVersion and apiServerImage both name a version. The one that was not chosen follows. */
static bool align_version(json_t *settings, const json_t *given, struct err *err)
{
    const char *image = js_str(settings, "apiServerImage");
    struct kube_version tagged, named;
    bool has_tag = settings_version_of_image(image, &tagged);

    kube_version_parse(js_str(settings, "kubeVersion"), &named);
    if (!has_tag || satisfies(tagged, named))
        return true;
    if (!js_get(given, "kubeVersion")) {
        js_set_str(settings, "kubeVersion", kube_version_text(tagged));
        return true;
    }

    const char *old_tag = scratch_printf(":v%s", kube_version_text(tagged));
    if (js_get(given, "apiServerImage") || !text_ends(image, old_tag))
        return err_set(err, ERR_INVALID,
                       "the API server's image, %s, is not of Kubernetes %s; give one that is with "
                       "--apiserver-image",
                       image, kube_version_text(named));
    js_set_str(settings, "apiServerImage",
               scratch_printf("%.*s:v%s", (int)(strlen(image) - strlen(old_tag)), image,
                              kube_version_text(kube_version_exact(named))));
    return true;
}

/* An image whose tag says nothing would go on running its old version under a new name. */
static bool check_image_follows(const json_t *before, const json_t *after, struct err *err)
{
    const char *image = js_str(before, "apiServerImage");

    return !*image || !js_is(after, "apiServerImage", image) ||
           satisfies(settings_version(before), settings_version(after)) ||
           err_set(err, ERR_INVALID,
                   "the tenant runs the API server in %s; name the new version's image with "
                   "--apiserver-image",
                   image);
}

json_t *settings_flags_settle(const struct settings_flags *settings_flags, const json_t *before,
                              struct err *err)
{
    json_t *kept = before && !settings_flags->has_file ? js_copy(before) : json_object();

    js_copy_fields(kept, before, PINNED);

    json_t *settings = settings_complete(js_merge_patch(kept, settings_flags->given));
    return align_version(settings, settings_flags->given, err) &&
                   check_image_follows(before, settings, err) &&
                   sizes_check(before, settings, err) &&
                   hostname_patterns_check(settings_flags->given, err) &&
                   settings_check_whole(settings, err) &&
                   settings_check_config(before, settings, err)
               ? settings
               : NULL;
}
