#include "controllers/lib/controller_ref.h"

#include "controllers/lib/pods.h"
#include "controllers/lib/selected.h"

/* Orphans are filed under each of their labels, and owners under one label that they require, so
 * that neither has to look through a whole namespace for the other. */
static const char *under_uid(const char *namespace, const char *uid)
{
    return scratch_printf("%s/ %s", namespace, uid);
}

static void add_orphan_places(const json_t *object, json_t *places)
{
    js_add_str(places, obj_namespace(object));
    selected_add_places(places, obj_namespace(object), js_get(object, "metadata.labels"));
}

static void index_child(const json_t *child, json_t *places)
{
    const json_t *controller = obj_controller(child);

    if (controller)
        js_add_str(places, under_uid(obj_namespace(child), js_str(controller, "uid")));
    else
        add_orphan_places(child, places);
}

const json_t *controller_ref_selector(const json_t *owner)
{
    json_t *selector = js_get(owner, "spec.selector");

    if (selector && js_is(owner, "kind", RES_REPLICATION_CONTROLLERS.kind))
        return json_pack("{sO}", "matchLabels", selector);
    return selector;
}

static void index_owner(const json_t *owner, json_t *places)
{
    const json_t *selector = controller_ref_selector(owner);

    if (selector)
        js_add_str(places, selected_selector_place(obj_namespace(owner), selector));
}

struct controller_ref_manager controller_ref_manager(struct cache *owners, struct cache *children)
{
    return (struct controller_ref_manager){owners, children, cache_index(owners, index_owner),
                                           cache_index(children, index_child)};
}

json_t *controller_ref_keys(const struct controller_ref_manager *refs, const char *namespace,
                            const char *owner_uid)
{
    return cache_index_keys(refs->by_controller, under_uid(namespace, owner_uid));
}

struct span controller_ref_of(struct span object)
{
    struct span references = scan_get(object, "metadata.ownerReferences");

    for (struct span reference = {0}; scan_next_item(references, &reference);)
        if (scan_bool(reference, "controller"))
            return reference;
    return (struct span){0};
}

struct claim {
    struct plan *plan;
    const struct controller_ref_manager *refs;
    const json_t *owner;
    struct label_matcher matcher;
    size_t writes;
};

static bool is_selected(struct claim *claim, const char *key, struct span child)
{
    return (!claim->refs->fits || claim->refs->fits(claim->owner, key_name(key))) &&
           selected_matches(&claim->matcher, child);
}

static bool is_ignored(const struct claim *claim, struct span child)
{
    return claim->writes == PODS_PER_PLAN || (claim->refs->ignores && claim->refs->ignores(child));
}

static void set_owned(struct claim *claim, const char *key, bool owned)
{
    const json_t *child = cache_get(claim->refs->children, key);
    json_t *desired = js_pick(child, "metadata.finalizers");

    JS_EACH (reference, js_get(child, "metadata.ownerReferences"))
        if (!js_is(reference, "uid", obj_uid(claim->owner)))
            js_append(desired, "metadata.ownerReferences", reference);
    if (owned)
        obj_set_controller(desired, claim->owner);
    if (owned && claim->refs->finalizer)
        obj_set_finalizer(desired, claim->refs->finalizer, true);
    /* The owner may be gone already, and the garbage collector would then take the child. */
    if (!claim->writes)
        plan_confirm_current(claim->plan, claim->refs->owners, claim->owner);
    plan_update(claim->plan, claim->refs->children, child, desired,
                .owned = "metadata.ownerReferences metadata.finalizers", .subject = claim->owner,
                .alongside = claim->writes > 0);
    claim->writes++;
}

/* The shortest list that holds every orphan that the selector can match. */
static json_t *candidates(const struct claim *claim)
{
    const struct cache_index *index = claim->refs->by_controller;
    const char *namespace = obj_namespace(claim->owner);
    const char *best = selected_rarest_place(index, namespace, claim->matcher.selector);

    return cache_index_keys(index, best ? best : namespace);
}

json_t *controller_ref_claim(struct plan *plan, const struct controller_ref_manager *refs,
                             const json_t *owner)
{
    struct claim claim = {plan, refs, owner, {controller_ref_selector(owner)}};
    json_t *keys = controller_ref_keys(refs, obj_namespace(owner), obj_uid(owner));

    if (obj_deleting(owner) || !claim.matcher.selector)
        return keys;
    JS_EACH (key, keys) {
        struct span child = cache_peek(refs->children, js_str(key, ""));

        if (!is_selected(&claim, js_str(key, ""), child) && !is_ignored(&claim, child))
            set_owned(&claim, js_str(key, ""), false);
    }
    JS_EACH (key, candidates(&claim)) {
        struct span child = cache_peek(refs->children, js_str(key, ""));

        if (is_selected(&claim, js_str(key, ""), child) && !is_ignored(&claim, child) &&
            !scan_get(child, "metadata.deletionTimestamp").len)
            set_owned(&claim, js_str(key, ""), true);
    }
    return claim.writes ? NULL : keys;
}

static bool enqueue_controller(struct reconciler *reconciler,
                               const struct controller_ref_manager *refs, const char *child_key,
                               struct span child)
{
    struct span controller = controller_ref_of(child);

    if (scan_is(controller, "kind", cache_resource(refs->owners)->kind))
        reconciler_enqueue(reconciler,
                           key_join(key_namespace(child_key), scan_str(controller, "name")));
    return controller.len > 0;
}

void controller_ref_enqueue(struct reconciler *reconciler,
                            const struct controller_ref_manager *refs, struct cache_event *event)
{
    bool was_controlled = enqueue_controller(reconciler, refs, event->key, event->before);

    if (enqueue_controller(reconciler, refs, event->key, event->after) || !event->after.len)
        return;
    if (was_controlled || cache_event_changed_any(event, "metadata.uid metadata.labels"))
        reconciler_enqueue_all(reconciler,
                               selected_indexed(refs->by_selector, key_namespace(event->key),
                                                scan_tree(event->after, "metadata.labels")));
}
