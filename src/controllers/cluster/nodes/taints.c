/* Keeps the taints that follow from a node's conditions. NoExecute taints evict pods, so they are
 * handed out slowly, and not at all when the fault is more likely the network's than the nodes'. */
#include "base/int.h"
#include "controllers/cluster/nodes/health.h"
#include "kube/well_known.h"
#include "model/condition.h"

#define NOT_READY "node.kubernetes.io/not-ready"
#define UNREACHABLE "node.kubernetes.io/unreachable"
/* No node has this name. */
#define EVICTION_TASK "all nodes"
/* Between two nodes of a zone. */
#define USUAL_PAUSE (10 * SECOND)
#define SECONDARY_PAUSE (100 * SECOND)

enum {
    /* A zone is in trouble if more than that many of its nodes, and that share, are not ready. */
    TROUBLE_COUNT = 2,
    TROUBLE_PERCENT = 55,
    /* In a zone in trouble that is no larger, nothing is evicted. */
    SMALL_ZONE = 50,
};

static const struct {
    const char *condition, *status, *taint;
} causes[] = {
    {"Ready", "False", NOT_READY},
    {"Ready", "Unknown", UNREACHABLE},
    {"MemoryPressure", "True", "node.kubernetes.io/memory-pressure"},
    {"DiskPressure", "True", "node.kubernetes.io/disk-pressure"},
    {"PIDPressure", "True", "node.kubernetes.io/pid-pressure"},
    {"NetworkUnavailable", "True", "node.kubernetes.io/network-unavailable"},
};

struct tainter {
    struct node_health *health;
    struct cache_index *unready;
    int64_t all_lost_at; /* when no node was ready, the last time */
};

struct zone {
    int64_t nodes, unready;
    int64_t last_tainted;
};

static json_t *find_taint(const json_t *node, const char *key, const char *effect)
{
    JS_EACH (taint, js_get(node, "spec.taints"))
        if (js_is(taint, "key", key) && js_is(taint, "effect", effect))
            return taint;
    return NULL;
}

static void set_taint(json_t *node, const char *key, const char *effect, bool wanted, int64_t now)
{
    json_t *present = find_taint(node, key, effect), *taints = js_get(node, "spec.taints");

    if (wanted && !present)
        js_append(
            node, "spec.taints",
            json_pack("{ss ss ss}", "key", key, "effect", effect, "timeAdded", clock_format(now)));
    JS_EACH (taint, taints)
        if (!wanted && taint == present)
            json_array_remove(taints, taint_index);
}

static json_t *evicting_taint(const json_t *node)
{
    json_t *taint = find_taint(node, UNREACHABLE, "NoExecute");

    return taint ? taint : find_taint(node, NOT_READY, "NoExecute");
}

/* NULL for a node that is ready, or has not said yet. */
static const char *evicting_key(const json_t *node)
{
    const char *readiness = node_health_readiness(node);

    return text_eq(readiness, "False")     ? NOT_READY
           : text_eq(readiness, "Unknown") ? UNREACHABLE
                                           : NULL;
}

/* A change from one kind to the other keeps the time, or a flapping node would keep its pods. */
static void set_evicting_taint(json_t *node, const char *key, int64_t now)
{
    int64_t since = js_time(evicting_taint(node), "timeAdded");

    set_taint(node, NOT_READY, "NoExecute", text_eq(key, NOT_READY), since ? since : now);
    set_taint(node, UNREACHABLE, "NoExecute", text_eq(key, UNREACHABLE), since ? since : now);
}

static bool plan_taints_of(struct plan *plan, const struct tainter *self, const json_t *node,
                           const json_t *desired)
{
    return plan_update(plan, self->health->nodes, node, desired, .owned = "spec.taints",
                       .shared = true);
}

static bool all_are_lost(const struct tainter *self)
{
    return cache_index_count(self->unready, "") == cache_count(self->health->nodes, NULL);
}

static void plan_node(struct plan *plan, const struct tainter *self, const json_t *node)
{
    json_t *desired = js_copy(node);

    /* Admission has tainted a new node, which stays so until it says that it is ready. */
    for (size_t i = 0; i < COUNT(causes); i++)
        if (condition_find(node, causes[i].condition) || !text_eq(causes[i].condition, "Ready"))
            set_taint(desired, causes[i].taint, "NoSchedule",
                      js_is(condition_find(node, causes[i].condition), "status", causes[i].status),
                      plan->now);
    set_taint(desired, CORDON_TAINT, "NoSchedule", js_bool(node, "spec.unschedulable"), plan->now);
    if (evicting_taint(node))
        set_evicting_taint(desired, all_are_lost(self) ? NULL : evicting_key(node), plan->now);
    plan_taints_of(plan, self, node, desired);
}

