/* Keeps one pod of a DaemonSet on each node that is meant to have one. */
#include "controllers/lib/history.h"
#include "controllers/lib/pods.h"
#include "controllers/lib/template.h"
#include "controllers/registry.h"
#include "controllers/workloads/daemonset/placement.h"

#include <string.h>

#define GENERATION_LABEL "pod-template-generation"
#define GENERATION_ANNOTATION "deprecated.daemonset.template.generation"
#define LONGEST_BACKOFF (15 * MINUTE)

struct daemon_sets {
    struct controller_ref_manager pods, revisions;
    struct cache *nodes;
    struct map failures; /* "SET-UID NODE" -> struct failures, kept by the trigger on pods */
};

struct failures {
    unsigned count;
    int64_t last;
};

struct daemon {
    struct pod_brief pod;
    const char *node; /* the one that it is on, or meant for */
    const char *hash;
    bool updated, available;
};

struct site {
    const char *node;
    enum placement placement;
    struct daemon *daemons; /* scheduled ones first, then by age */
    size_t count;
};

struct step {
    struct plan *plan;
    const struct daemon_sets *sets;
    const json_t *set;
    json_t *spec; /* of its pods */
    struct history history;
    struct daemon *daemons;
    size_t daemon_count;
    struct site *sites;
    size_t site_count;
    int64_t wanted, surge, unavailable;
    json_t *to_create, *to_delete; /* node names, and pod keys */
};

static const char *hash_of(const json_t *revision)
{
    const char *hash = obj_label(revision, REVISION_LABEL);

    return hash ? hash : obj_name(revision);
}

/* More than one revision may hold the template, as after an upgrade that spells it anew. */
static json_t *current_hashes(const struct step *step)
{
    json_t *hashes = json_array();

    JS_EACH (revision, step->history.revisions)
        if (template_equal(history_template(revision), js_get(step->set, "spec.template")))
            js_add_str(hashes, hash_of(revision));
    return hashes;
}

static int by_node(const void *left, const void *right)
{
    const struct daemon *a = left, *b = right;
    int order = strcmp(a->node, b->node);

    if (!order)
        order = int_compare(!*a->pod.node, !*b->pod.node);
    if (!order)
        order = int_compare(a->pod.created, b->pod.created);
    return order ? order : strcmp(a->pod.key, b->pod.key);
}

static void load_daemons(struct step *step, const json_t *keys)
{
    const struct cache *cache = step->sets->pods.children;
    const struct pod_brief *pods = pods_brief(cache, keys);
    const char *generation = obj_annotation(step->set, GENERATION_ANNOTATION);
    const json_t *hashes = current_hashes(step);

    step->daemons = scratch_alloc(json_array_size(keys) * sizeof *step->daemons);
    for (const struct pod_brief *pod = pods; pod < pods + json_array_size(keys); pod++) {
        const char *hash = pod_brief_entry(pod, "labels", REVISION_LABEL);

        if (pod->deleting && pod_brief_finished(pod))
            continue;
        step->daemons[step->daemon_count++] = (struct daemon){
            *pod, *pod->node ? pod->node : placement_pinned(cache_peek(cache, pod->key)), hash,
            (hash && js_find(hashes, "", hash)) ||
                (generation &&
                 text_eq(generation, pod_brief_entry(pod, "labels", GENERATION_LABEL))),
            pod_brief_available(step->plan, pod, js_int(step->set, "spec.minReadySeconds"))};
    }
    qsort(step->daemons, step->daemon_count, sizeof *step->daemons, by_node);
}

static void load_sites(struct step *step)
{
    const json_t *nodes = cache_keys(step->sets->nodes, NULL);
    struct daemon *next = step->daemons, *end = next + step->daemon_count;

    step->sites = scratch_alloc(json_array_size(nodes) * sizeof *step->sites);
    JS_EACH (node, nodes) {
        const char *name = js_str(node, "");
        struct site *site = &step->sites[step->site_count++];

        while (next < end && strcmp(next->node, name) < 0)
            next++;
        *site = (struct site){name, placement_on(step->spec, cache_peek(step->sets->nodes, name)),
                              next};
        for (; next < end && text_eq(next->node, name); next++)
            site->count++;
        step->wanted += site->placement == PLACEMENT_WANTED;
    }
}

static bool rolls(const struct step *step)
{
    return js_is(step->set, "spec.updateStrategy.type", "RollingUpdate");
}

static void read_bounds(struct step *step)
{
    const json_t *bounds = js_get(step->set, "spec.updateStrategy.rollingUpdate");

    if (!rolls(step))
        return;
    step->surge = pods_share(js_get(bounds, "maxSurge"), int_max(step->wanted, 1), true);
    step->unavailable =
        int_max(pods_share(js_get(bounds, "maxUnavailable"), step->wanted, true), 1);
}

static void add_pod(struct step *step, const struct site *site)
{
    js_add_str(step->to_create, site->node);
}

static void drop_pod(struct step *step, const struct daemon *daemon)
{
    if (!daemon->pod.deleting)
        js_add_str(step->to_delete, daemon->pod.key);
}

