/* From what the user typed to an object of the tenant's, or to what they may have meant. */
#include "contract/names.h"
#include "inspect/why/inquiry.h"
#include "kube/api_resources.h"

#include <string.h>

enum {
    MAX_CANDIDATES = 10000
};

static json_t *first(const struct why_source *source, struct why_query query)
{
    return json_array_get(source->list(source->arg, &query), 0);
}

static json_t *by_key(const struct why_source *source, const struct resource *resource,
                      const char *key)
{
    return first(source, (struct why_query){resource, .namespace = key_namespace(key),
                                            .name = key_name(key)});
}

/* What sublet makes up for a pod or a Service carries that one's name. */
static json_t *by_host_object(const struct why_source *source, const struct resource *resource,
                              const json_t *copy)
{
    const char *key = names_origin(source->tenant, copy);
    const char *role = obj_annotation(copy, ANNOTATION_ROLE);

    if (!key)
        return NULL;
    if (!role)
        return by_key(source, resource, key);

    json_t *owner = by_key(source, text_starts(role, "token") ? &RES_PODS : &RES_SERVICES, key);
    return owner ? owner : by_key(source, &RES_NAMESPACES, key_namespace(key));
}

static bool is_called_on_host(const json_t *object, const void *names)
{
    const char *const *tenant_and_name = names;

    return text_eq(names_host(tenant_and_name[0], obj_namespace(object), obj_name(object)),
                   tenant_and_name[1]);
}

/* Without the right to read the host, each of the tenant's names is tried. */
static json_t *by_host_name(const struct why_source *source, const struct resource *resource,
                            const char *name, struct err *err)
{
    const json_t *copy =
        first(source, (struct why_query){resource, true, true, source->host_namespace, name});
    const char *const names[] = {source->tenant, name};
    json_t *object = by_host_object(source, resource, copy);

    if (!object && names_origin(source->tenant, copy))
        err_set(err, ERR_NOT_FOUND, "the host's %s was made for %s, which the tenant no longer has",
                name, names_origin(source->tenant, copy));
    if (copy)
        return object;
    return first(source,
                 (struct why_query){resource, .keep = is_called_on_host, .arg = names, .limit = 1});
}

static void suggest(const struct why_source *source, const json_t *kind, const char *namespace,
                    const char *name, struct err *err)
{
    const struct resource resource = kinds_resource(kind);
    const char *what = js_str(json_array_get(js_get(kind, "names"), 0), "");
    const char *hint = "";
    json_t *here = json_array(), *elsewhere = json_array();
    const json_t *all =
        source->list(source->arg, &(struct why_query){&resource, .metadata_only = true,
                                                      .limit = MAX_CANDIDATES});

    JS_EACH (other, all) {
        json_array_append(text_eq(obj_namespace(other), namespace) ? here : elsewhere,
                          js_get(other, "metadata.name"));
        if (!*hint && text_eq(obj_name(other), name))
            hint = scratch_printf("; did you mean -n %s?", obj_namespace(other));
    }
    if (!*hint)
        hint = near_suggestion(name, here);
    if (!*hint && *(hint = near_suggestion(name, elsewhere)))
        hint = scratch_printf("%.*s in another namespace?", (int)strlen(hint) - 1, hint);
    err_set(err, ERR_NOT_FOUND, "tenant %s has no %s %s%s%s%s", source->tenant, what, name,
            *namespace ? " in namespace " : "", namespace,
            *hint ? hint : scratch_printf("; see `kubectl get %s -A`", resource.plural));
}

json_t *why_answer(const struct why_source *source, const json_t *kinds, const char *target,
                   const char *namespace, struct err *err)
{
    const char *word = key_namespace(target), *name = key_name(target);
    const json_t *kind = kinds_find(kinds, word);
    const struct resource resource = kinds_resource(kind);

    if (!kind)
        return err_null(err, ERR_NOT_FOUND, "tenant %s has no kind %s%s", source->tenant, word,
                        near_suggestion(word, js_select(kinds, "[].names[]")));
    namespace = resource.namespaced ? namespace : "";
    *err = (struct err){0};

    const json_t *object =
        first(source, (struct why_query){&resource, .namespace = namespace, name});
    bool is_hosts = !object && names_looks_like_host(name);
    if (is_hosts)
        object = by_host_name(source, &resource, name, err);
    if (!object) {
        if (!err->kind)
            suggest(source, kind, namespace, name, err);
        return NULL;
    }

    json_t *diagnosis = why_diagnose(source, object);
    if (is_hosts)
        js_set_str(diagnosis, "hostObject", key_join(source->host_namespace, name));
    return diagnosis;
}
