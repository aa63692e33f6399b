#include "admin/lifecycle.h"

#include "admin/withdrawals.h"
#include "contract/gateway_api.h"
#include "controllers/cluster/quota/charge.h"
#include "kube/quantity.h"
#include "model/resources.h"
#include "spec/objects.h"
#include "sync/from_host/classes.h"

struct apply {
    struct host_survey *survey;
    const struct lifecycle *tenant;
    const json_t *home; /* its namespace, or NULL if there is none yet */
    struct lifecycle_plan *plan;
};

static bool refuse(const struct apply *apply, const char *reason, const char *message)
{
    apply->plan->diagnosis = (struct diagnosis){reason, message, true};
    return false;
}

static const json_t *find_own(const struct apply *apply, const struct resource *resource,
                              const char *name)
{
    return apply->home ? host_survey_read(apply->survey, resource, apply->tenant->namespace, name)
                       : NULL;
}

static const json_t *find_current(const struct apply *apply, const json_t *wanted)
{
    if (text_eq(obj_namespace(wanted), apply->tenant->namespace))
        return find_own(apply, objects_resource(wanted), obj_name(wanted));
    return lifecycle_find(apply->survey, wanted);
}

/* The state that a tenant of this name left in the namespace is adopted, whoever made it. */
static bool is_ours(const struct lifecycle *tenant, const json_t *object)
{
    if (tenant->owner && text_eq(obj_annotation(object, ANNOTATION_VIRTUAL_CLUSTER), tenant->owner))
        return true;
    return (!tenant->owner || lifecycle_holds_state(object)) &&
           text_eq(obj_label(object, LABEL_TENANT), tenant->name);
}

static const json_t *list_labelled(const struct apply *apply, const struct resource *resource)
{
    return host_survey_read(apply->survey, resource, apply->tenant->namespace,
                            .list = {LABEL_TENANT, .metadata_only = true});
}

/* A tenant that `serve` runs from elsewhere has no ConfigMap, but it does have a Service. */
static bool check_vacant(const struct apply *apply)
{
    static const struct resource *const kinds[] = {&RES_CONFIG_MAPS, &RES_SERVICES};
    const struct lifecycle *tenant = apply->tenant;

    if (!apply->home || is_ours(tenant, find_own(apply, &RES_CONFIG_MAPS, OWN_NAME)))
        return true;

    /* Another `create` of this tenant may have stored its settings between two reads. */
    const json_t *listed =
        js_find(list_labelled(apply, &RES_CONFIG_MAPS), "metadata.name", OWN_NAME);
    bool adopts = tenant->owner || is_ours(tenant, listed) ||
                  is_ours(tenant, find_own(apply, &RES_CONFIG_MAPS, OWN_VOLUMES));
    for (size_t i = 0; i < COUNT(kinds); i++)
        JS_EACH (object, list_labelled(apply, kinds[i]))
            if (!adopts || !text_eq(obj_label(object, LABEL_TENANT), tenant->name))
                return refuse(apply, "NamespaceTaken",
                              scratch_printf("namespace %s belongs to another tenant, %s, whose %s "
                                             "%s is there; choose another namespace",
                                             tenant->namespace, obj_label(object, LABEL_TENANT),
                                             kinds[i]->kind, obj_name(object)));
    return true;
}

/* Without the right to look, the claim's Events tell later. */
static bool check_storage_class(const struct apply *apply)
{
    const char *class = js_str(apply->tenant->settings, "storage.className");

    return !*class || find_own(apply, &RES_CLAIMS, OWN_NAME) ||
           host_survey_read(apply->survey, &RES_STORAGE_CLASSES, NULL, class,
                            .need = READ_IF_POSSIBLE) ||
           refuse(apply, "StorageClassNotFound",
                  scratch_printf("the host has no StorageClass %s; choose one of kubectl get "
                                 "storageclasses for storage.className (--storage-class)",
                                 class));
}