/* A kubelet that rejects the pod would reject its replacements as fast as they came. */
static void drop_finished(struct step *step, const struct daemon *daemon)
{
    const struct failures *failures =
        map_get(&step->sets->failures, scratch_printf("%s %s", obj_uid(step->set), daemon->node));

    if (failures && failures->count > 1 &&
        !plan_is_due(step->plan, failures->last +
                                     clock_backoff(failures->count - 2, SECOND, LONGEST_BACKOFF))) {
        plan_stay_awake(step->plan);
        return;
    }
    if (daemon->pod.phase == POD_FAILED)
        plan_warn(step->plan, step->set, "FailedDaemonPod",
                  "Found failed daemon pod %s on node %s, will try to kill it", daemon->pod.key,
                  daemon->node);
    drop_pod(step, daemon);
}

/* The node's oldest live pod of each kind. */
struct pair {
    const struct daemon *old, *new;
};

static struct pair sync_node(struct step *step, const struct site *site)
{
    struct pair pair = {0};

    for (const struct daemon *daemon = site->daemons; daemon < site->daemons + site->count;
         daemon++) {
        const struct daemon **place = daemon->updated ? &pair.new : &pair.old;

        if (daemon->pod.deleting)
            continue;
        if (site->placement != PLACEMENT_NEVER && pod_brief_finished(&daemon->pod))
            drop_finished(step, daemon);
        else if (site->placement == PLACEMENT_NEVER || *place ||
                 (!step->surge && (pair.old || pair.new)))
            drop_pod(step, daemon);
        else
            *place = daemon;
    }
    if (pair.old && pair.new && (!pair.old->pod.ready || pair.new->available))
        drop_pod(step, pair.old);
    return pair;
}

/* Only a set that surges may start a pod beside one that is terminating. */
static bool is_vacant(const struct step *step, const struct site *site)
{
    for (size_t i = 0; i < site->count; i++)
        if (!step->surge || !site->daemons[i].pod.deleting)
            return false;
    return true;
}

static void roll_by_deleting(struct step *step, const struct pair *pairs)
{
    int64_t room = step->unavailable;

    for (size_t i = 0; i < step->site_count; i++) {
        const struct daemon *only = pairs[i].old ? pairs[i].old : pairs[i].new;

        if (!step->sites[i].count && step->sites[i].placement != PLACEMENT_WANTED)
            continue;
        room -= !only || !only->available;
        if (pairs[i].old && !pairs[i].old->available)
            drop_pod(step, pairs[i].old);
    }
    for (size_t i = 0; i < step->site_count && room > 0; i++) {
        if (pairs[i].old && pairs[i].old->available) {
            drop_pod(step, pairs[i].old);
            room--;
        }
    }
}

static void roll_by_surging(struct step *step, const struct pair *pairs)
{
    int64_t room = step->surge;

    for (size_t i = 0; i < step->site_count; i++)
        room -= pairs[i].old && pairs[i].new;
    for (size_t i = 0; i < step->site_count; i++) {
        const struct site *site = &step->sites[i];
        bool has_failed_successor = false;

        for (size_t j = 0; j < site->count; j++)
            has_failed_successor |= pod_brief_finished(&site->daemons[j].pod);
        if (!pairs[i].old || pairs[i].new || has_failed_successor)
            continue;
        if (site->placement != PLACEMENT_WANTED) {
            if (pairs[i].old->available)
                drop_pod(step, pairs[i].old);
        } else if (!pairs[i].old->available || room-- > 0) {
            add_pod(step, site);
        }
    }
}

static size_t decided(const struct step *step)
{
    return json_array_size(step->to_create) + json_array_size(step->to_delete);
}

static void decide(struct step *step)
{
    struct pair *pairs = scratch_alloc(step->site_count * sizeof *pairs);

    for (size_t i = 0; i < step->site_count; i++) {
        pairs[i] = sync_node(step, &step->sites[i]);
        if (step->sites[i].placement == PLACEMENT_WANTED && is_vacant(step, &step->sites[i]))
            add_pod(step, &step->sites[i]);
    }
    /* Pod garbage collection takes only those that were bound to a node that is gone. */
    for (const struct daemon *at = step->daemons; at < step->daemons + step->daemon_count; at++)
        if (*at->node && !*at->pod.node && !cache_has(step->sets->nodes, at->node))
            drop_pod(step, at);
    if (decided(step) || !rolls(step))
        return;
    if (step->surge)
        roll_by_surging(step, pairs);
    else
        roll_by_deleting(step, pairs);
}

static json_t *pod_for(const struct step *step, const char *node)
{
    json_t *pod = pods_from_template(step->set, js_get(step->set, "spec.template"));

    js_set(pod, "spec", js_copy(step->spec));
    placement_pin(pod, node);
    obj_set_label(pod, REVISION_LABEL, hash_of(step->history.latest));
    obj_set_label(pod, GENERATION_LABEL, obj_annotation(step->set, GENERATION_ANNOTATION));
    return pod;
}

