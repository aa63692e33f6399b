#include "gateway/kubelet.h"
#include "sync/copy.h"
#include "sync/to_host/links.h"

#include <string.h>

#define ESCAPED_LETTERS "%+-.0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ~"

static const struct kubelet_operation {
    const char *path, *subresource, *methods;
    bool has_container, upgrades;
    const char *parameters; /* those that reach the host: "NAME", or "NAME=ITS NAME THERE" */
} operations[] = {
    {"containerLogs", "log", "GET", true, false,
     "follow limitBytes previous sinceSeconds sinceTime stream tailLines timestamps"},
    {"exec", "exec", "GET POST", true, true, "command error=stderr input=stdin output=stdout tty"},
    {"attach", "attach", "GET POST", true, true, "error=stderr input=stdin output=stdout tty"},
    {"portForward", "portforward", "GET POST", false, true, "port=ports"},
};

static const char *const container_lists[] = {"spec.containers", "spec.initContainers",
                                              "spec.ephemeralContainers"};

static const struct kubelet_operation *find_operation(const char *path)
{
    for (size_t i = 0; i < COUNT(operations); i++)
        if (text_eq(path, operations[i].path))
            return &operations[i];
    return NULL;
}

static const char *host_parameter(const struct kubelet_operation *operation, const char *name)
{
    for (const char *rest = operation->parameters, *entry; (entry = text_next(&rest, ' '));)
        if (text_eq(name, text_next(&entry, '=')))
            return *entry ? text_next(&entry, '=') : name;
    return NULL;
}

/* NULL if a value is not escaped, and so might be read as more than one. */
static const char *host_query(const struct kubelet_operation *operation, const char *target,
                              const char *container)
{
    const char *rest = strchrnul(target, '?');
    AUTO_BUF struct buf query = {0};

    if (container)
        buf_printf(&query, "?container=%s", text_url_escape(container));
    rest += *rest == '?';
    for (const char *pair; (pair = text_next(&rest, '&'));) {
        const char *value = strchr(pair, '=');
        const char *name =
            value ? host_parameter(operation, scratch_strndup(pair, value - pair)) : NULL;

        if (!name)
            continue;
        if (value[1 + strspn(value + 1, ESCAPED_LETTERS)])
            return NULL;
        buf_printf(&query, "%c%s%s", query.len ? '&' : '?', name, value);
    }
    return buf_scratch(&query);
}

/* Which list has it. A name alone is not enough: a tenant could give an ephemeral container the
 * name of a sidecar that the host added. */
static const char *list_with(const json_t *pod, const char *container)
{
    for (size_t i = 0; i < COUNT(container_lists); i++)
        if (js_find(js_get(pod, container_lists[i]), "name", container))
            return container_lists[i];
    return NULL;
}

/* Nor may a namesake lead into one that the host's administrator is debugging with. */
bool kubelet_is_tenants_container(const struct syncer *syncer, const json_t *pod,
                                  const json_t *copy, const char *container)
{
    const json_t *ephemeral = js_find(js_get(copy, "spec.ephemeralContainers"), "name", container);

    return text_eq(list_with(pod, container), list_with(copy, container)) &&
           (!ephemeral || links_are_injected(syncer, ephemeral, pod));
}

static struct kubelet_route refuse(int status, const char *refusal)
{
    return (struct kubelet_route){.status = status, .refusal = refusal};
}

static struct kubelet_route not_yet(int status, const char *refusal)
{
    return (struct kubelet_route){.status = status, .refusal = refusal, .may_pass = true};
}

static struct kubelet_route route_to_copy(const struct syncer *syncer,
                                          const struct kubelet_operation *operation,
                                          const char *key, const char *container, const char *query)
{
    const json_t *pod = cache_get(syncer->pods.tenant, key);
    const json_t *copy = cache_get(syncer->pods.host, syncer_host_key(syncer, key));
    const char *list = container ? list_with(pod, container) : NULL;
    bool is_placed = text_eq(copy_origin(syncer, copy), key) && copy_is_of(copy, pod) &&
                     js_get(copy, "spec.nodeName");

    if (!pod || (!container && !is_placed))
        return not_yet(404, scratch_printf("pod \"%s\" does not exist", key_name(key)));
    if (container && !list)
        return not_yet(404, scratch_printf("container \"%s\" not found in pod \"%s\"", container,
                                           key_name(key)));
    if (container && (!is_placed || !kubelet_is_tenants_container(syncer, pod, copy, container)))
        return not_yet(400, scratch_printf("container \"%s\" in pod \"%s\" is not available",
                                           container, key_name(key)));

    const char *path =
        resource_path(&RES_PODS, obj_namespace(copy), obj_name(copy), operation->subresource);
    return (struct kubelet_route){key, operation->upgrades, scratch_printf("%s%s", path, query)};
}

struct kubelet_route kubelet_route(const struct syncer *syncer, const char *method,
                                   const char *target)
{
    const char *rest = http_target_path(target);
    const struct kubelet_operation *operation = find_operation(text_next(&rest, '/'));

    if (!operation)
        return refuse(403, "a virtual cluster's nodes offer only their pods' logs, exec, attach, "
                           "port-forward, metrics and statistics");
    if (!text_among(method, operation->methods))
        return refuse(405, "that method is not allowed here");

    const char *namespace = text_next(&rest, '/'), *name = text_next(&rest, '/');
    const char *container = text_next(&rest, '/');
    if (!name || !!container != operation->has_container || text_next(&rest, '/'))
        return refuse(404, "page not found");

    const char *query = host_query(operation, target, container);
    if (!query)
        return refuse(400, "the query is not escaped");
    return route_to_copy(syncer, operation, key_join(namespace, name), container, query);
}
