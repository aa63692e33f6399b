/* The life of a VirtualCluster: its finalizer, its namespace, and its end. */
#include "manager/api.h"
#include "manager/delete.h"
#include "manager/status.h"
#include "manager/upgrade_hold.h"
#include "reconcile/finalizer.h"
#include "spec/hostname_patterns.h"
#include "spec/objects.h"

/* The one that bears its mark, which only those with rights over namespaces can set; else a new
 * one. The status only chooses among the former, since whoever can write it is not trusted. */
static const char *choose_namespace(const struct fleet *fleet, const json_t *cluster)
{
    json_t *marked = fleet_marked(fleet->namespaces, obj_key(cluster));
    const json_t *chosen =
        js_find(marked, "metadata.name", js_str(cluster, "status.clusterNamespace"));

    js_sort_by(marked, "metadata.creationTimestamp");
    JS_EACH (namespace, marked)
        if (!chosen && !obj_deleting(namespace))
            chosen = namespace;
    return chosen ? obj_name(chosen) : api_namespace(cluster);
}

static void release(struct plan *plan, const struct fleet *fleet, const struct removal *removal)
{
    const char *namespace = choose_namespace(fleet, removal->subject);

    if (!cache_has(fleet->namespaces, namespace))
        plan_confirm_gone(plan, fleet->namespaces, namespace, NULL);
    finalizer_plan(plan, fleet->clusters, removal->subject, API_FINALIZER, false);
}

static void plan_end(struct plan *plan, const struct fleet *fleet, const struct order *order)
{
    const json_t *cluster = order->cluster;
    const json_t *namespace = cache_get(fleet->namespaces, order->namespace);
    const char *policy = js_str(cluster, "spec.deletionPolicy");
    const char *refusal = plan_any_refusal(plan);
    bool is_home = fleet_is_marked(namespace, order->key);
    const struct removal removal = {
        obj_name(cluster),
        is_home ? order->namespace : "",
        fleet_objects(fleet, order->key),
        *policy ? !text_eq(policy, "Delete") : removal_is_retained(fleet, order->namespace),
        cluster,
        js_time(cluster, "metadata.deletionTimestamp"),
        release,
    };

    if (!obj_has_finalizer(cluster, API_FINALIZER))
        return;
    verdict_plan(plan, fleet, order,
                 (struct verdict){"Deleting", refusal ? "HostRefused" : "Deleting",
                                  refusal ? refusal : "waiting for its objects to go"});
    removal_plan(plan, fleet, &removal);
}

static bool plan_expiry(struct plan *plan, const struct fleet *fleet, const struct order *order)
{
    const json_t *set = fleet_own(fleet, &RES_STATEFUL_SETS, order->namespace);
    int64_t born = js_time(order->cluster, "metadata.creationTimestamp");
    int64_t ttl = order->settings ? config_duration(order->settings, "ttl") : 0;
    int64_t end = ttl ? born + ttl : 0;

    /* Breaking the spec does not stop the clock. */
    if (!order->settings && fleet_is_marked(set, order->key))
        end = objects_expiry(set);
    if (end && plan->now < end)
        plan_again_at(plan, end);
    if (!end || plan->now < end)
        return false;
    plan_inform(plan, order->cluster, "Expired", "its time to live is over");
    plan_delete(plan, fleet->clusters, order->cluster, .if_unchanged = true);
    return true;
}

static struct verdict find_hindrance(const struct fleet *fleet, const struct order *order)
{
    const json_t *namespace = cache_get(fleet->namespaces, order->namespace);

    if (!order->settings)
        return (struct verdict){"Error", order->reason, order->problem.text};
    if (namespace && !fleet_is_marked(namespace, order->key))
        return (struct verdict){
            "Error", "NamespaceTaken",
            scratch_printf("the namespace %s exists and is not this tenant's; delete it, or give "
                           "it the annotation " ANNOTATION_VIRTUAL_CLUSTER "=%s",
                           order->namespace, order->key)};
    if (obj_deleting(namespace))
        return (struct verdict){"Error", "NamespaceDeleted",
                                "its namespace is being deleted; an empty tenant will follow"};
    return (struct verdict){0};
}

