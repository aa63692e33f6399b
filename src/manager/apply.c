#include "manager/apply.h"

#include "admin/overlay.h"
#include "kube/client.h"
#include "kube/quantity.h"
#include "manager/delete.h"
#include "manager/status.h"
#include "spec/objects.h"
#include "sync/from_host/classes.h"

/* For what no watch here reports: another's object in the way, or a pod that is refused. */
#define LOOK_AGAIN (15 * SECOND)
#define OWNED "metadata.labels metadata.annotations data rules subjects spec"

/* First it looks, then it acts; so a name that is taken leaves nothing half-made. */
struct upkeep {
    const struct fleet *fleet;
    struct order order;
    json_t *wanted;
    json_t *found; /* by path, for those that the caches lack */
    const char *obstacle;
    unsigned unanswered;
};

static const char *path_of(const json_t *object)
{
    return resource_path(objects_resource(object), obj_namespace(object), obj_name(object), NULL);
}

static struct cache *cache_for(const struct upkeep *upkeep, const json_t *object)
{
    return fleet_cache(upkeep->fleet, objects_resource(object));
}

static json_t *find_current(const struct upkeep *upkeep, const json_t *wanted)
{
    json_t *current = cache_get(cache_for(upkeep, wanted), obj_key(wanted));

    return current ? current : json_object_get(upkeep->found, path_of(wanted));
}

/* What a tenant of this name left in the namespace is adopted, whoever made it. */
static bool is_ours(const struct order *order, const json_t *object)
{
    return fleet_is_marked(object, order->key) ||
           (removal_holds_state(object) &&
            text_eq(obj_label(object, LABEL_TENANT), obj_name(order->cluster)));
}

static struct verdict find_stranger(const struct upkeep *upkeep)
{
    JS_EACH (wanted, upkeep->wanted) {
        const json_t *current = find_current(upkeep, wanted);
        bool at_home = text_eq(obj_namespace(wanted), upkeep->order.namespace);

        if (current && !is_ours(&upkeep->order, current))
            return (struct verdict){
                "Error", at_home ? "NamespaceTaken" : "NameTaken",
                scratch_printf("the %s %s exists and is not this tenant's; remove it%s",
                               js_str(wanted, "kind"), obj_key(wanted),
                               at_home ? "" : ", or choose another name")};
    }
    return (struct verdict){0};
}

static void keep_claim(json_t *desired, const json_t *current)
{
    const char *path = "spec.resources.requests.storage";
    json_t *size = js_get(desired, path);
    const char *text = json_is_string(size) ? js_str(size, "") : js_dump(size);

    js_copy_fields(desired, current, "spec");
    if (quantity_millis(text) > quantity_millis(js_str(current, path)))
        js_set(desired, path, size);
}

/* The pod is replaced only when its settings change, and then it is replaced whole. */
static void keep_stateful_set(const struct order *order, json_t *desired, const json_t *current,
                              const json_t *wanted)
{
    js_copy_fields(desired, current, "spec");
    js_copy_fields(desired, wanted, "spec.replicas");
    if (!order_keeps_pod(order, current))
        js_copy_fields(desired, wanted, "spec.template");
}

/* An older image must go on finding a configuration file that it can read. */
static void keep_config(const struct order *order, json_t *desired, const json_t *current)
{
    if (order_keeps_pod(order, current))
        json_object_set(js_get(desired, "data"), OWN_CONFIG_KEY,
                        json_object_get(js_get(current, "data"), OWN_CONFIG_KEY));
}

/* Without the part whose outline would change with each release. */
static json_t *recorded_part(const json_t *wanted)
{
    json_t *part = js_copy(wanted);

    if (js_is(wanted, "kind", RES_STATEFUL_SETS.kind))
        js_del(part, "spec");
    return part;
}

static bool plan_object(struct plan *plan, const struct upkeep *upkeep, const json_t *wanted)
{
    const struct order *order = &upkeep->order;
    const json_t *current = find_current(upkeep, wanted);
    const struct resource *kind = objects_resource(wanted);
    json_t *desired;

    if (!current) {
        desired = overlay_new(recorded_part(wanted));
        js_copy_fields(desired, wanted, "spec");
        plan_create(plan, cache_for(upkeep, wanted), desired, .subject = order->cluster);
        return true;
    }
    desired = overlay_onto(current, recorded_part(wanted));
    if (kind == &RES_CLAIMS)
        keep_claim(desired, current);
    else if (kind == &RES_STATEFUL_SETS)
        keep_stateful_set(order, desired, current, wanted);
    else if (kind == &RES_CONFIG_MAPS)
        keep_config(order, desired, current);
    return plan_update(plan, cache_for(upkeep, wanted), current, desired, .owned = OWNED,
                       .without_null = true, .subject = order->cluster);
}

static bool plan_namespace(struct plan *plan, const struct upkeep *upkeep)
{
    const struct order *order = &upkeep->order;
    const struct fleet *fleet = upkeep->fleet;
    json_t *namespace = obj_new(&RES_NAMESPACES, NULL, order->namespace);

    if (cache_has(fleet->namespaces, order->namespace))
        return false;
    js_set(namespace, "metadata.labels", js_copy(fleet->policy->namespace_labels));
    obj_set_annotation(namespace, ANNOTATION_VIRTUAL_CLUSTER, order->key);
    obj_set_annotation(namespace, ANNOTATION_MADE_FOR, obj_name(order->cluster));
    plan_create(plan, fleet->namespaces, namespace, .subject = order->cluster);
    return true;
}