static void write_pods(const struct step *step)
{
    struct cache *pods = step->sets->pods.children;

    JS_EACH (node, step->to_create)
        if (node_index < PODS_PER_PLAN)
            pods_create(step->plan, pods, step->set, pod_for(step, js_str(node, "")), node_index);
    JS_EACH (key, step->to_delete)
        if (key_index < PODS_PER_PLAN)
            pods_delete(step->plan, pods, step->set, js_str(key, ""), key_index);
}

static void write_status(const struct step *step)
{
    int64_t scheduled = 0, misplaced = 0, ready = 0, available = 0, updated = 0;
    json_t *desired = js_pick(step->set, "status");

    for (const struct site *site = step->sites; site < step->sites + step->site_count; site++) {
        if (site->count && site->placement != PLACEMENT_WANTED) {
            misplaced++;
        } else if (site->count) {
            scheduled++;
            ready += site->daemons->pod.ready;
            available += site->daemons->available;
            updated += site->daemons->updated;
        }
    }

    json_t *status = js_ensure(desired, "status");
    js_set_count(status, "observedGeneration", js_int(step->set, "metadata.generation"));
    js_set_int(status, "desiredNumberScheduled", step->wanted);
    js_set_int(status, "currentNumberScheduled", scheduled);
    js_set_int(status, "numberMisscheduled", misplaced);
    js_set_int(status, "numberReady", ready);
    js_set_count(status, "updatedNumberScheduled", updated);
    js_set_count(status, "numberAvailable", available);
    js_set_count(status, "numberUnavailable", step->wanted - available);
    plan_status(step->plan, step->sets->pods.owners, step->set, desired);
}

static bool is_live(const json_t *revision, const void *arg)
{
    const struct step *step = arg;

    for (size_t i = 0; i < step->daemon_count; i++)
        if (text_eq(step->daemons[i].hash, hash_of(revision)))
            return true;
    return false;
}

static void plan_daemon_set(struct plan *plan, void *context, const char *key)
{
    const struct daemon_sets *sets = context;
    const json_t *set = cache_get(sets->pods.owners, key);
    const json_t *keys =
        set && !obj_deleting(set) ? controller_ref_claim(plan, &sets->pods, set) : NULL;
    struct step step = {plan, sets, set, .to_create = json_array(), .to_delete = json_array()};

    if (!keys || !history_load(&step.history, plan, &sets->revisions, set, REVISION_LABEL))
        return;
    step.spec = placement_spec(js_get(set, "spec.template.spec"));
    load_daemons(&step, keys);
    load_sites(&step);
    read_bounds(&step);
    decide(&step);
    write_pods(&step);
    history_trim(plan, &step.history,
                 (int64_t)json_array_size(step.history.revisions) - 1 -
                     js_int_or(set, "spec.revisionHistoryLimit", 10),
                 is_live, &step);
    if (pods_status_is_due(plan, decided(&step)))
        write_status(&step);
}

static void count_failure(struct daemon_sets *sets, const char *where)
{
    int64_t now = clock_now();

    MAP_EACH (slot, &sets->failures)
        if (now - ((struct failures *)slot->value)->last > 2 * LONGEST_BACKOFF)
            free(map_remove(&sets->failures, slot->key));

    struct failures *failures = map_ensure(&sets->failures, where, sizeof *failures);
    *failures = (struct failures){failures->count + 1, now};
}

static void on_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct daemon_sets *sets = context;
    struct span controller = controller_ref_of(event->after);

    if (scan_is(controller, "kind", RES_DAEMON_SETS.kind) &&
        scan_is(event->after, "status.phase", "Failed") &&
        cache_event_changed(event, "status.phase") &&
        !*scan_str(event->after, "metadata.deletionTimestamp"))
        count_failure(sets, scratch_printf("%s %s", scan_str(controller, "uid"),
                                           scan_str(event->after, "spec.nodeName")));
    if (pods_brief_changed(event))
        controller_ref_enqueue(reconciler, &sets->pods, event);
}

static void on_revision(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    controller_ref_enqueue(reconciler, &((struct daemon_sets *)context)->revisions, event);
}

static void on_node(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct daemon_sets *sets = context;

    if (cache_event_changed_any(event, "metadata.uid metadata.labels spec.taints"))
        reconciler_enqueue_all(reconciler, cache_keys(sets->pods.owners, NULL));
}

void daemonset_start(const struct controllers *controllers)
{
    struct cluster *tenant = controllers->tenant;
    struct cache *owners = cluster_cache(tenant, &RES_DAEMON_SETS);
    struct daemon_sets *sets = executor_alloc(controllers->executor, sizeof *sets);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "daemonset-controller", plan_daemon_set, sets);

    *sets = (struct daemon_sets){
        controller_ref_manager(owners, cluster_cache(tenant, &RES_PODS)),
        controller_ref_manager(owners, cluster_cache(tenant, &RES_CONTROLLER_REVISIONS)),
        cluster_cache(tenant, &RES_NODES)};
    executor_own_map(controllers->executor, &sets->failures, free);
    reconciler_watch(reconciler, owners, NULL);
    reconciler_watch(reconciler, sets->pods.children, on_pod);
    reconciler_watch(reconciler, sets->revisions.children, on_revision);
    reconciler_watch(reconciler, sets->nodes, on_node);
}
