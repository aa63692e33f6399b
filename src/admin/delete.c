/* Plans how a tenant leaves the host, in steps that any later plan can carry on from. */
#include "admin/lifecycle.h"

#include "contract/pod_contract.h"
#include "contract/synced_kinds.h"
#include "spec/objects.h"

#define STOPPING "stopping the tenant"
#define REMOVING_PODS "removing its pods"
#define REMOVING "removing its other objects"

/* Each of these goes once those before it are gone. */
enum turn {
    TURN_FIRST,
    TURN_BINDING, /* it leads to a Secret that is published elsewhere */
    TURN_VOLUMES, /* it leads to what was retained */
    TURN_RECORD,
};

struct deletion {
    struct host_survey *survey;
    const struct lifecycle *tenant;
    struct lifecycle_plan *plan;
};

static bool must_wait(const struct deletion *deletion)
{
    return deletion->plan->stage || !host_survey_is_complete(deletion->survey);
}

/* The host's garbage collector removes what may not be listed. */
static json_t *list(const struct deletion *deletion, const struct resource *resource,
                    const char *label)
{
    return host_survey_read(
        deletion->survey, resource, deletion->tenant->namespace, .need = READ_IF_ALLOWED,
        .list = {scratch_printf("%s=%s", label, deletion->tenant->name), .metadata_only = true});
}

static json_t *find(const struct deletion *deletion, const struct resource *resource,
                    const char *name)
{
    return host_survey_read(deletion->survey, resource, deletion->tenant->namespace, name);
}

/* As against a copy, which may bear any label of its original's. */
static bool is_own(const json_t *object)
{
    return text_eq(obj_label(object, "app.kubernetes.io/name"), "sublet") &&
           !obj_label(object, LABEL_NAMESPACE);
}

static void remove_copies(const struct deletion *deletion, const char *stage,
                          const struct resource *resource)
{
    JS_EACH (object, list(deletion, resource, LABEL_TENANT))
        if (!is_own(object))
            lifecycle_remove(deletion->plan, stage, resource, object);
}

/* While serve runs, it takes a removed pod for a lost one, and replaces it. */
static void remove_pods(const struct deletion *deletion)
{
    struct lifecycle_plan *plan = deletion->plan;
    const json_t *set = find(deletion, &RES_STATEFUL_SETS, OWN_NAME);
    bool has_set = text_eq(obj_label(set, LABEL_TENANT), deletion->tenant->name);

    if (has_set && js_int(set, "spec.replicas")) {
        lifecycle_add(plan, (struct lifecycle_step){STEP_STOP, &RES_STATEFUL_SETS, set});
        plan->stage = STOPPING;
        plan->left = session_describe(&RES_STATEFUL_SETS, set);
    }
    JS_EACH (pod, list(deletion, &RES_PODS, LABEL_CONTROL_PLANE)) {
        if (!has_set)
            lifecycle_remove(plan, STOPPING, &RES_PODS, pod);
        plan->stage = STOPPING;
        plan->left = session_describe(&RES_PODS, pod);
    }
    if (must_wait(deletion))
        return;
    lifecycle_remove(plan, REMOVING_PODS, &RES_CONFIG_MAPS,
                     find(deletion, &RES_CONFIG_MAPS, OWN_RUNNING));
    remove_copies(deletion, REMOVING_PODS, &RES_PODS);
    JS_EACH (pod, list(deletion, &RES_PODS, LABEL_DNS))
        lifecycle_remove(plan, REMOVING_PODS, &RES_PODS, pod);
}

void *delete_plan_pods(struct host_survey *survey, const void *lifecycle)
{
    const struct deletion deletion = {survey, lifecycle, scratch_alloc(sizeof *deletion.plan)};

    remove_pods(&deletion);
    return deletion.plan;
}

static void remove_workloads(const struct deletion *deletion)
{
    remove_pods(deletion);
    if (must_wait(deletion))
        return;
    lifecycle_remove(deletion->plan, REMOVING, &RES_PODS, find(deletion, &RES_PODS, OWN_HOLDER));
    SYNCED_KINDS_EACH (kind)
        if (!deletion->tenant->retains || !kind->holds_data)
            remove_copies(deletion, REMOVING, kind->resource);
}

static bool is_at_home(const struct deletion *deletion, const json_t *object)
{
    return text_eq(obj_namespace(object), deletion->tenant->namespace);
}

/* A cluster-wide one may outlast its setting, if whoever turned that off could not remove it. */
static json_t *name_objects_elsewhere(const struct deletion *deletion)
{
    const struct lifecycle *tenant = deletion->tenant;
    json_t *named = objects_cluster_wide(tenant->namespace);

    JS_EACH (object, tenant->settings
                         ? objects_make(tenant->name, tenant->namespace, tenant->settings)
                         : NULL)
        if (objects_resource(object)->namespaced && !is_at_home(deletion, object))
            json_array_append(named, object);
    return named;
}

