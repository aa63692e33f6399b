#include "sync/to_host/scheduling/steering.h"

#include "base/digest.h"
#include "kube/selector.h"
#include "model/node_fields.h"
#include "model/pod.h"
#include "sync/to_host/scheduling/schedulers.h"

#define REQUIRED_TERMS REQUIRED_NODES ".nodeSelectorTerms"
#define PREFERRED_TERMS "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution"
#define PLACEMENT "nodeSelector affinity.nodeAffinity"
#define NODE_FIELDS "metadata.labels metadata.annotations spec"
/* In the index, beside label keys, which have no spaces. */
#define ANY " any"
#define TAINTED " tainted"

enum {
    MARK_LENGTH = 10,
    HIGHEST_WEIGHT = 100
};

static struct cache *stand_ins(const struct syncer *syncer)
{
    return cluster_cache(syncer->tenant, &RES_NODES);
}

static void index_own_fields(const json_t *node, json_t *values)
{
    if (!node_is_stand_in(node))
        return;
    json_array_extend(values, js_keys(node_own_labels(node)));
    if (json_array_size(node_own_taints(node)))
        js_add_str(values, TAINTED);
    if (json_array_size(values))
        js_add_str(values, ANY);
}

static struct cache_index *own_fields(const struct syncer *syncer)
{
    return cache_index(stand_ins(syncer), index_own_fields);
}

static json_t *stand_in(const struct syncer *syncer, const json_t *name)
{
    return cache_get_fields(stand_ins(syncer), js_str(name, ""), NODE_FIELDS);
}

/* A requirement on a field takes one value only. */
static void require_name(json_t *term, const char *relation, json_t *name)
{
    js_append(
        term, "matchFields",
        json_pack("{ss ss s[O]}", "key", "metadata.name", "operator", relation, "values", name));
}

static bool can_reach(const json_t *spec, const json_t *term, const char *node)
{
    return (!js_get(spec, "nodeName") || js_is(spec, "nodeName", node)) &&
           (!js_len(term, "matchFields") ||
            selector_node_matches(
                json_pack("{s[o]}", "nodeSelectorTerms", js_pick(term, "matchFields")), node,
                NULL));
}

/* Terms that no node matches twice, and that together mean on the host what `term` means in the
 * tenant. A node is named only where its own labels change the answer. */
static json_t *split_term(const struct syncer *syncer, const json_t *spec, const json_t *term)
{
    json_t *elsewhere = js_copy(term), *terms = json_pack("[O]", elsewhere), *nodes = json_object();

    JS_EACH (requirement, js_get(term, "matchExpressions"))
        JS_EACH (name, cache_index_keys(own_fields(syncer), js_str(requirement, "key")))
            if (can_reach(spec, term, js_str(name, "")))
                json_object_set(nodes, js_str(name, ""), name);

    JS_EACH (name, js_keys(nodes)) {
        const json_t *labels = node_own_labels(stand_in(syncer, name));
        json_t *there = json_object();
        bool in_tenant = true, on_host = true;

        JS_EACH (requirement, js_get(term, "matchExpressions")) {
            if (json_object_get(labels, js_str(requirement, "key"))) {
                in_tenant &= selector_requirement_matches(requirement, labels);
                on_host &= selector_requirement_matches(requirement, NULL);
            } else {
                js_append(there, "matchExpressions", js_copy(requirement));
            }
        }
        require_name(there, "In", name);
        if (in_tenant && !on_host)
            json_array_append(terms, there);
        else if (on_host && !in_tenant)
            require_name(elsewhere, "NotIn", name);
    }
    return terms;
}

/* What the host's administrator demands stays in the selector, whatever a Node claims. */
static void move_selector(const struct syncer *syncer, json_t *placement, json_t *term)
{
    JS_EACH (item, js_keys(js_get(placement, "nodeSelector"))) {
        const char *key = js_str(item, "");

        if (!cache_index_count(own_fields(syncer), key) ||
            js_entry(syncer->config, "pods.nodeSelector", key))
            continue;
        js_append(term, "matchExpressions",
                  json_pack("{ss ss s[O]}", "key", key, "operator", "In", "values",
                            js_entry(placement, "nodeSelector", key)));
        js_set_entry(placement, "nodeSelector", key, NULL);
    }
}

static void avoid_taints(const struct syncer *syncer, const json_t *spec, json_t *required,
                         json_t *preferred)
{
    JS_EACH (name, cache_index_keys(own_fields(syncer), TAINTED)) {
        json_t *term = NULL;

        JS_EACH (taint, node_own_taints(stand_in(syncer, name)))
            if (term != required && !pod_tolerates(js_get(spec, "tolerations"), taint))
                term = js_is(taint, "effect", "PreferNoSchedule") ? preferred : required;
        if (term)
            require_name(term, "NotIn", name);
    }
}