static bool check_tls_routes(const struct apply *apply)
{
    const json_t *route = js_find(apply->tenant->wanted, "kind", RES_TLS_ROUTES.kind);

    if (!route || find_current(apply, route))
        return true;

    const json_t *served =
        host_survey_get(apply->survey, resource_group_path(RES_TLS_ROUTES.api_version));
    return js_find(js_get(served, "resources"), "name", RES_TLS_ROUTES.plural) ||
           refuse(apply, "KindNotFound",
                  "the host has no TLSRoutes in " GATEWAY_GROUP "/v1; install Gateway API 1.5 or "
                  "later, or remove expose.tlsRoute");
}

static bool check_names(const struct apply *apply)
{
    JS_EACH (wanted, apply->tenant->wanted) {
        const json_t *current = find_current(apply, wanted);
        bool at_home = text_eq(obj_namespace(wanted), apply->tenant->namespace);

        if (current && !is_ours(apply->tenant, current))
            return refuse(apply, at_home ? "NamespaceTaken" : "NameTaken",
                          scratch_printf("the %s %s exists and is not this tenant's; remove it, or "
                                         "choose another %s",
                                         js_str(wanted, "kind"), obj_key(wanted),
                                         at_home ? "namespace" : "name"));
    }
    return true;
}

/* What a quota would count of the namespace's pods, Services and claims. */
static json_t *measure_usage(const struct apply *apply)
{
    static const struct resource *const kinds[] = {&RES_PODS, &RES_SERVICES, &RES_CLAIMS};
    json_t *usage = json_object();

    for (size_t i = 0; i < COUNT(kinds); i++)
        JS_EACH (object, host_survey_read(apply->survey, kinds[i], apply->tenant->namespace,
                                          .need = READ_IF_ALLOWED))
            amounts_add(usage, js_get(charge_of(object), "usage"), 1);
    return usage;
}

/* A sleeping pod requests less than it will need to wake, or than its successor. */
static const char *with_share_awake(const struct apply *apply, const char *resource,
                                    const char *used)
{
    const json_t *set = find_own(apply, &RES_STATEFUL_SETS, OWN_NAME);
    const json_t *pod = find_own(apply, &RES_PODS, OWN_POD);
    json_t *usage = json_pack("{ss*}", resource, *used ? used : NULL), *awake = js_copy(pod);

    if (!set || !pod)
        return used;
    js_set(awake, "spec", js_get(set, "spec.template.spec"));
    js_del(awake, "status.containerStatuses");
    amounts_add(usage, js_get(charge_of(awake), "usage"), 1);
    amounts_add(usage, js_get(charge_of(pod), "usage"), -1);

    const char *total = quantity_text(json_object_get(usage, resource));
    return quantity_exceeds(total, used) ? total : used;
}

/* A quota below what is in use would keep the tenant's own pod from ever starting again. */
static bool check_quota(const struct apply *apply, const json_t *wanted, const json_t *stored)
{
    const struct lifecycle *tenant = apply->tenant;
    const json_t *measured = NULL;
    bool has_new_count = false;

    if (!stored && !find_own(apply, &RES_STATEFUL_SETS, OWN_NAME))
        return true;
    JS_EACH_KEY (resource, hard, js_get(wanted, "spec.hard")) {
        const json_t *was = js_entry(stored, "spec.hard", resource);
        const char *limit = quantity_text(hard);

        /* The host has counted nothing for a new limit. */
        if (!was && text_starts(resource, "count/")) {
            has_new_count = true;
            continue;
        }
        if (!was && !measured)
            measured = measure_usage(apply);

        const char *used = quantity_text(
            json_object_get(was ? js_get(stored, "status.used") : measured, resource));
        if (was && !quantity_exceeds(quantity_text(was), limit))
            continue;
        used = with_share_awake(apply, resource, used);
        if (quantity_exceeds(used, limit))
            return refuse(apply, APPLY_QUOTA_IN_USE,
                          scratch_printf("quota.hard would allow %s of %s, but %s are in use; "
                                         "remove workloads first",
                                         limit, resource, used));
    }
    /* A verb asks about new counts before, with --force. */
    if (!has_new_count || !tenant->owner)
        return true;

    const struct tenant_change same = {tenant->name, tenant->namespace, tenant->settings,
                                       tenant->settings};
    const json_t *loss =
        json_array_get(js_get(withdrawals_find(apply->survey, &same), "losses"), 0);
    return !loss || refuse(apply, APPLY_QUOTA_IN_USE, js_str(loss, ""));
}

