#include "sync/to_host/selectors.h"

static void add_requirements(json_t *to, const json_t *from, const char *(*rename)(const char *))
{
    JS_EACH_KEY (key, value, js_get(from, "matchLabels"))
        json_object_set(js_ensure(to, "matchLabels"), rename(key), value);
    JS_EACH (requirement, js_copy(js_get(from, "matchExpressions"))) {
        js_set_str(requirement, "key", rename(js_str(requirement, "key")));
        js_append(to, "matchExpressions", requirement);
    }
}

json_t *selector_to_host(const struct syncer *syncer, const json_t *selector, const char *namespace)
{
    if (!selector)
        return NULL;

    json_t *translated = json_pack("{s{ss ss*}}", "matchLabels", LABEL_TENANT, syncer->name,
                                   LABEL_NAMESPACE, namespace);
    add_requirements(translated, selector, names_label);
    return translated;
}

void selector_require_namespaces(json_t *host_selector, const json_t *namespace_selector)
{
    add_requirements(host_selector, namespace_selector, names_namespace_label);
}

json_t *selector_map_to_host(const struct syncer *syncer, const json_t *labels,
                             const char *namespace)
{
    if (!json_object_size(labels))
        return NULL;
    return js_get(selector_to_host(syncer, json_pack("{sO}", "matchLabels", labels), namespace),
                  "matchLabels");
}
