/* A pod is held while the host would refuse to evict it and its node is cordoned. Where Nodes
 * cannot be read, any may be. The clock belongs to the pod, and runs on the host's word, so neither
 * a new budget nor a status that the tenant writes sets it back. */
#include "base/int.h"
#include "config/config.h"
#include "kube/selector.h"
#include "model/drains.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/to_host/budgets.h"

#define ROLE "held"
#define KEY "held"
/* Free for less than this, a pod may have been missed by a drain that retries. */
#define FREE_ENOUGH (2 * MINUTE)
/* Shorter holds, as in a rollout, are not worth a write. */
#define RECORD_AFTER (5 * MINUTE)
#define COUNT_INTERVAL SECOND

struct held_pod {
    int64_t since;
    int64_t free_since; /* 0 while it is held */
    bool is_recorded;
};

struct budget_expiry {
    const struct to_host *budgets;
    struct cache *records;
    int64_t max_hold;
    int64_t counted_at; /* 0 before the first count */
    struct map pods;    /* the UID of a host pod -> struct held_pod */
    struct map expired; /* the set of the tenant's keys */
};

bool budget_expiry_is_known(const struct budget_expiry *expiry)
{
    return expiry->counted_at != 0;
}

bool budget_has_expired(const struct budget_expiry *expiry, const char *key)
{
    return map_get(&expiry->expired, key) != NULL;
}

static bool is_record(const char *key)
{
    return text_starts(key_name(key), ROLE "-budgets-");
}

bool budget_expiry_has_record(const struct cluster *host)
{
    JS_EACH (key, cache_keys(cluster_find_cache(host, &RES_CONFIG_MAPS), NULL))
        if (is_record(js_str(key, "")))
            return true;
    return false;
}

static bool may_be_cordoned(const struct syncer *syncer, const char *node)
{
    SCRATCH;

    return cache_state(syncer->host_nodes) != CACHE_SYNCED ||
           drains_is_cordoned(cache_get_fields(syncer->host_nodes, node, "spec"));
}

/* Of the tenant's pods that a drain would evict: {uid, labels, node, ready}, by namespace. */
static json_t *evictable_pods(const struct budget_expiry *expiry)
{
    const struct syncer *syncer = expiry->budgets->syncer;
    const struct cache *budgets = expiry->budgets->pair.tenant;
    json_t *pods = json_object();

    JS_EACH (key, cache_count(budgets, NULL) ? cache_keys(syncer->pods.host, NULL) : NULL) {
        struct span pod = cache_peek(syncer->pods.host, js_str(key, ""));
        json_t *labels = scan_tree(pod, "metadata.labels");
        const char *namespace = js_str(json_object_get(labels, LABEL_NAMESPACE), "");

        /* The host evicts a pending pod whatever its budgets say. */
        if (!*namespace || !cache_count(budgets, namespace) ||
            scan_get(pod, "metadata.deletionTimestamp").len ||
            !text_among(scan_str(pod, "status.phase"), "Running Unknown"))
            continue;

        const json_t *ready = js_find(scan_tree(pod, "status.conditions"), "type", "Ready");
        js_append(pods, namespace,
                  json_pack("{ss so ss sb}", "uid", scan_str(pod, "metadata.uid"), "labels", labels,
                            "node", scan_str(pod, "spec.nodeName"), "ready",
                            js_is(ready, "status", "True")));
    }
    return pods;
}

/* Adds a budget's key to the `budgets` of each pod that it covers, and marks them `blocked` if it
 * allows no eviction. An expired one has no copy, and is judged by the one that it would have. */
