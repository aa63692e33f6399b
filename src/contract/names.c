#include "contract/names.h"

#include "base/digest.h"
#include "kube/object.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_NAME = 63,
    NAME_HASH = 16,
    KEY_HASH = 12
};

static const char *readable(const char *text, const char *hash)
{
    char *prefix = scratch_printf("%s%s", isalpha((unsigned char)*text) ? "" : "x", text);
    size_t len = strnlen(prefix, MAX_NAME - 1 - strlen(hash));

    for (size_t i = 0; i < len; i++)
        prefix[i] = isalnum((unsigned char)prefix[i]) ? (char)tolower(prefix[i]) : '-';
    while (prefix[len - 1] == '-')
        len--;
    return scratch_printf("%.*s-%s", (int)len, prefix, hash);
}

const char *names_generated(const char *tenant, const char *namespace, const char *name,
                            const char *role)
{
    const char *purpose = role ? scratch_printf("%.*s-", (int)strcspn(role, "/"), role) : "";

    return readable(scratch_printf("%s%s-%s", purpose, name, namespace),
                    digest_text(NAME_HASH, tenant, namespace, name, role, NULL));
}

const char *names_host(const char *tenant, const char *namespace, const char *name)
{
    return names_generated(tenant, namespace, name, NULL);
}

bool names_looks_like_host(const char *word)
{
    const char *dash = strrchr(word, '-');

    return dash && strlen(dash + 1) == NAME_HASH;
}

static const char *hashed_key(const char *prefix, const char *key)
{
    const char *slash = strchr(key, '/');

    return scratch_printf("%s." NAMES_DOMAIN "/%s", prefix,
                          readable(slash ? slash + 1 : key, digest_text(KEY_HASH, key, NULL)));
}

const char *names_label(const char *key)
{
    return hashed_key("label", key);
}

const char *names_namespace_label(const char *key)
{
    return hashed_key("namespace", key);
}

const char *names_annotation(const char *key)
{
    return hashed_key("annotation", key);
}

bool names_is_reserved(const char *key)
{
    return text_starts(key, NAMES_DOMAIN "/") || strstr(key, "." NAMES_DOMAIN "/");
}

const char *names_origin(const char *tenant, const json_t *host_object)
{
    const char *namespace = obj_annotation(host_object, ANNOTATION_NAMESPACE);
    const char *name = obj_annotation(host_object, ANNOTATION_NAME);
    const char *role = obj_annotation(host_object, ANNOTATION_ROLE);

    if (!namespace || !name || !text_eq(obj_label(host_object, LABEL_TENANT), tenant) ||
        !text_eq(obj_name(host_object), names_generated(tenant, namespace, name, role)))
        return NULL;
    return key_join(namespace, name);
}

bool names_is_etcd_prefix(const char *text)
{
    static const char plain[] =
        "/._-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const char *closed = scratch_printf("%s/", text);

    return *text == '/' && text[strspn(text, "/")] && !text[strspn(text, plain)] &&
           !strstr(closed, "/./") && !strstr(closed, "/../");
}
