#include "spec/settle.h"

#include "config/manifests.h"
#include "contract/own_objects.h"
#include "kube/quantity.h"
#include "spec/hostname_patterns.h"
#include "spec/settings.h"

#include <string.h>

#define PINNED "kubeVersion image apiServerImage storage etcd deletionPolicy paused"
#define MAPS                                                                                       \
    "pod.resources.requests pod.resources.limits pod.requestsAsleep quota.hard "                   \
    "limitRange.defaultRequest "                                                                   \
    "limitRange.default limitRange.max"
#define LEAST "1M"
#define LEAST_FOR_STATE "10M"

static bool counts_bytes(const char *resource)
{
    return !text_starts(resource, "count/") &&
           (text_ends(resource, "memory") || text_ends(resource, "storage") ||
            strstr(resource, "hugepages-"));
}

/* scripts/charts has the same rule for the charts' schemas. */
static bool check_amount(const char *key, const json_t *before, const json_t *amount,
                         const char *least, struct err *err)
{
    const char *text = quantity_text(amount);

    if (quantity_is_size(text, least) || json_equal(before, amount))
        return true;
    if (strchr("mun", text[strlen(text) - 1]))
        return err_set(err, ERR_INVALID,
                       "%s is %s, which counts fractions of a byte; did you mean %.*sMi?", key,
                       text, (int)strlen(text) - 1, text);
    return err_set(err, ERR_INVALID,
                   "%s is %s, which is less than %s bytes; write it with a unit such as Mi or Gi",
                   key, text, least);
}

bool settle_check_sizes(const json_t *before, const json_t *settings, struct err *err)
{
    const char *maps = MAPS;

    for (const char *map; (map = text_next(&maps, ' '));)
        JS_EACH_KEY (resource, amount, js_get(settings, map))
            if (counts_bytes(resource) &&
                !check_amount(scratch_printf("%s.%s", map, resource),
                              js_entry(before, map, resource), amount, LEAST, err))
                return false;
    return check_amount("storage.size", js_get(before, "storage.size"),
                        js_get(settings, "storage.size"), LEAST_FOR_STATE, err);
}

bool settle_check(const json_t *before, const json_t *given, const json_t *settings,
                  struct err *err)
{
    return hostname_patterns_check(given, err) && settle_check_sizes(before, settings, err) &&
           settings_check_whole(settings, err) && settings_check_config(before, settings, err);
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

json_t *settle_choice(const struct settings_choice *choice, const json_t *before, struct err *err)
{
    json_t *kept = before && !choice->has_file ? js_copy(before) : json_object();

    js_copy_fields(kept, before, PINNED);
    if (choice->drops_manifests)
        js_del(kept, MANIFESTS_KEY);
    if (js_is(before, "pod.priorityClassName", OWN_PRIORITY_CLASS))
        js_copy_fields(kept, before, "pod.priorityClassName");
    if (choice->host_chooses_user && !js_get(kept, "pod.user"))
        js_set_int(kept, "pod.user", 0);

    json_t *settings = settings_complete(js_merge_patch(kept, choice->given));
    bool ok = align_version(settings, choice->given, err) &&
              check_image_follows(before, settings, err) &&
              settle_check(before, choice->given, settings, err);
    return ok ? settings : NULL;
}