static void record_classes(const struct apply *apply, json_t *config_map,
                           const struct resource *resource)
{
    classes_record(config_map, find_current(apply, config_map), resource,
                   host_survey_read(apply->survey, resource, .need = READ_IF_POSSIBLE));
}

static json_t *new_namespace(const struct lifecycle *tenant)
{
    json_t *namespace = obj_new(&RES_NAMESPACES, NULL, tenant->namespace);

    js_set(namespace, "metadata.labels", js_copy(tenant->namespace_labels));
    obj_set_annotation(namespace, ANNOTATION_VIRTUAL_CLUSTER, tenant->owner);
    obj_set_annotation(namespace, ANNOTATION_MADE_FOR, tenant->name);
    return namespace;
}

static bool is_withheld(const struct lifecycle *tenant, const struct lifecycle_step *step)
{
    const char *names = "rules[].resourceNames[]";
    const json_t *wanted = step->object, *current = step->current;

    if (!tenant->asked || text_eq(obj_namespace(wanted), tenant->namespace))
        return false;
    JS_EACH (asked, tenant->asked)
        if (json_equal(asked, wanted))
            return false;
    return !current || !json_equal(js_select(wanted, names), js_select(current, names)) ||
           !json_equal(js_select(wanted, "subjects[]"), js_select(current, "subjects[]"));
}

static void plan_steps(const struct apply *apply)
{
    const struct lifecycle *tenant = apply->tenant;

    if (!apply->home)
        lifecycle_add(apply->plan,
                      (struct lifecycle_step){STEP_PUT, &RES_NAMESPACES, new_namespace(tenant)});
    /* While the old settings, which name them, are still stored. A pause has its own order. */
    JS_EACH (object, objects_dropped(tenant->objects, tenant->wanted))
        if (!lifecycle_holds_state(object) && !text_eq(obj_name(object), OWN_RUNNING) &&
            is_ours(tenant, find_current(apply, object)))
            lifecycle_remove(apply->plan, NULL, objects_resource(object),
                             find_current(apply, object));
    JS_EACH (wanted, js_copy(tenant->wanted)) {
        const struct lifecycle_step step = {STEP_PUT, objects_resource(wanted), wanted,
                                            find_current(apply, wanted)};

        if (wanted_index == 0) {
            record_classes(apply, wanted, &RES_STORAGE_CLASSES);
            record_classes(apply, wanted, &RES_SNAPSHOT_CLASSES);
        }
        if (is_withheld(tenant, &step))
            json_array_append(apply->plan->withheld, wanted);
        else if (step.resource != &RES_RESOURCE_QUOTAS || check_quota(apply, wanted, step.current))
            lifecycle_add(apply->plan, step);
    }
}

void *apply_plan(struct host_survey *survey, const void *lifecycle)
{
    const struct lifecycle *tenant = lifecycle;
    /* Rights in a namespace need not include reading it. */
    const struct apply apply = {
        survey, tenant,
        host_survey_read(survey, &RES_NAMESPACES, NULL, tenant->namespace, .need = READ_IF_ALLOWED),
        SCRATCH_NEW(struct lifecycle_plan, .withheld = json_array())};

    if (obj_deleting(apply.home))
        refuse(&apply, "NamespaceDeleted",
               scratch_printf("namespace %s is being deleted; an empty tenant can follow once it "
                              "is gone",
                              tenant->namespace));
    else if (host_survey_is_complete(survey) && check_vacant(&apply) && check_names(&apply) &&
             check_storage_class(&apply) && check_tls_routes(&apply))
        plan_steps(&apply);
    return apply.plan;
}