/* In its namespace by their labels, and elsewhere by name. */
static json_t *look_up_objects(const struct deletion *deletion)
{
    const struct lifecycle *tenant = deletion->tenant;
    const char *labels = scratch_printf(OBJECTS_SELECTOR "=%s", tenant->name);
    json_t *objects = json_array();

    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        JS_EACH (object, (*kind)->namespaced
                             ? host_survey_read(deletion->survey, *kind, tenant->namespace,
                                                .list = {labels, .metadata_only = true},
                                                .need = READ_IF_ALLOWED)
                             : NULL)
            if (is_own(object))
                json_array_append(objects, object);
    JS_EACH (named, name_objects_elsewhere(deletion)) {
        json_t *object = lifecycle_find(deletion->survey, named);

        if (text_eq(obj_label(object, LABEL_TENANT), tenant->name))
            json_array_append(objects, object);
    }
    return objects;
}

/* Elsewhere, anyone can put the mark on an object of theirs and hold it with a finalizer. */
static json_t *objects_to_remove(const struct deletion *deletion, bool at_home)
{
    const struct lifecycle *tenant = deletion->tenant;
    json_t *objects = json_array();

    JS_EACH (object, tenant->objects ? tenant->objects : look_up_objects(deletion))
        if (is_at_home(deletion, object) == at_home && (at_home || !obj_deleting(object)) &&
            !(tenant->retains && lifecycle_holds_state(object)))
            json_array_append(objects, object);
    return objects;
}

static enum turn turn_of(const struct deletion *deletion, const json_t *object)
{
    const struct resource *resource = objects_resource(object);

    if (resource == deletion->tenant->record && text_eq(obj_name(object), OWN_NAME))
        return TURN_RECORD;
    if (resource == &RES_CONFIG_MAPS && lifecycle_holds_state(object))
        return TURN_VOLUMES;
    return resource == &RES_ROLE_BINDINGS ? TURN_BINDING : TURN_FIRST;
}

static void remove_objects(const struct deletion *deletion, const json_t *objects)
{
    for (enum turn turn = TURN_FIRST; turn <= TURN_RECORD && !must_wait(deletion); turn++)
        JS_EACH (object, objects)
            if (turn_of(deletion, object) == turn)
                lifecycle_remove(deletion->plan, REMOVING, objects_resource(object), object);
}

/* The namespace, if it was made for the tenant and nothing is to be retained there. */
static const json_t *find_made_namespace(const struct deletion *deletion)
{
    const struct lifecycle *tenant = deletion->tenant;
    const json_t *namespace = tenant->retains || !*tenant->namespace
                                  ? NULL
                                  : host_survey_read(deletion->survey, &RES_NAMESPACES, NULL,
                                                     tenant->namespace, .need = READ_IF_ALLOWED);

    return objects_is_made_for(namespace, tenant->name) ? namespace : NULL;
}

static const char *find_objection(const struct deletion *deletion)
{
    const struct lifecycle *tenant = deletion->tenant;
    struct host_survey *survey = deletion->survey;
    const char *objection = tenant->namespace_kept;

    if (!objection)
        objection = foreign_objects_objection(survey, tenant->name, tenant->namespace);
    if (tenant->is_patient && host_survey_may_pass(survey))
        return NULL;
    survey->failure = NULL; /* it keeps the namespace, and no more */
    return objection;
}

void *delete_plan(struct host_survey *survey, const void *lifecycle)
{
    const struct lifecycle *tenant = lifecycle;
    struct lifecycle_plan *plan = scratch_alloc(sizeof *plan);
    const struct deletion deletion = {survey, tenant, plan};
    const json_t *namespace = tenant->is_superseded ? NULL : find_made_namespace(&deletion);
    const json_t *at_home = tenant->is_superseded ? NULL : objects_to_remove(&deletion, true);

    if (json_array_size(at_home) && !obj_deleting(namespace))
        remove_workloads(&deletion);
    remove_objects(&deletion, objects_to_remove(&deletion, false));
    if (namespace && !obj_deleting(namespace) && !must_wait(&deletion))
        plan->namespace_kept = find_objection(&deletion);
    if (!namespace || plan->namespace_kept)
        remove_objects(&deletion, at_home);
    else if (!must_wait(&deletion))
        lifecycle_remove(plan, scratch_printf("removing namespace %s", tenant->namespace),
                         &RES_NAMESPACES, namespace);
    return plan;
}