static void plan_cluster(struct plan *plan, void *context, const char *key)
{
    const struct fleet *fleet = context;
    const json_t *cluster = api_tidy(cache_get(fleet->clusters, key));

    if (!cluster)
        return;

    struct order order = {cluster, obj_key(cluster), choose_namespace(fleet, cluster)};
    if (obj_deleting(cluster)) {
        plan_end(plan, fleet, &order);
        return;
    }
    if (!obj_has_finalizer(cluster, API_FINALIZER)) {
        finalizer_plan(plan, fleet->clusters, cluster, API_FINALIZER, true);
        return;
    }
    order_read(fleet, &order);
    if (plan_expiry(plan, fleet, &order))
        return;

    struct verdict hindrance = find_hindrance(fleet, &order);
    if (hindrance.phase) {
        verdict_plan(plan, fleet, &order, hindrance);
        return;
    }
    JS_EACH_KEY (pattern, rival, order.withheld)
        plan_warn(plan, cluster, "HostnamesTaken",
                  "it is not granted %s, since the older VirtualCluster %s has such names; choose "
                  "another name, or have the manager's pattern hold {namespace} too",
                  pattern, js_str(rival, ""));
    hold_or_keep(plan, fleet, &order);
}

static void index_by_wishes(const json_t *cluster, json_t *values)
{
    json_array_append(values,
                      json_pack("s+", "version ", js_str(cluster, "spec.clusterVersionName")));
    json_array_append(values, json_pack("s+", "home ", js_str(cluster, "status.clusterNamespace")));
}

static void enqueue_those(struct reconciler *reconciler, const struct fleet *fleet,
                          const char *what, const char *value)
{
    reconciler_enqueue_all(reconciler,
                           cache_index_keys(cache_index(fleet->clusters, index_by_wishes),
                                            scratch_printf("%s %s", what, value)));
}

static void enqueue_marked(struct reconciler *reconciler, const json_t *object)
{
    const char *key = obj_annotation(object, ANNOTATION_VIRTUAL_CLUSTER);

    if (key)
        reconciler_enqueue(reconciler, key);
}

static void on_object(struct reconciler *reconciler, void *fleet, struct cache_event *event)
{
    bool namespaced = cache_resource(event->cache)->namespaced;

    enqueue_marked(reconciler, cache_event_before(event));
    enqueue_marked(reconciler, cache_event_after(event));
    enqueue_those(reconciler, fleet, "home", namespaced ? key_namespace(event->key) : event->key);
}

/* Its coming or going decides who has the host names that they would share. */
static void on_cluster(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct fleet *fleet = context;

    reconciler_enqueue(reconciler, event->key);
    if (event->before.len && event->after.len)
        return;
    JS_EACH (pattern, js_get(fleet->policy->defaults, HOSTNAMES_KEY))
        reconciler_enqueue_all(reconciler,
                               patterns_rivals(fleet->clusters, js_str(pattern, ""), event->key));
}

static void on_version(struct reconciler *reconciler, void *fleet, struct cache_event *event)
{
    enqueue_those(reconciler, fleet, "version", event->key);
}

static void on_class(struct reconciler *reconciler, void *fleet, struct cache_event *event UNUSED)
{
    reconciler_enqueue_all(reconciler, cache_keys(((struct fleet *)fleet)->clusters, NULL));
}

void virtual_clusters_start(struct fleet *fleet)
{
    struct reconciler *reconciler =
        reconciler_new(fleet->executor, "sublet-manager", plan_cluster, fleet);

    reconciler_watch(reconciler, fleet->clusters, on_cluster);
    reconciler_watch(reconciler, fleet->versions, on_version);
    reconciler_watch(reconciler, fleet->storage_classes, on_class);
    reconciler_follow(reconciler, fleet->snapshot_classes, on_class);
    reconciler_watch(reconciler, fleet->namespaces, on_object);
    reconciler_watch(reconciler, fleet->pods, on_object);
    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        reconciler_watch(reconciler, fleet_cache(fleet, *kind), on_object);
}
