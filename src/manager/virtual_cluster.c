#include "manager/planners.h"

#include "contract/pod_contract.h"
#include "manager/api.h"
#include "manager/handover.h"
#include "manager/spare.h"
#include "manager/status.h"
#include "manager/steps.h"
#include "reconcile/finalizer.h"
#include "spec/hostname_patterns.h"
#include "spec/objects.h"

/* The one that bears its mark, which only those with rights over namespaces can set; else a new
 * one. The status only chooses among the former, since whoever can write it is not trusted. */
static const char *choose_namespace(const struct caches *caches, const json_t *cluster)
{
    json_t *marked = caches_marked(caches->namespaces, obj_key(cluster));
    const json_t *chosen =
        js_find(marked, "metadata.name", js_str(cluster, "status.clusterNamespace"));

    js_sort_by(marked, "metadata.creationTimestamp");
    JS_EACH (namespace, marked)
        if (!chosen && !obj_deleting(namespace))
            chosen = namespace;
    return chosen ? obj_name(chosen) : api_namespace(cluster);
}

static void report_deleting(struct plan *plan, const struct steps *steps, const char *refusal,
                            const char *left)
{
    const struct desired_state state = {steps->subject, obj_key(steps->subject),
                                        choose_namespace(steps->caches, steps->subject)};

    vc_status_plan(
        plan, steps->caches, &state,
        (struct vc_status){"Deleting", refusal ? STEPS_REFUSED : "Deleting",
                           refusal ? refusal : scratch_printf("waiting for %s to go", left)});
}

static void on_deletion(struct plan *plan, struct steps *steps, const struct lifecycle_plan *result)
{
    const struct caches *caches = steps->caches;
    const char *namespace = choose_namespace(caches, steps->subject);

    if (result->stage) {
        if (!steps->writes)
            report_deleting(plan, steps, result->diagnosis.message, result->left);
        return;
    }
    if (!cache_has(caches->namespaces, namespace))
        plan_confirm_gone(plan, caches->namespaces, namespace, NULL);
    finalizer_plan(plan, caches->clusters, steps->subject, API_FINALIZER, false);
}

static void plan_end(struct plan *plan, const struct caches *caches,
                     const struct desired_state *state)
{
    const json_t *cluster = state->cluster;
    const char *policy = js_str(cluster, "spec.deletionPolicy");
    bool is_home = caches_is_marked(cache_get(caches->namespaces, state->namespace), state->key);
    const struct steps steps = {
        caches,
        {spare_tenant_name(caches, cluster, state->namespace), is_home ? state->namespace : "",
         .objects = caches_objects(caches, state->key),
         .retains =
             *policy ? !text_eq(policy, "Delete") : steps_is_retained(caches, state->namespace)},
        cluster,
        js_time(cluster, "metadata.deletionTimestamp"),
        .then = on_deletion,
    };

    if (!obj_has_finalizer(cluster, API_FINALIZER))
        return;
    /* A write that is refused ends the plan, so this comes first. */
    if (plan_any_refusal(plan) || !js_is(cluster, "status.phase", "Deleting"))
        report_deleting(plan, &steps, plan_any_refusal(plan), "its objects");
    steps_delete(plan, steps);
}

static bool plan_expiry(struct plan *plan, const struct caches *caches,
                        const struct desired_state *state)
{
    const json_t *set = caches_own(caches, &RES_STATEFUL_SETS, state->namespace);
    int64_t ttl = state->settings ? config_duration(state->settings, "ttl") : 0;
    int64_t end = ttl ? obj_created(state->cluster) + ttl : 0;

    /* Breaking the spec does not stop the clock. */
    if (!state->settings && caches_is_marked(set, state->key))
        end = objects_expiry(set);
    if (end && plan->now < end)
        plan_again_at(plan, end);
    if (!end || plan->now < end)
        return false;
    plan_inform(plan, state->cluster, "Expired", "its time to live is over");
    plan_delete(plan, caches->clusters, state->cluster, .if_unchanged = true);
    return true;
}

static struct vc_status find_error(const struct caches *caches, const struct desired_state *state)
{
    const json_t *namespace = cache_get(caches->namespaces, state->namespace);

    if (!state->settings)
        return (struct vc_status){"Error", state->reason, state->problem.text};
    if (namespace && !caches_is_marked(namespace, state->key))
        return (struct vc_status){
            "Error", "NamespaceTaken",
            scratch_printf("the namespace %s exists and is not this tenant's; delete it, or give "
                           "it the annotation " ANNOTATION_VIRTUAL_CLUSTER "=%s",
                           state->namespace, state->key)};
    return (struct vc_status){0};
}