static bool plan_writes(struct plan *plan, const struct upkeep *upkeep)
{
    const struct order *order = &upkeep->order;
    bool writes = plan_namespace(plan, upkeep);

    JS_EACH (wanted, upkeep->wanted)
        writes |= plan_object(plan, upkeep, wanted);
    /* The workloads of a paused tenant go only when its serve is no longer there to see it. */
    if (js_bool(order->settings, "paused") && fleet_own_pod(upkeep->fleet, order->namespace))
        return writes;
    JS_EACH (object, objects_dropped(fleet_objects(upkeep->fleet, order->key), upkeep->wanted)) {
        if (!removal_holds_state(object) && !obj_deleting(object)) {
            removal_plan_one(plan, upkeep->fleet, object, order->cluster);
            writes = true;
        }
    }
    return writes;
}

/* Ready is reported only by a plan that has nothing left to write. */
static void act(struct plan *plan, const struct upkeep *upkeep)
{
    const struct fleet *fleet = upkeep->fleet;
    const struct order *order = &upkeep->order;
    struct verdict stranger = find_stranger(upkeep);
    const char *refusal = plan_any_refusal(plan);

    if (stranger.phase) {
        verdict_plan(plan, fleet, order, stranger);
        plan_again_at(plan, plan->now + LOOK_AGAIN);
        return;
    }
    if (plan_refusal(plan, fleet->clusters, order->key, "status"))
        refusal = NULL;
    if (refusal)
        verdict_plan(plan, fleet, order, (struct verdict){"Error", "HostRefused", refusal});
    else if (!cache_has(fleet->namespaces, order->namespace))
        verdict_plan(plan, fleet, order,
                     verdict_progress(order, "Creating", "its objects are being made"));
    if (plan_writes(plan, upkeep))
        return;
    if (refusal)
        plan_again_at(plan, plan->now); /* it was of something that is no longer wanted */
    else
        verdict_plan(plan, fleet, order, verdict_judge(fleet, order, upkeep->obstacle));
}

static void count_answer(struct plan *plan, struct upkeep *upkeep)
{
    if (--upkeep->unanswered == 0)
        act(plan, upkeep);
}

/* Any failure counts as absence, since the create that follows will tell. */
static void on_object(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct upkeep *upkeep = arg;
    json_t *object = kube_ok(reply) ? js_parse(reply->body.start, reply->body.len, NULL) : NULL;

    if (objects_resource(object)) {
        json_object_set(upkeep->found, path_of(object), object);
        plan_again_at(plan, plan->now + LOOK_AGAIN);
    }
    count_answer(plan, upkeep);
}

static void on_events(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct upkeep *upkeep = arg;
    json_t *events = js_get(js_parse(reply->body.start, reply->body.len, NULL), "items");

    js_sort_by(events, "lastTimestamp");
    JS_EACH (event, events)
        upkeep->obstacle = js_is(event, "reason", "FailedCreate") ? js_str(event, "message") : NULL;
    count_answer(plan, upkeep);
}

static void look(struct plan *plan, struct upkeep *upkeep, const char *path,
                 void (*answered)(struct plan *, void *, const struct kube_reply *))
{
    upkeep->unanswered++;
    plan_request(plan, upkeep->fleet->host, "GET", path, NULL, .answered = answered, .arg = upkeep,
                 .alongside = true);
}

/* Only an Event tells why a StatefulSet has no pod. */
static void look_for_obstacle(struct plan *plan, struct upkeep *upkeep)
{
    const char *namespace = upkeep->order.namespace;
    const json_t *set = fleet_own(upkeep->fleet, &RES_STATEFUL_SETS, namespace);

    if (!js_int(set, "spec.replicas") || js_int(set, "status.readyReplicas") ||
        fleet_own_pod(upkeep->fleet, namespace))
        return;
    plan_again_at(plan, plan->now + LOOK_AGAIN);
    look(plan, upkeep,
         scratch_printf("%s?fieldSelector=involvedObject.uid%%3D%s",
                        resource_path(&RES_EVENTS, namespace, NULL, NULL),
                        text_url_escape(obj_uid(set))),
         on_events);
}

static void record_classes(const struct upkeep *upkeep, const struct resource *resource,
                           const struct cache *classes)
{
    json_t *config_map = json_array_get(upkeep->wanted, 0);

    classes_record(config_map, find_current(upkeep, config_map), resource,
                   cache_state(classes) == CACHE_SYNCED ? cache_list(classes, NULL) : NULL);
}

void upkeep_plan(struct plan *plan, const struct fleet *fleet, const struct order *order)
{
    struct upkeep *upkeep = scratch_alloc(sizeof *upkeep);
    bool has_home = cache_has(fleet->namespaces, order->namespace);

    *upkeep = (struct upkeep){fleet, *order, order_objects(order), json_object(), .unanswered = 1};
    record_classes(upkeep, &RES_STORAGE_CLASSES, fleet->storage_classes);
    record_classes(upkeep, &RES_SNAPSHOT_CLASSES, fleet->snapshot_classes);
    /* The caches hold only what has sublet's labels. */
    JS_EACH (wanted, upkeep->wanted)
        if (!find_current(upkeep, wanted) &&
            (has_home || !text_eq(obj_namespace(wanted), order->namespace)))
            look(plan, upkeep, path_of(wanted), on_object);
    look_for_obstacle(plan, upkeep);
    count_answer(plan, upkeep);
}
