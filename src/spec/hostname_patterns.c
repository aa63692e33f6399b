#include "spec/hostname_patterns.h"

#include "kube/object.h"
#include "model/hostnames.h"

#include <string.h>

static bool is_pattern(const char *text)
{
    const char *rest = text + (*text == '*');
    size_t len = strspn(rest, "abcdefghijklmnopqrstuvwxyz0123456789-_.");

    return *text && (!rest[len] || (rest == text && text_eq(rest + len, "*")));
}

bool hostname_patterns_check(const json_t *settings, struct err *err)
{
    JS_EACH (pattern, js_get(settings, HOSTNAMES_KEY))
        if (!is_pattern(js_str(pattern, "")))
            return err_set(err, ERR_INVALID,
                           HOSTNAMES_KEY
                           " must be names in lower case, such as *.blue.example.com, "
                           "not \"%s\"; only the manager's defaults may hold {name} "
                           "and {namespace}",
                           text_cut(js_str(pattern, ""), 253));
    return true;
}

bool hostname_patterns_cover(const json_t *patterns, const char *hostname)
{
    return hostnames_grants(json_pack("{s{sO?}}", "isolation", "hostnames", patterns), hostname);
}

static const char *expand(const char *pattern, const char *key)
{
    return text_replace(text_replace(pattern, "{name}", key_name(key)), "{namespace}",
                        key_namespace(key));
}

json_t *hostname_patterns_expand(const json_t *patterns, const char *key)
{
    json_t *expanded = patterns ? json_array() : NULL;

    JS_EACH (pattern, patterns)
        json_array_append(expanded, js_string(expand(js_str(pattern, ""), key)));
    return expanded;
}

static bool overlap(const char *pattern, const char *key, const char *other_key)
{
    SCRATCH;
    const char *a = expand(pattern, key), *b = expand(pattern, other_key);

    return hostname_patterns_cover(json_pack("[s]", a), b) ||
           hostname_patterns_cover(json_pack("[s]", b), a);
}

/* One whose name has a dot never gets a tenant. */
json_t *hostname_patterns_rivals(struct cache *clusters, const char *pattern, const char *key)
{
    json_t *rivals = json_array();

    JS_EACH (item, strchr(pattern, '{') ? cache_keys(clusters, NULL) : NULL) {
        const char *other = js_str(item, "");

        if (!text_eq(other, key) && !strchr(other, '.') && overlap(pattern, key, other))
            json_array_append(rivals, item);
    }
    return rivals;
}

static const char *creation_order(struct cache *clusters, const char *key)
{
    return scratch_printf("%s %s",
                          scan_str(cache_peek(clusters, key), "metadata.creationTimestamp"), key);
}

json_t *hostname_patterns_grant(struct cache *clusters, const json_t *cluster,
                                const json_t *patterns, json_t *withheld)
{
    const char *key = obj_key(cluster);
    json_t *granted = patterns ? json_array() : NULL;

    JS_EACH (pattern, patterns) {
        const char *names = expand(js_str(pattern, ""), key);

        JS_EACH (rival, hostname_patterns_rivals(clusters, js_str(pattern, ""), key))
            if (strcmp(creation_order(clusters, js_str(rival, "")), creation_order(clusters, key)) <
                0)
                json_object_set(withheld, names, rival);
        if (!json_object_get(withheld, names))
            json_array_append(granted, js_string(names));
    }
    return granted;
}
