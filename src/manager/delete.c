#include "manager/delete.h"

#include "admin/foreign_objects.h"
#include "contract/synced_kinds.h"
#include "kube/client.h"
#include "spec/objects.h"

#define SWEEP_PERIOD (2 * SECOND)
/* How long a namespace's contents are asked for while the host fails to tell. */
#define CENSUS_PATIENCE (5 * MINUTE)
#define CENSUS_PERIOD (15 * SECOND)

enum {
    SWEEP_PAGE = 50
};

struct sweep {
    const struct caches *caches;
    struct delete_request request;
    const struct resource *const *kind;
    bool tenant_lookup_any;
    const json_t *namespace; /* if it is to go too */
};

bool delete_is_retained(const struct caches *caches, const char *namespace)
{
    return objects_is_retained(caches_own(caches, &RES_CLAIMS, namespace)) ||
           objects_is_retained(
               cache_get(caches_cache(caches, &RES_CONFIG_MAPS), key_join(namespace, OWN_VOLUMES)));
}

void delete_plan_one(struct plan *plan, const struct caches *caches, const json_t *object,
                     const json_t *subject)
{
    if (!obj_deleting(object))
        plan_delete(plan, caches_cache(caches, objects_resource(object)), object,
                    .subject = subject);
}

bool delete_holds_state(const json_t *object)
{
    return objects_resource(object) == &RES_CLAIMS ||
           (objects_resource(object) == &RES_CONFIG_MAPS && text_eq(obj_name(object), OWN_VOLUMES));
}

static bool stays(const struct delete_request *request, const json_t *object)
{
    return request->retains && delete_holds_state(object);
}

static bool is_at_home(const struct delete_request *request, const json_t *object)
{
    return text_eq(obj_namespace(object), request->namespace);
}

/* The StatefulSet says that the tenant's time is up, and a RoleBinding leads to its Secret. */
static int turn_of(const json_t *object)
{
    return js_is(object, "kind", "StatefulSet") ? 2 : js_is(object, "kind", "RoleBinding");
}

static int compare_turns(const json_t *a, const json_t *b, void *arg UNUSED)
{
    return turn_of(a) - turn_of(b);
}

static void delete_objects(struct plan *plan, const struct caches *caches,
                           const struct delete_request *request, bool at_home_too)
{
    json_t *objects = js_copy(request->objects);

    js_sort(objects, compare_turns, NULL);
    JS_EACH (object, objects)
        if (!stays(request, object) && (at_home_too || !is_at_home(request, object)))
            delete_plan_one(plan, caches, object, request->subject);
}

/* Elsewhere, anyone can put the mark on an object of theirs and hold it with a finalizer. */
static bool has_any(const struct delete_request *request, bool at_home)
{
    JS_EACH (object, request->objects)
        if (!stays(request, object) && is_at_home(request, object) == at_home &&
            (at_home || !obj_deleting(object)))
            return true;
    return false;
}

/* The last step, for a tenant whose namespace stays. */
static void finish(struct plan *plan, const struct caches *caches,
                   const struct delete_request *request, bool at_home_too)
{
    delete_objects(plan, caches, request, at_home_too);
    if (request->done && !has_any(request, false) && !(at_home_too && has_any(request, true)))
        request->done(plan, caches, request);
}

static json_t *find_occupants(struct host_survey *survey, const void *arg)
{
    const struct sweep *sweep = arg;

    return foreign_objects_find(survey, sweep->request.name, sweep->request.namespace);
}

static void on_occupants(struct plan *plan, void *arg, const struct host_survey *survey)
{
    const struct sweep *sweep = arg;
    const struct delete_request *request = &sweep->request;
    const char *objection = foreign_objects_objection(survey);

    if (!objection) {
        delete_objects(plan, sweep->caches, request, false);
        plan_delete(plan, sweep->caches->namespaces, sweep->namespace, .subject = request->subject);
    } else if (survey->may_pass && plan->now < request->since + CENSUS_PATIENCE) {
        plan_again_at(plan, plan->now + CENSUS_PERIOD);
    } else {
        plan_warn(plan, request->subject, "NamespaceKept", "namespace %s stays, because %s",
                  request->namespace, objection);
        finish(plan, sweep->caches, request, true);
    }
}

