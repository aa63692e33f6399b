#include "node/resources/eviction.h"

#include "base/log.h"
#include "base/metrics.h"
#include "model/pod.h"
#include "node/background_task.h"
#include "node/container/image_gc.h"
#include "node/cri/cri.h"
#include "node/events.h"
#include "node/pod/pods.h"
#include "node/pod/spec.h"
#include "node/resources/eviction_rank.h"
#include "node/resources/machine.h"
#include "node/resources/machine_stats.h"
#include "node/resources/threshold.h"
#include "node/volume/pod_folder.h"
#include "node/volume/tree.h"
#include "node/volume/volumes.h"

static const struct metric node_evictions_metric = {"sublet_node_evictions_total",
                                                    "Pods that a node has evicted."};

/* For a victim that will not end: after this, the next one is chosen all the same. */
#define EVICTION_TIMEOUT (30 * SECOND)

/* The most urgent first. */
static const struct signal {
    const char *name, *condition, *resource;
} signals[] = {
    {"memory.available", "MemoryPressure", "memory"},
    {"nodefs.available", "DiskPressure", "ephemeral-storage"},
    {"imagefs.available", "DiskPressure", "ephemeral-storage"},
    {"nodefs.inodesFree", "DiskPressure", "inodes"},
    {"imagefs.inodesFree", "DiskPressure", "inodes"},
    {"pid.available", "PIDPressure", "pids"},
};

struct eviction {
    int64_t pressed_until[COUNT(signals)]; /* these times are monotonic */
    int64_t checked_at, last_evicted_at;
    const struct signal *starved; /* what the pass under way is to relieve, or NULL */
    struct map messages;          /* by UID */
    bool is_measuring, had_victims;
    struct background_task task;
};

bool eviction_pressure(const struct node *node, const char *condition)
{
    for (size_t i = 0; i < COUNT(signals); i++)
        if (text_eq(signals[i].condition, condition) &&
            node->eviction->pressed_until[i] > node->eviction->checked_at)
            return true;
    return false;
}

const char *eviction_message(const struct node *node, const char *uid)
{
    const char *message = map_get(&node->eviction->messages, uid);

    return message ? scratch_strdup(message) : NULL;
}

static json_t *candidates(const struct node *node)
{
    json_t *pods = json_array();

    JS_EACH (pod, pods_active(node))
        if (!pod_is_critical(pod) && !map_get(&node->eviction->messages, obj_uid(pod)))
            json_array_append(pods, pod);
    return pods;
}

static void evict(struct node *node, const json_t *pod, const char *cause, const char *message)
{
    map_put(&node->eviction->messages, obj_uid(pod), xstrdup(message));
    node->eviction->last_evicted_at = clock_monotonic();
    log_info("evicting pod %s: %s", obj_key(pod), message);
    metrics_add(&node_evictions_metric, 1, "signal", cause, NULL);
    events_add(node, pod, NULL, "Warning", "Evicted", "%s", message);
    pods_enqueue(node, obj_uid(pod));
}

static bool is_met(const struct node *node, const json_t *stats, const struct signal *signal)
{
    return machine_stats_signal(stats, signal->name, "capacity") &&
           machine_stats_signal(stats, signal->name, "available") <
               threshold_level(node->options.thresholds, stats, signal->name);
}

static void on_measured(void *arg, json_t *usage)
{
    struct node *node = arg;
    const struct signal *signal = node->eviction->starved;
    const json_t *pods = candidates(node), *stats = machine_last_stats(node);

    node->eviction->is_measuring = false;
    JS_EACH (pod, pods) {
        const char *message = eviction_rank_over_limit(pod, usage);

        if (message) {
            evict(node, pod, "limit", message);
            signal = NULL;
        }
    }

    const json_t *victim = signal ? eviction_rank_first(pods, usage, signal->resource) : NULL;
    if (victim && is_met(node, stats, signal))
        evict(node, victim, signal->name,
              eviction_rank_message(victim, usage, signal->resource,
                                    threshold_level(node->options.thresholds, stats, signal->name),
                                    machine_stats_signal(stats, signal->name, "available")));
}

/* Adds to `usage` what lies in the folders that it names. */
static json_t *measure_folders(const json_t *usage)
{
    JS_EACH_KEY (uid, own, usage) {
        JS_EACH_KEY (name, path, js_get(own, "volumeFolders"))
            js_set_entry(own, "volumes", name, json_integer(tree_usage(js_str(path, ""))));
        JS_EACH_KEY (name, use, js_get(own, "logs") ? js_get(own, "containers") : NULL)
            js_set_int(use, "disk",
                       js_int(use, "disk") +
                           tree_usage(scratch_printf("%s/%s", js_str(own, "logs"), name)));
    }
    return (json_t *)usage;
}

