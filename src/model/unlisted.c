#include "model/unlisted.h"

#include <string.h>

/* Endings of paths, in lower case and without "[]". */
static const char REFERENCES[] =
    "ref refs ref.name refs.name reference.name references.name secret secrets secretname "
    "secretnames secret.name secrets.name configmap configmaps configmapname configmap.name "
    "configmaps.name serviceaccount serviceaccountname serviceaccount.name claimname servicename "
    "service.name services.name namespace namespaces";
/* Maps whose keys are the user's words. */
static const char FREE_MAPS[] = "labels annotations";

enum {
    MAX_PATH = 1024 /* longer ones are not followed, but refused */
};

static bool has_ending(const char *path, const char *endings)
{
    const char *plain = text_lower(text_replace(path, "[]", ""));

    for (const char *ending; (ending = text_next(&endings, ' '));)
        if (text_ends(plain, ending))
            return true;
    return false;
}

static bool is_listed(const json_t *rules, const char *path)
{
    const char *lists = "names secrets configMaps madeSecrets selectors labelMaps hostnames "
                        "refuse verbatim";

    for (const char *list; (list = text_next(&lists, ' '));)
        if (js_contains(rules, list, path))
            return true;
    return false;
}

static bool is_unlisted_reference(const json_t *rules, const char *path)
{
    SCRATCH;

    /* The namespace beside a listed name is checked with it. */
    if (text_ends(path, ".namespace") &&
        is_listed(rules, scratch_strndup(path, strlen(path) - strlen("space"))))
        return false;
    return has_ending(path, REFERENCES);
}

static const char *search(const json_t *rules, const char *path, const json_t *value)
{
    const char *found = NULL;

    if (is_listed(rules, path) || (json_is_object(value) && has_ending(path, FREE_MAPS)))
        return NULL;
    if (strlen(path) > MAX_PATH)
        return text_cut(path, MAX_PATH);
    if (*js_str(value, "") && is_unlisted_reference(rules, path))
        return path;
    if (json_is_object(value) && has_ending(path, "namespaceselector"))
        return path;

    const char *of_items = json_is_array(value) ? scratch_printf("%s[]", path) : NULL;
    JS_EACH (item, value)
        if (!found)
            found = search(rules, of_items, item);
    JS_EACH (key, js_keys(value))
        if (!found)
            found = search(rules, scratch_printf("%s.%s", path, js_str(key, "")),
                           json_object_get(value, js_str(key, "")));
    return found;
}

const char *unlisted_reference(const json_t *rules, const json_t *object)
{
    const char *found = NULL;

    JS_EACH (item, js_keys(object)) {
        const char *key = js_str(item, "");

        if (!found && !text_among(key, "apiVersion kind metadata status"))
            found = search(rules, key, json_object_get(object, key));
    }
    return found;
}
