/* Affinity, topology spread and a preset node, rewritten to mean the same to the host's scheduler.
 */
#include "kube/selector.h"
#include "model/condition.h"
#include "model/pod.h"
#include "sync/to_host/pod/translate.h"
#include "sync/to_host/scheduling/schedulers.h"
#include "sync/to_host/scheduling/steering.h"
#include "sync/to_host/selectors.h"

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define PREFERRED "preferredDuringSchedulingIgnoredDuringExecution"

static json_t *requirement_in(const char *key, json_t *values)
{
    return json_pack("{ss ss sO}", "key", key, "operator", "In", "values", values);
}

/* A list and a selector together mean their union, which one selector cannot express. */
static json_t *namespaces_of(const struct syncer *syncer, const json_t *term)
{
    json_t *names = js_copy(js_get(term, "namespaces"));

    if (js_get(term, "namespaceSelector"))
        JS_EACH (namespace, cache_list(syncer->namespaces, NULL))
            if (!js_find(names, "", obj_name(namespace)) &&
                selector_matches(js_get(term, "namespaceSelector"),
                                 js_get(namespace, "metadata.labels")))
                json_array_append(names, js_get(namespace, "metadata.name"));
    return names;
}

/* Every server that stores an affinity's label keys has merged them into its selector. */
static void translate_term(const struct syncer *syncer, json_t *term, const json_t *pod)
{
    bool listed = js_len(term, "namespaces"),
         elsewhere = listed || js_get(term, "namespaceSelector");
    json_t *selector = selector_to_host(syncer, js_get(term, "labelSelector"),
                                        elsewhere ? NULL : obj_namespace(pod));

    if (selector && listed)
        js_append(selector, "matchExpressions",
                  requirement_in(LABEL_NAMESPACE, namespaces_of(syncer, term)));
    else if (selector)
        selector_require_namespaces(selector, js_get(term, "namespaceSelector"));
    js_set(term, "labelSelector", selector);
    js_del_fields(term, "namespaces namespaceSelector matchLabelKeys mismatchLabelKeys");
}

/* A key cannot be in both the list and the selector unless the tenant's server has merged it. */
static void translate_spread(const struct syncer *syncer, json_t *constraint, const json_t *pod)
{
    json_t *selector = js_get(constraint, "labelSelector");

    JS_EACH (item, js_get(constraint, "matchLabelKeys")) {
        const char *key = js_str(item, ""), *value = obj_label(pod, key);

        if (selector && value && !js_find(js_get(selector, "matchExpressions"), "key", key))
            js_append(selector, "matchExpressions", requirement_in(key, json_pack("[s]", value)));
    }
    js_set(constraint, "labelSelector", selector_to_host(syncer, selector, obj_namespace(pod)));
    js_del(constraint, "matchLabelKeys");
}

/* A kubelet would refuse a pod that is confined to other nodes, but the tenant would by then have
 * been shown this one. */
static bool would_admit(const json_t *config, const json_t *node, const json_t *copy)
{
    JS_EACH (taint, js_get(node, "spec.taints"))
        if (!js_is(taint, "effect", "PreferNoSchedule") &&
            !pod_tolerates(js_get(copy, "spec.tolerations"), taint))
            return false;
    return node && !js_bool(node, "spec.unschedulable") &&
           selector_map_matches(js_get(config, "pods.nodeSelector"),
                                js_get(node, "metadata.labels"));
}

/* A binding sets that condition, and a pod that was made with its node lacks it. */
static bool was_bound_in_tenant(const json_t *config, const json_t *pod)
{
    return schedulers_is_tenants(config, pod) && condition_find(pod, "PodScheduled");
}

/* A preset node skips the scheduler, and with it the host's taints. So it stays only where the node
 * is known to be open to this pod; otherwise the affinity alone takes the pod there. A scheduler in
 * the tenant cannot see the pods of others, and a kubelet would fail a pod that does not fit. */
static void translate_node_name(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const char *name = js_str(copy, "spec.nodeName");
    const char *terms = "spec.affinity.nodeAffinity." REQUIRED ".nodeSelectorTerms";

    if (!*name)
        return;
    if (!js_len(copy, terms))
        js_append(copy, terms, json_object());
    JS_EACH (term, js_get(copy, terms))
        js_append(term, "matchFields", requirement_in("metadata.name", json_pack("[s]", name)));
    if (was_bound_in_tenant(syncer->config, pod) || !cache_is_current(syncer->host_nodes) ||
        !would_admit(syncer->config, cache_get(syncer->host_nodes, name), copy))
        js_del(copy, "spec.nodeName");
}

void pod_translate_scheduling(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const char *terms = "podAffinity." REQUIRED "[] podAntiAffinity." REQUIRED "[] "
                        "podAffinity." PREFERRED "[].podAffinityTerm "
                        "podAntiAffinity." PREFERRED "[].podAffinityTerm";

    schedulers_translate(syncer, copy, pod);
    steering_translate(syncer, copy, pod);
    for (const char *pattern; (pattern = text_next(&terms, ' '));)
        JS_EACH (term, js_select(js_get(copy, "spec.affinity"), pattern))
            translate_term(syncer, term, pod);
    JS_EACH (constraint, js_get(copy, "spec.topologySpreadConstraints"))
        translate_spread(syncer, constraint, pod);
    translate_node_name(syncer, copy, pod);
}