static void apply_budget(const struct to_host *budgets, const json_t *budget, const json_t *pods)
{
    const json_t *copy = to_host_copy_of(budgets, budget);
    const json_t *spec =
        copy ? js_get(copy, "spec") : budget_to_host(budgets->syncer, budget, &(bool){false});
    json_t *covered = json_array(), *key = js_string(obj_key(budget));
    int64_t healthy = 0;

    JS_EACH (pod, pods)
        if (selector_matches(js_get(spec, "selector"), js_get(pod, "labels"))) {
            json_array_append(covered, pod);
            healthy += js_bool(pod, "ready");
        }
    JS_EACH (pod, covered) {
        js_append(pod, "budgets", key);
        /* The host refuses to evict a pod that has two budgets. */
        if (healthy <= js_int_or(spec, "minAvailable", INT64_MAX) || js_len(pod, "budgets") > 1)
            js_set(pod, "blocked", json_true());
    }
}

/* The UID of each pod that is held -> the keys of its budgets. */
static json_t *find_held(const struct budget_expiry *expiry)
{
    const struct to_host *budgets = expiry->budgets;
    json_t *held = json_object();

    JS_EACH_KEY (namespace, pods, expiry->max_hold ? evictable_pods(expiry) : NULL) {
        JS_EACH (budget, cache_list(budgets->pair.tenant, namespace))
            apply_budget(budgets, budget, pods);
        JS_EACH (pod, pods)
            if (js_bool(pod, "blocked") && may_be_cordoned(budgets->syncer, js_str(pod, "node")))
                json_object_set(held, js_str(pod, "uid"), js_get(pod, "budgets"));
    }
    return held;
}

static struct held_pod *track(struct budget_expiry *expiry, const char *uid, int64_t since)
{
    struct map_entry *slot = map_entry(&expiry->pods, uid);

    if (!slot->value)
        slot->value = NEW(struct held_pod);

    struct held_pod *pod = slot->value;
    if (!pod->since || since < pod->since)
        pod->since = since;
    return pod;
}

/* `recorded` is from an earlier run or from another replica. */
static void update_clocks(struct budget_expiry *expiry, const json_t *held, const json_t *recorded,
                          int64_t now)
{
    JS_EACH_KEY (uid, since, recorded)
        if (js_time(since, "") && (!expiry->counted_at || json_object_get(held, uid)))
            track(expiry, uid, js_time(since, ""))->is_recorded = true;
    MAP_EACH (slot, &expiry->pods) {
        struct held_pod *pod = slot->value;

        if (pod->free_since && now >= pod->free_since + FREE_ENOUGH)
            free(map_remove(&expiry->pods, slot->key));
        else if (!pod->free_since)
            pod->free_since = now;
    }
    JS_EACH_KEY (uid, budgets, held)
        track(expiry, uid, now)->free_since = 0;
}

static void update_expired(struct budget_expiry *expiry, const json_t *held, int64_t now)
{
    struct reconciler *planner = expiry->budgets->reconciler;
    struct map before = expiry->expired;

    expiry->expired = (struct map){0};
    JS_EACH_KEY (uid, budgets, held) {
        const struct held_pod *pod = map_get(&expiry->pods, uid);

        JS_EACH (key, now >= pod->since + expiry->max_hold ? budgets : NULL)
            if (!map_put(&expiry->expired, js_str(key, ""), expiry) &&
                !map_remove(&before, js_str(key, "")))
                reconciler_enqueue(planner, js_str(key, ""));
    }
    MAP_EACH (slot, &before)
        reconciler_enqueue(planner, slot->key);
    map_clear(&before, NULL);
    if (!expiry->counted_at)
        reconciler_enqueue_all(planner, cache_keys(expiry->budgets->pair.tenant, NULL));
}

/* Sets the deadlines of one pod. True if the record should have it. */
static bool plan_pod(struct plan *plan, const struct budget_expiry *expiry, struct held_pod *pod,
                     bool is_stored)
{
    int64_t record_at = pod->since + int_min(expiry->max_hold, RECORD_AFTER);

    if (pod->free_since && pod->is_recorded) {
        plan_again_at(plan, pod->free_since + FREE_ENOUGH);
        plan_stay_awake(plan);
    }
    if (pod->free_since)
        return pod->is_recorded;
    pod->is_recorded |= plan->now >= record_at;
    if (!pod->is_recorded)
        plan_again_at(plan, record_at);
    if (plan->now < pod->since + expiry->max_hold)
        plan_again_at(plan, pod->since + expiry->max_hold);
    if (!is_stored)
        plan_stay_awake(plan);
    return pod->is_recorded;
}