static void name_folders(const struct node *node, const json_t *pod, json_t *own)
{
    const char *folder = volumes_folder(node, obj_uid(pod));

    js_set_str(own, "logs", pod_log_folder(node->options.log_dir, pod));
    JS_EACH (volume, js_get(pod, "spec.volumes"))
        if (js_get(volume, "emptyDir") && js_is(volume, "emptyDir.medium", ""))
            js_set_entry(own, "volumeFolders", js_str(volume, "name"),
                         js_string(pod_folder_volume(folder, js_str(volume, "name"))));
}

static void add_stats(json_t *usage, const json_t *stats)
{
    const json_t *labels = js_get(stats, "attributes.labels");
    json_t *own = json_object_get(usage, js_str(json_object_get(labels, LABEL_POD_UID), ""));
    json_t *use =
        js_ensure(js_ensure(own, "containers"), js_str(stats, "attributes.metadata.name"));

    if (!use)
        return;
    js_set_int(use, "memory",
               js_int(use, "memory") + js_int(stats, "memory.working_set_bytes.value"));
    js_set_int(use, "disk", js_int(use, "disk") + js_int(stats, "writable_layer.used_bytes.value"));
}

static void on_stats(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct node *node = arg;
    const struct signal *starved = node->eviction->starved;
    bool lacks_memory = starved && text_eq(starved->resource, "memory");
    json_t *usage = json_object();

    /* Without figures the choice would be blind, and the runtime could stop nothing anyway. */
    if (!reply) {
        node->eviction->is_measuring = false;
        return;
    }
    JS_EACH (pod, candidates(node)) {
        json_t *own = json_object();

        json_object_set(usage, obj_uid(pod), own);
        /* Walking folders can take long, and memory cannot wait. */
        if (!lacks_memory && (starved || eviction_rank_has_disk_limit(pod)))
            name_folders(node, pod, own);
    }
    JS_EACH (stats, js_get(reply, "stats"))
        add_stats(usage, stats);
    background_task_start(&node->eviction->task, measure_folders, usage, on_measured, node);
}

static const struct signal *note_pressure(struct node *node)
{
    const json_t *stats = machine_last_stats(node);
    const struct signal *first = NULL;

    node->eviction->checked_at = clock_monotonic();
    for (size_t i = 0; i < COUNT(signals); i++) {
        if (!is_met(node, stats, &signals[i]))
            continue;
        if (!eviction_pressure(node, signals[i].condition))
            log_warn("%s is below its eviction threshold", signals[i].name);
        node->eviction->pressed_until[i] =
            node->eviction->checked_at + node->options.check_period + node->options.pressure_linger;
        first = first ? first : &signals[i];
    }
    return first;
}

/* Only stats read after the last victim was cleared away show what that has freed. */
static bool awaits_victims(struct node *node)
{
    struct eviction *eviction = node->eviction;
    bool had_victims = eviction->had_victims;

    eviction->had_victims = eviction->messages.count;
    MAP_EACH (slot, &eviction->messages) {
        const json_t *pod = pods_get(node, slot->key);

        if (!pod || pod_is_finished(pod))
            free(map_remove(&eviction->messages, slot->key));
    }
    return (had_victims || eviction->had_victims) &&
           clock_monotonic() - eviction->last_evicted_at < EVICTION_TIMEOUT;
}

void eviction_check(struct node *node)
{
    struct eviction *eviction = node->eviction;
    const struct signal *starved = note_pressure(node);
    const json_t *active = pods_active(node);
    bool has_limits = false;

    if (awaits_victims(node) ||
        (starved && text_eq(starved->condition, "DiskPressure") && image_gc_reclaim(node)))
        starved = NULL;
    JS_EACH (pod, active)
        has_limits |= eviction_rank_has_disk_limit(pod);
    if (eviction->is_measuring || !(starved || has_limits))
        return;
    eviction->starved = starved;
    eviction->is_measuring = true;
    cri_call(node->cri, "ListContainerStats", NULL, CRI_TIMEOUT, on_stats, node);
}

bool eviction_start(struct node *node, struct err *err UNUSED)
{
    node->eviction = executor_alloc(node->executor, sizeof *node->eviction);
    note_pressure(node);
    return true;
}

void eviction_stop(struct node *node)
{
    background_task_abandon(&node->eviction->task);
    map_clear(&node->eviction->messages, free);
}
