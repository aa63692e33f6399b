/* Holds the number of pods of a ReplicaSet or a ReplicationController. */
#include "controllers/lib/controller_ref.h"
#include "controllers/lib/pods.h"
#include "controllers/registry.h"
#include "model/condition.h"

#include <string.h>

#define DELETION_COST "controller.kubernetes.io/pod-deletion-cost"

enum {
    /* A long run of creates or deletes shows in the status after this many. */
    STATUS_LAG = 500,
    TERMINATING_SINCE = 35
};

struct replicas {
    struct controller_ref_manager pods;
    struct controller_ref_manager siblings; /* a Deployment's ReplicaSets */
};

struct members {
    struct pod_brief *pods; /* neither finished nor terminating */
    size_t count;
    int64_t terminating; /* and not finished */
};

static bool is_inactive(struct span pod)
{
    return *scan_str(pod, "metadata.deletionTimestamp") ||
           text_among(scan_str(pod, "status.phase"), "Succeeded Failed");
}

static struct members active_members(const struct cache *pods, const json_t *keys)
{
    struct members members = {pods_brief(pods, keys)};

    for (size_t i = 0; i < json_array_size(keys); i++) {
        if (pod_brief_finished(&members.pods[i]))
            continue;
        if (members.pods[i].deleting)
            members.terminating++;
        else
            members.pods[members.count++] = members.pods[i];
    }
    return members;
}

static void count_nodes(json_t *crowds, struct members members)
{
    for (size_t i = 0; i < members.count; i++) {
        const char *node = members.pods[i].node;

        json_object_set(crowds, node,
                        json_integer(json_integer_value(json_object_get(crowds, node)) + 1));
    }
}

/* How many pods of this set, and of the others of its Deployment, each node has. */
static json_t *node_crowds(const struct replicas *replicas, const json_t *set,
                           struct members members)
{
    const char *namespace = obj_namespace(set), *parent = js_str(obj_controller(set), "uid");
    json_t *crowds = json_object();

    count_nodes(crowds, members);
    JS_EACH (key, controller_ref_keys(&replicas->siblings, namespace, parent)) {
        const char *uid =
            scan_str(cache_peek(replicas->siblings.children, js_str(key, "")), "metadata.uid");

        if (!text_eq(uid, obj_uid(set)))
            count_nodes(crowds,
                        active_members(replicas->pods.children,
                                       controller_ref_keys(&replicas->pods, namespace, uid)));
    }
    return crowds;
}

/* Ages within a factor of two count as equal, so that the later criteria get their turn. */
static int64_t age_class(int64_t now, int64_t since)
{
    return since && now > since ? 64 - __builtin_clzll((uint64_t)(now - since)) : 0;
}

static int64_t most_restarts(const struct pod_brief *pod)
{
    SCRATCH;
    int64_t most = 0;

    JS_EACH (status, scan_tree(pod->status, "containerStatuses"))
        if (js_int(status, "restartCount") > most)
            most = js_int(status, "restartCount");
    return most;
}

static int64_t deletion_cost(const struct pod_brief *pod)
{
    const char *text = pod_brief_entry(pod, "annotations", DELETION_COST);
    int64_t cost;

    return text && text_to_int(text, &cost) ? cost : 0;
}

struct victim {
    const char *key;
    int64_t worth[8]; /* compared in order; the least goes first */
};

static int compare_victims(const void *left, const void *right)
{
    const struct victim *a = left, *b = right;

    for (size_t i = 0; i < COUNT(a->worth); i++)
        if (a->worth[i] != b->worth[i])
            return a->worth[i] < b->worth[i] ? -1 : 1;
    return strcmp(a->key, b->key);
}

static void delete_surplus(struct plan *plan, const struct replicas *replicas, const json_t *set,
                           struct members members, size_t count)
{
    const json_t *crowds = node_crowds(replicas, set, members);
    struct victim *victims = scratch_alloc(members.count * sizeof *victims);

    for (size_t i = 0; i < members.count; i++) {
        const struct pod_brief *pod = &members.pods[i];

        victims[i] = (struct victim){
            pod->key,
            {*pod->node != '\0', pod->phase, pod->ready, deletion_cost(pod),
             -json_integer_value(json_object_get(crowds, pod->node)),
             age_class(plan->now, pod->ready_since), -most_restarts(pod), -pod->created}};
    }
    qsort(victims, members.count, sizeof *victims, compare_victims);
    for (size_t i = 0; i < count; i++)
        pods_delete(plan, replicas->pods.children, set, victims[i].key, i);
}

