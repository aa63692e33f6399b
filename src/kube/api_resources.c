#include "kube/api_resources.h"

#include <string.h>

static json_t *describe(const char *api_version, const json_t *entry)
{
    const char *plural = js_str(entry, "name"), *group = key_namespace(api_version);
    json_t *kind = json_object();

    js_set_str(kind, "id", *group ? scratch_printf("%s.%s", plural, group) : plural);
    js_set_str(kind, "apiVersion", api_version);
    js_set_str(kind, "plural", plural);
    js_copy_fields(kind, entry, "kind namespaced verbs");
    js_append(kind, "names", js_string(text_lower(js_str(entry, "kind"))));
    js_append(kind, "names", js_string(plural));
    json_array_extend(js_get(kind, "names"), js_get(entry, "shortNames"));
    return kind;
}

json_t *kinds_versions(const json_t *groups)
{
    json_t *versions = json_pack("[s]", "v1");

    json_array_extend(versions, js_select(groups, "groups[].versions[].groupVersion"));
    return versions;
}

void kinds_add(json_t *kinds, const char *api_version, const json_t *served)
{
    JS_EACH (entry, js_get(served, "resources")) {
        json_t *kind = describe(api_version, entry);

        if (!strchr(js_str(entry, "name"), '/') && js_contains(entry, "verbs", "list") &&
            !js_find(kinds, "id", js_str(kind, "id")))
            json_array_append(kinds, kind);
    }
}

json_t *kinds_discover(struct session *session, json_t *broken, struct err *err)
{
    const json_t *groups = session_send(session, (struct kube_request){.path = "/apis"}, err);
    json_t *versions = kinds_versions(groups), *kinds = json_array();

    if (!groups) {
        err_wrap(err, "read the cluster's kinds");
        return NULL;
    }

    struct session_call *calls = scratch_alloc(js_len(versions, "") * sizeof *calls);
    JS_EACH (version, versions)
        calls[version_index].request.path = resource_group_path(js_str(version, ""));
    session_send_all(session, calls, js_len(versions, ""));
    JS_EACH (version, versions) {
        const struct kube_reply *reply = &calls[version_index].reply;

        if (kube_ok(reply))
            kinds_add(kinds, js_str(version, ""),
                      js_parse(reply->body.start, reply->body.len, NULL));
        else if (broken)
            json_array_append(
                broken, json_pack("{sO so}", "kind", version, "reason", js_string(reply->message)));
    }
    return kinds;
}

json_t *kinds_find(const json_t *kinds, const char *word)
{
    const char *dot = strchr(word = text_lower(word), '.');
    const char *name = dot ? scratch_strndup(word, dot - word) : word;

    JS_EACH (kind, kinds)
        if (js_contains(kind, "names", name) &&
            (!dot || text_eq(dot + 1, key_namespace(js_str(kind, "apiVersion")))))
            return kind;
    return NULL;
}

struct resource kinds_resource(const json_t *kind)
{
    return (struct resource){js_str(kind, "apiVersion"), js_str(kind, "kind"),
                             js_str(kind, "plural"), js_bool(kind, "namespaced")};
}