/* Each of the terms gets the requirements of `common`, but for an empty one, which matches no node.
 */
static json_t *narrowed(const json_t *terms, json_t *common)
{
    json_t *result = js_copy(terms);

    if (!json_array_size(terms))
        return json_object_size(common) ? json_pack("[O]", common) : NULL;
    JS_EACH (term, result)
        if (js_len(term, "matchExpressions") || js_len(term, "matchFields"))
            JS_EACH_KEY (list, requirements, common)
                JS_EACH (requirement, requirements)
                    js_append(term, list, requirement);
    return result;
}

/* The fields of PLACEMENT as the host needs them, or NULL if those are the pod's own. */
static json_t *steered(const struct syncer *syncer, const json_t *pod)
{
    if (!cache_index_count(own_fields(syncer), ANY))
        return NULL;

    const json_t *spec = js_get(pod, "spec");
    json_t *placement = js_pick(spec, PLACEMENT);
    json_t *required = json_object(), *preferred = json_object();

    move_selector(syncer, placement, required);
    if (!js_get(spec, "nodeName"))
        avoid_taints(syncer, spec, required, preferred);

    js_del_fields(placement, REQUIRED_TERMS " " PREFERRED_TERMS);
    JS_EACH (whole, narrowed(js_get(spec, REQUIRED_TERMS), required))
        JS_EACH (term, split_term(syncer, spec, whole))
            js_append(placement, REQUIRED_TERMS, term);
    JS_EACH (whole, js_get(spec, PREFERRED_TERMS))
        JS_EACH (term, split_term(syncer, spec, js_get(whole, "preference")))
            js_append(placement, PREFERRED_TERMS,
                      js_union(whole, json_pack("{sO*}", "preference", term)));
    if (json_object_size(preferred))
        js_append(placement, PREFERRED_TERMS,
                  json_pack("{si sO}", "weight", HIGHEST_WEIGHT, "preference", preferred));
    return json_equal(placement, js_pick(spec, PLACEMENT)) ? NULL : placement;
}

static const char *mark(const struct syncer *syncer, const json_t *pod, const json_t *placement)
{
    bool is_tenants = schedulers_is_tenants(syncer->config, pod);

    return placement || is_tenants
               ? digest_text(MARK_LENGTH, js_dump(placement), is_tenants ? "tenant" : "host", NULL)
               : NULL;
}

void steering_translate(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const json_t *placement = steered(syncer, pod);

    obj_set_annotation(copy, ANNOTATION_PLACEMENT, mark(syncer, pod, placement));
    if (!placement)
        return;
    js_copy_fields(js_get(copy, "spec"), placement, "affinity.nodeAffinity");
    JS_EACH_KEY (key, value, js_get(pod, "spec.nodeSelector"))
        if (!js_entry(placement, "nodeSelector", key))
            js_set_entry(copy, "spec.nodeSelector", key, NULL);
}

bool steering_replace(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                      const json_t *copy)
{
    /* A pod that has run would count as lost. */
    if (js_get(copy, "spec.nodeName") || obj_deleting(pod) || js_get(pod, "status.startTime") ||
        text_eq(obj_annotation(copy, ANNOTATION_PLACEMENT),
                mark(syncer, pod, steered(syncer, pod))))
        return false;
    if (!obj_deleting(copy))
        plan_delete(plan, syncer->pods.host, copy, .subject = pod, .if_unchanged = true);
    return true;
}

bool steering_uses_toleration(const struct syncer *syncer, const json_t *toleration)
{
    JS_EACH (name, cache_index_keys(own_fields(syncer), TAINTED))
        JS_EACH (taint, node_own_taints(stand_in(syncer, name)))
            if (pod_tolerates(json_pack("[O]", toleration), taint))
                return true;
    return false;
}

static void index_not_started(const json_t *pod, json_t *values)
{
    if (!js_get(pod, "status.startTime"))
        js_add_str(values, "");
}

static json_t *steering_fields(const json_t *node)
{
    return node_is_stand_in(node) ? json_pack("[oo]", node_own_labels(node), node_own_taints(node))
                                  : json_pack("[{}[]]");
}

static void on_node(struct reconciler *pods, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;

    if (cache_event_changed_any(event, NODE_FIELDS) &&
        !json_equal(steering_fields(cache_event_before(event)),
                    steering_fields(cache_event_after(event))))
        reconciler_enqueue_all(
            pods, cache_index_keys(cache_index(syncer->pods.tenant, index_not_started), ""));
}

void steering_start(struct syncer *syncer)
{
    own_fields(syncer);
    reconciler_watch(syncer->pod_reconciler, stand_ins(syncer), on_node);
}