static void plan_expiry(struct plan *plan, void *context, const char *key UNUSED)
{
    struct budget_expiry *expiry = context;
    const struct syncer *syncer = expiry->budgets->syncer;
    json_t *record = copy_new_generated(syncer, &RES_CONFIG_MAPS, "default/budgets", ROLE);
    const json_t *stored = cache_get(expiry->records, obj_key(record));

    /* A count reads every pod, and any change of one asks for a count. */
    if (plan->now >= expiry->counted_at && plan->now < expiry->counted_at + COUNT_INTERVAL &&
        cache_count(expiry->budgets->pair.tenant, NULL)) {
        plan_again_at(plan, expiry->counted_at + COUNT_INTERVAL);
        plan_stay_awake(plan);
        return;
    }

    const json_t *held = find_held(expiry), *recorded = js_get(stored, "data");
    update_clocks(expiry, held, recorded, plan->now);
    update_expired(expiry, held, plan->now);
    expiry->counted_at = plan->now;
    MAP_EACH (slot, &expiry->pods) {
        struct held_pod *pod = slot->value;

        if (plan_pod(plan, expiry, pod, json_object_get(recorded, slot->key) != NULL))
            json_object_set(js_ensure(record, "data"), slot->key,
                            js_string(clock_format(pod->since)));
    }
    copy_plan(plan, syncer, expiry->records, stored, js_get(record, "data") ? record : NULL, "data",
              NULL);
}

static void on_budget(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event UNUSED)
{
    reconciler_enqueue(reconciler, KEY);
}

static void on_covered(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct budget_expiry *expiry = context;
    bool is_node = event->cache == expiry->budgets->syncer->host_nodes;

    if (cache_count(expiry->budgets->pair.tenant, NULL) &&
        (!is_node || cache_event_changed(event, "spec")))
        reconciler_enqueue(reconciler, KEY);
}

static void on_workload(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct budget_expiry *expiry = context;

    if (expiry->expired.count && cache_event_changed(event, "spec.replicas"))
        reconciler_enqueue(reconciler, KEY);
}

static void on_record(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    if (is_record(event->key))
        reconciler_enqueue(reconciler, KEY);
}

static void stop(void *arg)
{
    struct budget_expiry *expiry = arg;

    map_clear(&expiry->pods, free);
    map_clear(&expiry->expired, NULL);
}

void budget_expiry_start(const struct to_host *budgets)
{
    struct syncer *syncer = budgets->syncer;
    struct budget_expiry *expiry = executor_alloc(syncer->executor, sizeof *expiry);
    struct reconciler *reconciler =
        reconciler_new(syncer->executor, "sublet/budget-expiry", plan_expiry, expiry);

    *expiry = (struct budget_expiry){budgets, cluster_cache(syncer->host, &RES_CONFIG_MAPS),
                                     config_duration(syncer->config, "isolation.drains.maxHold")};
    syncer->budget_expiry = expiry;
    reconciler_watch(reconciler, budgets->pair.tenant, on_budget);
    reconciler_watch(reconciler, budgets->pair.host, on_budget);
    reconciler_watch(reconciler, syncer->pods.host, on_covered);
    reconciler_watch_optional(reconciler, syncer->host_nodes, on_covered);
    reconciler_watch(reconciler, expiry->records, on_record);
    budget_size_watch(syncer, reconciler, on_workload);
    reconciler_enqueue(reconciler, KEY);
    executor_on_free(syncer->executor, stop, expiry);
}