static const char *zone_of(const json_t *node)
{
    const char *region = obj_label(node, "topology.kubernetes.io/region");
    const char *zone = obj_label(node, "topology.kubernetes.io/zone");

    return key_join(region ? region : "", zone ? zone : "");
}

/* Nodes that fell silent together are found out some seconds apart, so being ready is not enough.
 */
static bool is_healthy(const struct tainter *self, const json_t *node, int64_t now)
{
    return condition_is_true(node, "Ready") &&
           now - node_health_heard_at(self->health, obj_name(node)) <
               self->health->silence_limit / 2;
}

/* With a NULL `name`, of all nodes. */
static struct zone count_zone(const struct tainter *self, const json_t *nodes, const char *name,
                              int64_t now)
{
    struct zone zone = {0};

    JS_EACH (node, nodes) {
        if (name && !text_eq(zone_of(node), name))
            continue;
        zone.nodes++;
        zone.unready += !is_healthy(self, node, now);
        zone.last_tainted = int_max(zone.last_tainted, js_time(evicting_taint(node), "timeAdded"));
    }
    return zone;
}

/* INT64_MAX for never. A zone that is lost as a whole hands its pods to the others as usual. */
static int64_t next_turn(struct zone zone)
{
    bool is_disrupted = zone.unready < zone.nodes && zone.unready > TROUBLE_COUNT &&
                        zone.unready * 100 >= zone.nodes * TROUBLE_PERCENT;

    if (is_disrupted && zone.nodes <= SMALL_ZONE)
        return INT64_MAX;
    return zone.last_tainted + (is_disrupted ? SECONDARY_PAUSE : USUAL_PAUSE);
}

static json_t *list_nodes(const struct cache *nodes)
{
    json_t *list = json_array();

    JS_EACH (key, cache_keys(nodes, NULL))
        json_array_append(list, cache_get_fields(nodes, js_str(key, ""),
                                                 "metadata spec.taints status.conditions"));
    return list;
}

/* One node at a time, since each taint delays the next. */
static void plan_eviction(struct plan *plan, const struct tainter *self)
{
    const json_t *nodes = list_nodes(self->health->nodes);
    /* When the first node comes back, the others get their time to follow. */
    int64_t earliest = self->all_lost_at + self->health->silence_limit, soonest = INT64_MAX;
    struct zone all = count_zone(self, nodes, NULL, plan->now);

    if (all.unready == all.nodes)
        earliest = INT64_MAX;
    /* Nothing tells when a node that is only suspect speaks again. */
    if (all.unready > (int64_t)cache_index_count(self->unready, ""))
        soonest = plan->now + USUAL_PAUSE;
    JS_EACH (node, nodes) {
        if (!evicting_key(node) || evicting_taint(node))
            continue;

        int64_t due =
            int_max(earliest, next_turn(count_zone(self, nodes, zone_of(node), plan->now)));
        json_t *desired = js_copy(node);
        soonest = int_min(soonest, due);
        if (due > plan->now)
            continue;
        set_evicting_taint(desired, evicting_key(node), plan->now);
        if (plan_taints_of(plan, self, node, desired))
            return;
    }
    if (soonest != INT64_MAX && soonest > plan->now)
        plan_again_at(plan, soonest);
}

static void plan_taints(struct plan *plan, void *context, const char *key)
{
    const struct tainter *self = context;

    if (text_eq(key, EVICTION_TASK))
        plan_eviction(plan, self);
    else if (cache_has(self->health->nodes, key))
        plan_node(plan, self, cache_get(self->health->nodes, key));
}

static void index_unready(const json_t *node, json_t *values)
{
    if (!condition_is_true(node, "Ready"))
        js_add_str(values, "");
}

static void on_node(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct tainter *self = context;
    size_t unready = cache_index_count(self->unready, "");
    bool is_back = event->before.len && !condition_is_true(cache_event_before(event), "Ready") &&
                   condition_is_true(cache_event_after(event), "Ready");

    if (is_back && unready + 1 == cache_count(self->health->nodes, NULL))
        self->all_lost_at = clock_now();
    reconciler_enqueue(reconciler, event->key);
    if (all_are_lost(self))
        reconciler_enqueue_all(reconciler, cache_index_keys(self->unready, ""));
    if (unready)
        reconciler_enqueue(reconciler, EVICTION_TASK);
}

void node_taints_start(const struct controllers *controllers, struct node_health *health)
{
    struct tainter *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "node-controller", plan_taints, self);

    /* After a start, every node seems to have been heard. */
    *self = (struct tainter){health, cache_index(health->nodes, index_unready), clock_now()};
    reconciler_watch(reconciler, health->nodes, on_node);
    reconciler_needs(reconciler, health->leases);
}
