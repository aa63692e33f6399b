#include "inspect/kinds.h"

#include "kube/object.h"

#include <ctype.h>
#include <string.h>

static const char *lower(const char *text)
{
    char *copy = scratch_strdup(text);

    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

static json_t *describe(const char *api_version, const json_t *entry)
{
    const char *plural = js_str(entry, "name"), *group = key_namespace(api_version);
    json_t *kind = json_object();

    js_set_str(kind, "id", *group ? scratch_printf("%s.%s", plural, group) : plural);
    js_set_str(kind, "apiVersion", api_version);
    js_set_str(kind, "plural", plural);
    js_copy_fields(kind, entry, "kind namespaced");
    js_set(kind, "watchable", json_boolean(js_find(js_get(entry, "verbs"), "", "watch")));
    js_append(kind, "names", js_string(lower(js_str(entry, "kind"))));
    js_append(kind, "names", js_string(plural));
    json_array_extend(js_get(kind, "names"), js_get(entry, "shortNames"));
    return kind;
}

static void add_kinds(json_t *by_id, const char *api_version, struct span body)
{
    JS_EACH (entry, scan_tree(body, "resources")) {
        if (strchr(js_str(entry, "name"), '/') || !js_find(js_get(entry, "verbs"), "", "list"))
            continue;

        json_t *kind = describe(api_version, entry);
        if (!json_object_get(by_id, js_str(kind, "id")))
            json_object_set(by_id, js_str(kind, "id"), kind);
    }
}

json_t *kinds_discover(struct session *session, json_t *broken, struct err *err)
{
    const json_t *groups = session_send(session, (struct kube_request){.path = "/apis"}, err);
    json_t *versions = json_pack("[s]", "v1"), *by_id = json_object(), *kinds = json_array();

    if (!groups) {
        err_wrap(err, "read the cluster's kinds");
        return NULL;
    }
    /* A group's versions come best first. */
    json_array_extend(versions, js_select(groups, "groups[].versions[].groupVersion"));

    struct session_call *calls = scratch_alloc(js_len(versions, "") * sizeof *calls);
    JS_EACH (version, versions)
        calls[version_index].request.path = resource_group_path(js_str(version, ""));
    session_send_all(session, calls, js_len(versions, ""));
    JS_EACH (version, versions) {
        const struct kube_reply *reply = &calls[version_index].reply;

        if (kube_ok(reply))
            add_kinds(by_id, js_str(version, ""), reply->body);
        else if (broken)
            json_array_append(
                broken, json_pack("{sO so}", "kind", version, "reason", js_string(reply->message)));
    }
    JS_EACH_KEY (id, kind, by_id)
        json_array_append(kinds, kind);
    return kinds;
}

json_t *kinds_find(const json_t *kinds, const char *word)
{
    const char *dot = strchr(word = lower(word), '.');
    const char *name = dot ? scratch_strndup(word, dot - word) : word;

    JS_EACH (kind, kinds)
        if (js_find(js_get(kind, "names"), "", name) &&
            (!dot || text_eq(dot + 1, key_namespace(js_str(kind, "apiVersion")))))
            return kind;
    return NULL;
}

struct resource kinds_resource(const json_t *kind)
{
    return (struct resource){js_str(kind, "apiVersion"), js_str(kind, "kind"),
                             js_str(kind, "plural"), js_bool(kind, "namespaced")};
}
