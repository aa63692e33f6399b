#include "manager/planners.h"

#include "manager/steps.h"
#include "spec/objects.h"

/* A RoleBinding elsewhere that names the tenant's account was made by someone with rights there, so
 * unlike the tenant's own settings it can be believed about what is the tenant's. */
static void index_by_grantee(const json_t *binding, json_t *values)
{
    const json_t *subject = json_array_get(js_get(binding, "subjects"), 0);

    if (!js_is(subject, "namespace", obj_namespace(binding)))
        js_add_str(values, js_str(subject, "namespace"));
}

static json_t *published_elsewhere(const struct caches *caches, const char *namespace)
{
    struct cache *bindings = caches_cache(caches, &RES_ROLE_BINDINGS);
    json_t *objects = json_array();

    JS_EACH (binding, cache_index_list(cache_index(bindings, index_by_grantee), namespace)) {
        json_t *role = cache_get(caches_cache(caches, &RES_ROLES), obj_key(binding));

        JS_EACH (name, js_select(role, "rules[].resourceNames[]"))
            json_array_append(objects,
                              cache_get(caches_cache(caches, &RES_SECRETS),
                                        key_join(obj_namespace(binding), js_str(name, ""))));
        json_array_append(objects, role);
        json_array_append(objects, binding);
    }
    return objects;
}

static json_t *objects_of(const struct caches *caches, const char *name, const char *namespace)
{
    json_t *found = published_elsewhere(caches, namespace), *objects = json_array();

    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        if ((*kind)->namespaced)
            json_array_extend(found, cache_list(caches_cache(caches, *kind), namespace));
    JS_EACH (named, objects_cluster_wide(namespace))
        json_array_append(
            found, cache_get(caches_cache(caches, objects_resource(named)), obj_name(named)));
    JS_EACH (object, found)
        if (text_eq(obj_label(object, LABEL_TENANT), name) && !obj_label(object, LABEL_NAMESPACE))
            json_array_append(objects, object);
    return objects;
}

static void on_deletion(struct plan *plan, struct steps *steps, const struct lifecycle_plan *result)
{
    if (result->diagnosis.reason)
        plan_warn(plan, steps->subject, result->diagnosis.reason, "%s", result->diagnosis.message);
}

/* A key is that of a StatefulSet. */
static void plan_expiry(struct plan *plan, void *context, const char *key)
{
    const struct caches *caches = context;
    struct cache *sets = caches_cache(caches, &RES_STATEFUL_SETS);
    const json_t *set = cache_get(sets, key);
    const char *name = obj_label(set, LABEL_TENANT), *namespace = obj_namespace(set);
    int64_t end = objects_expiry(set);

    if (!end || !name || !text_eq(obj_name(set), OWN_NAME) ||
        obj_annotation(set, ANNOTATION_VIRTUAL_CLUSTER) ||
        obj_deleting(cache_get(caches->namespaces, namespace)))
        return;
    if (plan->now < end) {
        plan_again_at(plan, end);
        return;
    }
    /* Its time may just have been extended. */
    plan_confirm_current(plan, sets, set);
    plan_inform(plan, set, "Expired", "its time to live is over");
    steps_delete(plan,
                 (struct steps){caches,
                                {name, namespace, .objects = objects_of(caches, name, namespace),
                                 .retains = steps_is_retained(caches, namespace)},
                                set,
                                end,
                                .then = on_deletion});
}

static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    if (!event->after.len)
        reconciler_enqueue(reconciler, key_join(key_namespace(event->key), OWN_NAME));
}

static void ignore(struct reconciler *reconciler UNUSED, void *context UNUSED,
                   struct cache_event *event UNUSED)
{
}

void expiry_start(struct caches *caches)
{
    struct reconciler *expiry =
        reconciler_new(caches->executor, "sublet-expiry", plan_expiry, caches);

    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        caches_watch(expiry, caches, *kind, ignore);
    reconciler_needs(expiry, caches->namespaces);
    reconciler_watch(expiry, caches_cache(caches, &RES_STATEFUL_SETS), NULL);
    reconciler_watch(expiry, caches->pods, on_pod);
}
