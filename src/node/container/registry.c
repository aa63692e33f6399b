#include "node/container/registry.h"

#include <fnmatch.h>
#include <string.h>

#define HUB "docker.io"
#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct place {
    const char *host, *path; /* the host with its port, and the path with its first slash */
};

static bool is_made_of(const char *text, const char *characters)
{
    return *text && strspn(text, characters) == strlen(text);
}

static struct place split(const char *text)
{
    size_t len = strcspn(text, "/");
    const char *host = scratch_strndup(text, len);

    return (struct place){text_among(host, "index.docker.io registry-1.docker.io") ? HUB : host,
                          text + len};
}

static struct place place_of_image(const char *image)
{
    struct place place = split(image);

    if (*place.path && (strpbrk(place.host, ".:") || text_eq(place.host, "localhost")))
        return place;
    return (struct place){HUB, scratch_printf(*place.path ? "/%s" : "/library/%s", image)};
}

static struct place place_of_key(const char *key)
{
    const char *scheme_end = strstr(key, "://");
    struct place place = split(scheme_end ? scheme_end + 3 : key);

    if (text_starts(place.path, "/v1/") || text_starts(place.path, "/v2/"))
        place.path += strlen("/v1");
    return place;
}

const char *registry_tagged(const char *image)
{
    struct place place = place_of_image(image);
    const char *end = place.path + strcspn(place.path, ":@");
    const char *path = scratch_strndup(place.path, (size_t)(end - place.path));

    if (!is_made_of(place.host, LETTERS ".-:[]") || !is_made_of(path, LOWER "._-/") ||
        strstr(path, "//") || text_ends(path, "/") ||
        (*end && !is_made_of(end + 1, LETTERS "._-+:@")))
        return NULL;
    return *end ? image : scratch_printf("%s:latest", image);
}

/* A star stands for a part of one label, as in "*.example.com". */
static bool covers(struct place key, struct place image)
{
    return !fnmatch(text_replace(text_replace(key.host, ".", "/"), ":", "//"),
                    text_replace(text_replace(image.host, ".", "/"), ":", "//"), FNM_PATHNAME) &&
           text_starts(image.path, key.path);
}

static json_t *entries_of(const json_t *secret)
{
    bool is_modern = js_is(secret, "type", "kubernetes.io/dockerconfigjson");
    const json_t *data = js_entry(secret, "data", is_modern ? ".dockerconfigjson" : ".dockercfg");
    json_t *config = js_parse_text(text_unbase64(js_str(data, ""), NULL));

    return is_modern ? js_get(config, "auths") : config;
}

static json_t *auth_of(const json_t *entry)
{
    const char *pair = text_unbase64(js_str(entry, "auth"), NULL);
    const char *colon = pair ? strchr(pair, ':') : NULL;
    json_t *auth = json_object();

    js_set_str(auth, "username",
               colon ? scratch_strndup(pair, (size_t)(colon - pair)) : js_str(entry, "username"));
    js_set_str(auth, "password", colon ? colon + 1 : js_str(entry, "password"));
    js_set_str(auth, "identity_token", js_str(entry, "identitytoken"));
    js_set_str(auth, "registry_token", js_str(entry, "registrytoken"));
    return auth;
}

static int closest_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    return (int)strlen(place_of_key(js_str(b, "")).path) -
           (int)strlen(place_of_key(js_str(a, "")).path);
}

const char *registry_repository(const char *image)
{
    struct place place = place_of_image(image);
    const char *path = scratch_strndup(place.path, strcspn(place.path, ":@"));

    return scratch_printf("%s%s%s", place.host,
                          text_eq(place.host, HUB) && !strchr(path + 1, '/') ? "/library" : "",
                          path);
}

bool registry_matches(const char *pattern, const char *image)
{
    return covers(place_of_key(pattern), place_of_image(image));
}

json_t *registry_logins(const char *image, const json_t *entries)
{
    json_t *found = json_array(), *keys = js_keys(entries);

    js_sort(keys, closest_first, NULL);
    JS_EACH (key, keys)
        if (registry_matches(js_str(key, ""), image))
            json_array_append(found, auth_of(json_object_get(entries, js_str(key, ""))));
    return found;
}

json_t *registry_credentials(const char *image, const json_t *secrets)
{
    json_t *found = json_array();

    JS_EACH (secret, secrets)
        json_array_extend(found, registry_logins(image, entries_of(secret)));
    return found;
}