static void conclude(struct plan *plan, struct sweep *sweep)
{
    if (sweep->namespace)
        host_survey_plan(plan, sweep->caches->host, find_occupants, sweep, on_occupants);
    else
        finish(plan, sweep->caches, &sweep->request, true);
}

static void sweep_on(struct plan *plan, struct sweep *sweep);

static void ignore_answer(struct plan *plan UNUSED, void *arg UNUSED,
                          const struct kube_reply *reply UNUSED)
{
}

static void on_workloads(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct sweep *sweep = arg;
    const struct resource *kind = *sweep->kind++;
    struct span item = {0};

    sweep->tenant_lookup_any |= !kube_ok(reply) && reply->status != 404;
    while (scan_next_item(scan_get(reply->body, "items"), &item)) {
        struct span metadata = scan_get(item, "metadata");
        const json_t *meta = js_parse(metadata.start, metadata.len, NULL);
        const json_t *labels = js_get(meta, "labels");

        if (js_is(json_object_get(labels, "app.kubernetes.io/name"), "", "sublet") &&
            !json_object_get(labels, LABEL_NAMESPACE))
            continue;
        sweep->tenant_lookup_any = true;
        if (!js_get(meta, "deletionTimestamp"))
            plan_request(plan, sweep->caches->host, "DELETE",
                         resource_path(kind, sweep->request.namespace, js_str(meta, "name"), NULL),
                         json_pack("{s{ss}}", "preconditions", "uid", js_str(meta, "uid")),
                         .answered = ignore_answer, .alongside = true);
    }
    sweep_on(plan, sweep);
}

/* What serve made is in no cache here, so it is listed, a kind at a time, until none is left. */
static void sweep_on(struct plan *plan, struct sweep *sweep)
{
    const struct delete_request *request = &sweep->request;

    while (request->retains && *sweep->kind && synced_kind_named((*sweep->kind)->kind)->holds_data)
        sweep->kind++;
    if (*sweep->kind)
        plan_request(plan, sweep->caches->host, "GET",
                     scratch_printf("%s?limit=%d&labelSelector=%s%%3D%s",
                                    resource_path(*sweep->kind, request->namespace, NULL, NULL),
                                    SWEEP_PAGE, text_url_escape(LABEL_TENANT),
                                    text_url_escape(request->name)),
                     NULL, .answered = on_workloads, .arg = sweep);
    else if (sweep->tenant_lookup_any)
        plan_again_at(plan, plan->now + SWEEP_PERIOD);
    else
        conclude(plan, sweep);
}

/* Returns whether its pod may still be making things. */
static bool stop(struct plan *plan, const struct caches *caches,
                 const struct delete_request *request)
{
    const json_t *set = caches_own(caches, &RES_STATEFUL_SETS, request->namespace);

    return set && (plan_update(plan, caches_cache(caches, &RES_STATEFUL_SETS), set,
                               json_pack("{s{si}}", "spec", "replicas", 0),
                               .owned = "spec.replicas", .subject = request->subject) ||
                   caches_own_pod(caches, request->namespace));
}

/* Another tenant may have moved into a namespace that this one left. */
static bool is_alone(const struct caches *caches, const struct delete_request *request)
{
    const json_t *set = caches_own(caches, &RES_STATEFUL_SETS, request->namespace);
    const json_t *config_map = caches_own(caches, &RES_CONFIG_MAPS, request->namespace);

    return (!set || js_find(request->objects, "metadata.uid", obj_uid(set))) &&
           (!config_map || js_find(request->objects, "metadata.uid", obj_uid(config_map)));
}

void delete_plan(struct plan *plan, const struct caches *caches,
                 const struct delete_request *request)
{
    const json_t *namespace = cache_get(caches->namespaces, request->namespace);
    struct sweep *sweep = scratch_alloc(sizeof *sweep);

    *sweep = (struct sweep){caches, *request, synced_kinds_resources()};
    if (!request->retains && text_eq(obj_annotation(namespace, ANNOTATION_MADE_FOR), request->name))
        sweep->namespace = namespace;
    if (!is_alone(caches, request))
        finish(plan, caches, request, false);
    else if (obj_deleting(sweep->namespace))
        delete_objects(plan, caches, request, false);
    else if (!has_any(request, true))
        conclude(plan, sweep);
    else if (!stop(plan, caches, request))
        sweep_on(plan, sweep);
}
