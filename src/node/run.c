#include "node/run.h"

#include "base/file.h"
#include "base/log.h"
#include "base/metrics.h"
#include "kube/client.h"
#include "net/loop.h"
#include "net/monitor.h"
#include "node/container/image_gc.h"
#include "node/container/log_gc.h"
#include "node/container/setup.h"
#include "node/credentials/providers.h"
#include "node/cri/cri.h"
#include "node/cri/runtime.h"
#include "node/csi/mounts.h"
#include "node/csi/report.h"
#include "node/events.h"
#include "node/join/authority.h"
#include "node/join/cert_rotation.h"
#include "node/join/joining.h"
#include "node/join/registration.h"
#include "node/plugin/allocations.h"
#include "node/plugin/devices.h"
#include "node/plugin/watcher.h"
#include "node/pod/pods.h"
#include "node/pod/reconcilers.h"
#include "node/resources/eviction.h"
#include "node/resources/machine.h"
#include "node/server/port.h"
#include "node/shutdown/shutdown.h"
#include "node/volume/folders.h"
#include "node/volume/volumes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    MAX_REQUESTS = 32
};

static bool lock_folder(struct node *node, struct err *err)
{
    const char *path = node->options.data_dir;

    if (!file_make_dirs(path, 0750, err))
        return false;
    node->lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (node->lock >= 0 && !flock(node->lock, LOCK_EX | LOCK_NB))
        return true;
    if (errno != EWOULDBLOCK)
        return err_errno(err, "open data folder %s", path);
    return err_set(err, ERR_FAILED,
                   "data folder %s is locked by another sublet; stop that one, or choose another "
                   "with --data-dir",
                   path);
}

static bool is_ready(void *arg)
{
    return pods_all_read(arg) && !runtime_problem(arg) && registration_is_ready(arg);
}

static void on_stats(struct node *node)
{
    eviction_check(node);
    log_gc_check(node);
    image_gc_check(node);
    registration_enqueue(node);
}

static bool start_machine(struct node *node, struct err *err)
{
    return machine_start(
        node,
        (struct machine_listener){on_stats, registration_enqueue, registration_forget_runtime},
        err);
}

static void on_devices(struct node *node)
{
    registration_enqueue(node);
    allocations_enqueue(node);
}

static bool start_devices(struct node *node, struct err *err)
{
    return devices_start(node, on_devices, err);
}

static void on_drivers(struct node *node)
{
    csi_report_enqueue(node);
    csi_mounts_retry(node);
}

static bool start_plugin_watcher(struct node *node, struct err *err UNUSED)
{
    plugin_watcher_start(node, on_drivers);
    return true;
}

static bool start_csi_mounts(struct node *node, struct err *err)
{
    return csi_mounts_start(node, volumes_enqueue, csi_report_enqueue, err);
}

static bool start_volumes(struct node *node, struct err *err)
{
    return volumes_start(node, setup_forget, err);
}

static bool start_folders(struct node *node, struct err *err UNUSED)
{
    folders_start(&(struct folders_options){node->executor, node->cluster, node->node_cache,
                                            node->options.name,
                                            scratch_printf("%s/volumes", node->options.data_dir)});
    return true;
}

static bool start_shutdown(struct node *node, struct err *err)
{
    return shutdown_start(node, registration_enqueue, err);
}

static bool start_monitor(struct node *node, struct err *err)
{
    node->monitor = monitor_new(&node->options.health_listen,
                                (struct monitor_options){"node", is_ready, .arg = node}, err);
    return node->monitor != NULL;
}

static void stop_monitor(struct node *node)
{
    monitor_free(node->monitor);
}

static bool start_clients(struct node *node, struct err *err)
{
    struct kubeconfig config;

    node->cri = cri_new(node->options.cri, err);
    if (!node->cri || !kubeconfig_load(&config, node->options.kubeconfig, NULL, err))
        return false;
    node->client = kube_client_new("cluster", &config, MAX_REQUESTS, err);
    if (!node->client)
        return false;

    const char *name = node->options.name;
    node->cluster = cluster_new("cluster", node->client, NULL);
    node->pod_cache = cluster_cache_with(
        node->cluster, &RES_PODS,
        (struct cache_options){.field_selector = scratch_printf("spec.nodeName=%s", name)});
    node->node_cache =
        cluster_cache_with(node->cluster, &RES_NODES, (struct cache_options){.name = name});
    node->executor =
        executor_new(node->cluster, scratch_printf("%s/lessons.json", node->options.data_dir));
    return true;
}

static void stop_clients(struct node *node)
{
    executor_free(node->executor);
    cluster_free(node->cluster);
    if (node->client)
        kube_client_free(node->client);
    cri_free(node->cri);
}

/* Started from the top and stopped from the bottom; a step that failed is stopped too. Nothing is
 * planned before the last has started, or after the first has stopped. */
static const struct {
    bool (*start)(struct node *node, struct err *err);
    void (*stop)(struct node *node); /* or NULL */
} steps[] = {
    {lock_folder},
    {joining_start},
    {start_clients, stop_clients},
    {node_events_start},
    {runtime_start, runtime_stop},
    {start_devices, devices_stop},
    {allocations_start, allocations_stop},
    {start_machine, machine_stop},
    {eviction_start, eviction_stop},
    {image_gc_start, image_gc_stop},
    {log_gc_start, log_gc_stop},
    {registration_start, registration_stop},
    {providers_start, providers_stop},
    {setup_start, setup_stop},
    {start_volumes, volumes_stop},
    {csi_report_start},
    {start_csi_mounts, csi_mounts_stop},
    {start_plugin_watcher, plugin_watcher_stop},
    {pod_reconcilers_start, pod_reconcilers_stop},
    {start_folders},
    {start_shutdown, shutdown_stop},
    {start_monitor, stop_monitor},
    {port_start, port_stop},
    {cert_rotation_start, cert_rotation_stop},
    {authority_start},
};

static void on_signal(void *arg)
{
    ((struct node *)arg)->stopping = true;
    loop_stop();
}

bool node_run(const struct node_options *options, struct err *err)
{
    SCRATCH;
    struct node node = {.options = *options, .started_at = clock_now(), .lock = -1};
    size_t started = 0;
    bool ok = true;

    loop_on_termination(on_signal, &node);
    while (ok && !node.stopping && started < COUNT(steps))
        ok = steps[started++].start(&node, err);
    if (ok && !node.stopping) {
        log_info("node %s has started", options->name);
        loop_run();
    }
    while (started--)
        if (steps[started].stop)
            steps[started].stop(&node);
    file_close(&node.lock);
    loop_on_termination(NULL, NULL);
    metrics_reset();
    return ok || node.stopping;
}
