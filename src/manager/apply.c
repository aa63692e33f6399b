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
struct apply {
    const struct caches *caches;
    struct desired_state state;
    json_t *wanted;
    json_t *found; /* by path, for those that the caches lack */
    const char *obstacle;
    unsigned unanswered;
};

static const char *path_of(const json_t *object)
{
    return resource_path(objects_resource(object), obj_namespace(object), obj_name(object), NULL);
}

static struct cache *cache_for(const struct apply *apply, const json_t *object)
{
    return caches_cache(apply->caches, objects_resource(object));
}

static json_t *find_current(const struct apply *apply, const json_t *wanted)
{
    json_t *current = cache_get(cache_for(apply, wanted), obj_key(wanted));

    return current ? current : json_object_get(apply->found, path_of(wanted));
}

/* What a tenant of this name left in the namespace is adopted, whoever made it. */
static bool is_ours(const struct desired_state *state, const json_t *object)
{
    return caches_is_marked(object, state->key) ||
           (delete_holds_state(object) &&
            text_eq(obj_label(object, LABEL_TENANT), obj_name(state->cluster)));
}

static struct vc_status find_stranger(const struct apply *apply)
{
    JS_EACH (wanted, apply->wanted) {
        const json_t *current = find_current(apply, wanted);
        bool at_home = text_eq(obj_namespace(wanted), apply->state.namespace);

        if (current && !is_ours(&apply->state, current))
            return (struct vc_status){
                "Error", at_home ? "NamespaceTaken" : "NameTaken",
                scratch_printf("the %s %s exists and is not this tenant's; remove it%s",
                               js_str(wanted, "kind"), obj_key(wanted),
                               at_home ? "" : ", or choose another name")};
    }
    return (struct vc_status){0};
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
static void keep_stateful_set(const struct desired_state *state, json_t *desired,
                              const json_t *current, const json_t *wanted)
{
    js_copy_fields(desired, current, "spec");
    js_copy_fields(desired, wanted, "spec.replicas");
    if (!desired_state_keeps_pod(state, current))
        js_copy_fields(desired, wanted, "spec.template");
}

/* An older image must go on finding a configuration file that it can read. */
static void keep_config(const struct desired_state *state, json_t *desired, const json_t *current)
{
    if (desired_state_keeps_pod(state, current))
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

static bool plan_object(struct plan *plan, const struct apply *apply, const json_t *wanted)
{
    const struct desired_state *state = &apply->state;
    const json_t *current = find_current(apply, wanted);
    const struct resource *kind = objects_resource(wanted);
    json_t *desired;

    if (!current) {
        desired = overlay_new(recorded_part(wanted));
        js_copy_fields(desired, wanted, "spec");
        plan_create(plan, cache_for(apply, wanted), desired, .subject = state->cluster);
        return true;
    }
    desired = overlay_onto(current, recorded_part(wanted));
    if (kind == &RES_CLAIMS)
        keep_claim(desired, current);
    else if (kind == &RES_STATEFUL_SETS)
        keep_stateful_set(state, desired, current, wanted);
    else if (kind == &RES_CONFIG_MAPS)
        keep_config(state, desired, current);
    return plan_update(plan, cache_for(apply, wanted), current, desired, .owned = OWNED,
                       .without_null = true, .subject = state->cluster);
}

static bool plan_namespace(struct plan *plan, const struct apply *apply)
{
    const struct desired_state *state = &apply->state;
    const struct caches *caches = apply->caches;
    json_t *namespace = obj_new(&RES_NAMESPACES, NULL, state->namespace);

    if (cache_has(caches->namespaces, state->namespace))
        return false;
    js_set(namespace, "metadata.labels", js_copy(caches->policy->namespace_labels));
    obj_set_annotation(namespace, ANNOTATION_VIRTUAL_CLUSTER, state->key);
    obj_set_annotation(namespace, ANNOTATION_MADE_FOR, obj_name(state->cluster));
    plan_create(plan, caches->namespaces, namespace, .subject = state->cluster);
    return true;
}

static bool plan_writes(struct plan *plan, const struct apply *apply)
{
    const struct desired_state *state = &apply->state;
    bool writes = plan_namespace(plan, apply);

    JS_EACH (wanted, apply->wanted)
        writes |= plan_object(plan, apply, wanted);
    /* The workloads of a paused tenant go only when its serve is no longer there to see it. */
    if (js_bool(state->settings, "paused") && caches_own_pod(apply->caches, state->namespace))
        return writes;
    JS_EACH (object, objects_dropped(caches_objects(apply->caches, state->key), apply->wanted)) {
        if (!delete_holds_state(object) && !obj_deleting(object)) {
            delete_plan_one(plan, apply->caches, object, state->cluster);
            writes = true;
        }
    }
    return writes;
}

/* Ready is reported only by a plan that has nothing left to write. */
static void act(struct plan *plan, const struct apply *apply)
{
    const struct caches *caches = apply->caches;
    const struct desired_state *state = &apply->state;
    struct vc_status stranger = find_stranger(apply);
    const char *refusal = plan_any_refusal(plan);

    if (stranger.phase) {
        vc_status_plan(plan, caches, state, stranger);
        plan_again_at(plan, plan->now + LOOK_AGAIN);
        return;
    }
    if (plan_refusal(plan, caches->clusters, state->key, "status"))
        refusal = NULL;
    if (refusal)
        vc_status_plan(plan, caches, state, (struct vc_status){"Error", "HostRefused", refusal});
    else if (!cache_has(caches->namespaces, state->namespace))
        vc_status_plan(plan, caches, state,
                       vc_status_progress(state, "Creating", "its objects are being made"));
    if (plan_writes(plan, apply))
        return;
    if (refusal)
        plan_again_at(plan, plan->now); /* it was of something that is no longer wanted */
    else
        vc_status_plan(plan, caches, state, vc_status_judge(caches, state, apply->obstacle));
}

static void count_answer(struct plan *plan, struct apply *apply)
{
    if (--apply->unanswered == 0)
        act(plan, apply);
}

/* Any failure counts as absence, since the create that follows will tell. */
static void on_object(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct apply *apply = arg;
    json_t *object = kube_ok(reply) ? js_parse(reply->body.start, reply->body.len, NULL) : NULL;

    if (objects_resource(object)) {
        json_object_set(apply->found, path_of(object), object);
        plan_again_at(plan, plan->now + LOOK_AGAIN);
    }
    count_answer(plan, apply);
}

static void on_events(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct apply *apply = arg;
    json_t *events = js_get(js_parse(reply->body.start, reply->body.len, NULL), "items");

    js_sort_by(events, "lastTimestamp");
    JS_EACH (event, events)
        apply->obstacle = js_is(event, "reason", "FailedCreate") ? js_str(event, "message") : NULL;
    count_answer(plan, apply);
}

static void look(struct plan *plan, struct apply *apply, const char *path,
                 void (*answered)(struct plan *, void *, const struct kube_reply *))
{
    apply->unanswered++;
    plan_request(plan, apply->caches->host, "GET", path, NULL, .answered = answered, .arg = apply,
                 .alongside = true);
}

/* Only an Event tells why a StatefulSet has no pod. */
static void look_for_obstacle(struct plan *plan, struct apply *apply)
{
    const char *namespace = apply->state.namespace;
    const json_t *set = caches_own(apply->caches, &RES_STATEFUL_SETS, namespace);

    if (!js_int(set, "spec.replicas") || js_int(set, "status.readyReplicas") ||
        caches_own_pod(apply->caches, namespace))
        return;
    plan_again_at(plan, plan->now + LOOK_AGAIN);
    look(plan, apply,
         scratch_printf("%s?fieldSelector=involvedObject.uid%%3D%s",
                        resource_path(&RES_EVENTS, namespace, NULL, NULL),
                        text_url_escape(obj_uid(set))),
         on_events);
}

static void record_classes(const struct apply *apply, const struct resource *resource,
                           const struct cache *classes)
{
    json_t *config_map = json_array_get(apply->wanted, 0);

    classes_record(config_map, find_current(apply, config_map), resource,
                   cache_state(classes) == CACHE_SYNCED ? cache_list(classes, NULL) : NULL);
}

void apply_plan(struct plan *plan, const struct caches *caches, const struct desired_state *state)
{
    struct apply *apply = scratch_alloc(sizeof *apply);
    bool has_home = cache_has(caches->namespaces, state->namespace);

    *apply = (struct apply){caches, *state, desired_state_objects(state), json_object(),
                            .unanswered = 1};
    record_classes(apply, &RES_STORAGE_CLASSES, caches->storage_classes);
    record_classes(apply, &RES_SNAPSHOT_CLASSES, caches->snapshot_classes);
    /* The caches hold only what has sublet's labels. */
    JS_EACH (wanted, apply->wanted)
        if (!find_current(apply, wanted) &&
            (has_home || !text_eq(obj_namespace(wanted), state->namespace)))
            look(plan, apply, path_of(wanted), on_object);
    look_for_obstacle(plan, apply);
    count_answer(plan, apply);
}