static bool has_labels(const struct pod_brief *pod, const json_t *labels)
{
    SCRATCH;

    JS_EACH_KEY (key, value, labels)
        if (!text_eq(pod_brief_entry(pod, "labels", key), js_str(value, "")))
            return false;
    return true;
}

static void write_status(struct plan *plan, struct cache *sets, const json_t *set,
                         struct members members, const char *reason, const char *failure)
{
    int64_t labelled = 0, ready = 0, available = 0;
    json_t *desired = json_object();

    for (size_t i = 0; i < members.count; i++) {
        labelled += has_labels(&members.pods[i], js_get(set, "spec.template.metadata.labels"));
        ready += members.pods[i].ready;
        available +=
            pod_brief_available(plan, &members.pods[i], js_int(set, "spec.minReadySeconds"));
    }
    js_copy_fields(desired, set, "status");
    js_set_int(desired, "status.replicas", (int64_t)members.count);
    js_set_count(desired, "status.fullyLabeledReplicas", labelled);
    js_set_count(desired, "status.readyReplicas", ready);
    js_set_count(desired, "status.availableReplicas", available);
    if (text_eq(cache_resource(sets)->kind, RES_REPLICA_SETS.kind) &&
        discovery_minor(cache_cluster(sets)->discovery) >= TERMINATING_SINCE)
        js_set_int(desired, "status.terminatingReplicas", members.terminating);
    js_set_count(desired, "status.observedGeneration", js_int(set, "metadata.generation"));
    if (!failure)
        condition_remove(desired, "ReplicaFailure");
    else if (!condition_find(desired, "ReplicaFailure"))
        condition_set(desired, "ReplicaFailure", "True", reason, failure);
    plan_status(plan, sets, set, desired);
}

static void plan_replicas(struct plan *plan, void *context, const char *key)
{
    const struct replicas *replicas = context;
    const json_t *set = cache_get(replicas->pods.owners, key);
    const json_t *keys = set ? controller_ref_claim(plan, &replicas->pods, set) : NULL;

    if (!keys)
        return;

    struct members members = active_members(replicas->pods.children, keys);
    int64_t have = (int64_t)members.count;
    int64_t want = obj_deleting(set) ? have : js_int_or(set, "spec.replicas", 1);
    const char *over_limit = pods_check_limit(plan, set, want);
    int64_t change = want < have ? have - want : int_min(want, PODS_PER_OWNER) - have;
    size_t writes = (size_t)int_max(int_min(change, PODS_PER_PLAN), 0);
    const char *failure = writes ? plan_any_refusal(plan) : have < want ? over_limit : NULL;

    if (want < have)
        delete_surplus(plan, replicas, set, members, writes);
    else if (writes)
        pods_create_like(plan, replicas->pods.children, set,
                         pods_from_template(set, js_get(set, "spec.template")), writes,
                         members.count);
    if (pods_status_is_due(plan, writes) ||
        llabs(have - js_int(set, "status.replicas")) >= STATUS_LAG)
        write_status(plan, replicas->pods.owners, set, members,
                     want < have ? "FailedDelete" : "FailedCreate", failure);
}

static void on_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (pods_brief_changed(event))
        controller_ref_enqueue(reconciler, &((struct replicas *)context)->pods, event);
}

static void start_for(const struct controllers *controllers, const struct resource *resource,
                      const char *name)
{
    struct cluster *tenant = controllers->tenant;
    struct replicas *replicas = executor_alloc(controllers->executor, sizeof *replicas);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, name, plan_replicas, replicas);

    replicas->pods =
        controller_ref_manager(cluster_cache(tenant, resource), cluster_cache(tenant, &RES_PODS));
    replicas->pods.ignores = is_inactive;
    replicas->siblings = controller_ref_manager(cluster_cache(tenant, &RES_DEPLOYMENTS),
                                                cluster_cache(tenant, &RES_REPLICA_SETS));
    reconciler_watch(reconciler, replicas->pods.owners, NULL);
    reconciler_watch(reconciler, replicas->pods.children, on_pod);
}

void replicaset_start(const struct controllers *controllers)
{
    start_for(controllers, &RES_REPLICA_SETS, "replicaset-controller");
    start_for(controllers, &RES_REPLICATION_CONTROLLERS, "replication-controller");
}