static void plan_cluster(struct plan *plan, void *context, const char *key)
{
    const struct caches *caches = context;
    const json_t *cluster = api_tidy(cache_get(caches->clusters, key));

    if (!cluster)
        return;

    struct desired_state state = {cluster, obj_key(cluster), choose_namespace(caches, cluster)};
    if ((spare_is_one(caches->policy, cluster) ? handover_plan_spare
                                               : handover_plan_taker)(plan, caches, &state))
        return;
    if (obj_deleting(cluster)) {
        plan_end(plan, caches, &state);
        return;
    }
    desired_state_read(caches, &state);
    if (plan_expiry(plan, caches, &state))
        return;

    struct vc_status error = find_error(caches, &state);
    if (error.phase) {
        vc_status_plan(plan, caches, &state, error);
        return;
    }

    const char *warning = kube_version_warning(settings_version(state.settings));
    if (warning)
        plan_warn(plan, cluster, "NewerVersion", "%s", warning);
    JS_EACH_KEY (pattern, rival, state.withheld)
        plan_warn(plan, cluster, "HostnamesTaken",
                  "it is not granted %s, since the older VirtualCluster %s has such names; choose "
                  "another name, or have the manager's pattern hold {namespace} too",
                  pattern, js_str(rival, ""));
    cluster_apply_plan(plan, caches, &state);
}

static void index_by_references(const json_t *cluster, json_t *values)
{
    json_array_append(values,
                      json_pack("s+", "version ", js_str(cluster, "spec.clusterVersionName")));
    json_array_append(values, json_pack("s+", "home ", js_str(cluster, "status.clusterNamespace")));
    if (handover_wish(cluster))
        json_array_append(values, json_pack("s+", "home ", handover_wish(cluster)));
}

static void enqueue_those(struct reconciler *reconciler, const struct caches *caches,
                          const char *what, const char *value)
{
    reconciler_enqueue_all(reconciler,
                           cache_index_keys(cache_index(caches->clusters, index_by_references),
                                            scratch_printf("%s %s", what, value)));
}

static void enqueue_marked(struct reconciler *reconciler, const json_t *object)
{
    const char *key = obj_annotation(object, ANNOTATION_VIRTUAL_CLUSTER);

    if (key)
        reconciler_enqueue(reconciler, key);
}

static void on_object(struct reconciler *reconciler, void *caches, struct cache_event *event)
{
    bool namespaced = cache_resource(event->cache)->namespaced;

    enqueue_marked(reconciler, cache_event_before(event));
    enqueue_marked(reconciler, cache_event_after(event));
    enqueue_those(reconciler, caches, "home", namespaced ? key_namespace(event->key) : event->key);
}

static void enqueue_rivals(struct reconciler *reconciler, const struct caches *caches,
                           const json_t *defaults, const char *key)
{
    JS_EACH (pattern, js_get(defaults, HOSTNAMES_KEY))
        reconciler_enqueue_all(
            reconciler, hostname_patterns_rivals(caches->clusters, js_str(pattern, ""), key));
}

/* Its coming or going decides who has the host names that they would share. */
static void on_cluster(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct caches *caches = context;

    reconciler_enqueue(reconciler, event->key);
    if (event->before.len && event->after.len)
        return;
    enqueue_rivals(reconciler, caches, caches->policy->defaults, event->key);
    JS_EACH_KEY (name, template, caches->policy->templates)
        enqueue_rivals(reconciler, caches, js_get(template, "settings"), event->key);
}

/* Not each time that a tenant falls asleep. */
static void on_status(struct reconciler *reconciler, void *caches, struct cache_event *event)
{
    if (cache_event_changed_any(event, "data." POD_STATUS_SETTINGS " data." POD_STATUS_MANIFESTS
                                       " data." POD_STATUS_MANIFESTS_ERROR))
        enqueue_those(reconciler, caches, "home", key_namespace(event->key));
}

static void on_version(struct reconciler *reconciler, void *caches, struct cache_event *event)
{
    enqueue_those(reconciler, caches, "version", event->key);
}

static void on_class(struct reconciler *reconciler, void *caches, struct cache_event *event UNUSED)
{
    reconciler_enqueue_all(reconciler, cache_keys(((struct caches *)caches)->clusters, NULL));
}

void virtual_clusters_start(struct caches *caches)
{
    struct reconciler *reconciler =
        reconciler_new(caches->executor, "sublet-manager", plan_cluster, caches);

    reconciler_watch(reconciler, caches->clusters, on_cluster);
    reconciler_watch(reconciler, caches->versions, on_version);
    reconciler_watch(reconciler, caches->storage_classes, on_class);
    reconciler_follow(reconciler, caches->snapshot_classes, on_class);
    reconciler_watch(reconciler, caches->namespaces, on_object);
    reconciler_watch(reconciler, caches->pods, on_object);
    reconciler_watch(reconciler, caches->statuses, on_status);
    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        caches_watch(reconciler, caches, *kind, on_object);
}
