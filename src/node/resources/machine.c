#include "node/resources/machine.h"

#include "base/int.h"
#include "kube/quantity.h"
#include "net/loop.h"
#include "node/background_task.h"
#include "node/cri/cri.h"
#include "node/plugin/devices.h"
#include "node/resources/cgroups.h"
#include "node/resources/machine_stats.h"
#include "node/resources/threshold.h"

#include <inttypes.h>

#define RUNTIME_TIMEOUT (30 * SECOND)

struct machine {
    struct machine_listener listener;
    char *address, *stats;
    char *runtime_problem, *runtime_version, *image_folder;
    struct background_task task;
    struct timer next_stats, next_question;
};

json_t *machine_last_stats(const struct node *node)
{
    return js_parse_text(node->machine->stats);
}

static const char *bytes_text(int64_t bytes)
{
    return quantity_from_units(int_max(bytes, 0), QUANTITY_BINARY);
}

static json_t *amounts(const struct node *node, const json_t *thresholds)
{
    const json_t *stats = machine_last_stats(node);
    int64_t memory = machine_stats_signal(stats, "memory.available", "capacity") -
                     threshold_level(thresholds, stats, "memory.available");
    int64_t disk = machine_stats_signal(stats, "nodefs.available", "capacity") -
                   threshold_level(thresholds, stats, "nodefs.available");

    return json_pack("{ss ss ss ss}", "cpu", js_dump(js_get(stats, "cpus")), "memory",
                     bytes_text(memory), "ephemeral-storage", bytes_text(disk), "pods",
                     scratch_printf("%" PRId64, node->options.max_pods));
}

json_t *machine_capacity(const struct node *node)
{
    return js_union(amounts(node, NULL), devices_capacity(node));
}

json_t *machine_allocatable(const struct node *node)
{
    return js_union(amounts(node, node->options.thresholds), devices_allocatable(node));
}

json_t *machine_addresses(const struct node *node)
{
    return json_pack("[s]", node->machine->address);
}

const char *machine_runtime_problem(const struct node *node)
{
    return node->machine->runtime_problem;
}

const char *machine_runtime_version(const struct node *node)
{
    return node->machine->runtime_version ? node->machine->runtime_version : "";
}

static json_t *stats_input(const struct node *node)
{
    const char *images = node->machine->image_folder;

    return json_pack("{so so so so}", "dataDir", js_string(node->options.data_dir), "imageDir",
                     js_string(images ? images : ""), "cgroupRoot", js_string(cgroups_root(node)),
                     "resolvConf", js_string(node->options.resolv_conf));
}

static void on_stats(void *arg, json_t *stats)
{
    struct node *node = arg;

    xreplace(&node->machine->stats, js_dump(stats));
    timer_start(&node->machine->next_stats, node->options.check_period);
    node->machine->listener.on_stats(node);
}

static void read_stats(void *arg)
{
    struct node *node = arg;

    background_task_start(&node->machine->task, machine_stats_read, stats_input(node), on_stats,
                          node);
}

static void conclude(struct node *node, const char *problem)
{
    struct machine *machine = node->machine;

    if (!text_eq(problem, machine->runtime_problem))
        machine->listener.on_runtime_problem(node);
    xreplace(&machine->runtime_problem, problem);
    timer_start(&machine->next_question, *problem ? SECOND : node->options.check_period);
}

static const char *unmet_condition(const json_t *reply, const char *type, const char *preface)
{
    const json_t *condition = js_find(js_get(reply, "status.conditions"), "type", type);

    return js_bool(condition, "status")
               ? NULL
               : scratch_printf("%s: %s=false reason:%s message:%s", preface, type,
                                js_str(condition, "reason"), js_str(condition, "message"));
}

static void lose_runtime(struct node *node, const struct grpc_status *status)
{
    xreplace(&node->machine->image_folder, NULL);
    node->machine->listener.on_runtime_lost(node);
    conclude(node,
             scratch_printf("container runtime is down: %s: %s", node->options.cri, status->text));
}

static void on_status(void *node, const struct grpc_status *status, json_t *reply)
{
    const char *problem = unmet_condition(reply, "RuntimeReady", "container runtime not ready");

    if (!problem)
        problem = unmet_condition(reply, "NetworkReady", "container runtime network not ready");
    if (reply)
        conclude(node, problem ? problem : "");
    else
        lose_runtime(node, status);
}

static void on_image_folder(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct node *node = arg;
    const json_t *disk = json_array_get(js_get(reply, "image_filesystems"), 0);

    if (reply)
        xreplace(&node->machine->image_folder, js_str(disk, "fs_id.mountpoint"));
    cri_call(node->cri, "Status", NULL, RUNTIME_TIMEOUT, on_status, node);
}

static void on_version(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct node *node = arg;

    if (!reply) {
        lose_runtime(node, status);
        return;
    }
    xreplace(
        &node->machine->runtime_version,
        scratch_printf("%s://%s", js_str(reply, "runtime_name"), js_str(reply, "runtime_version")));
    cri_call(node->cri, "ImageFsInfo", NULL, RUNTIME_TIMEOUT, on_image_folder, node);
}

/* The first two answers change only when the runtime restarts. */
static void ask_runtime(void *arg)
{
    struct node *node = arg;

    if (node->machine->image_folder)
        cri_call(node->cri, "Status", NULL, RUNTIME_TIMEOUT, on_status, node);
    else
        cri_call(node->cri, "Version", NULL, RUNTIME_TIMEOUT, on_version, node);
}

bool machine_start(struct node *node, struct machine_listener listener, struct err *err)
{
    SCRATCH;
    struct machine *machine = node->machine = NEW(struct machine);

    *machine = (struct machine){
        .listener = listener,
        .address = xstrdup(node->options.node_ip ? node->options.node_ip : machine_stats_address()),
        .stats = xstrdup(js_dump(machine_stats_read(stats_input(node)))),
        .next_stats = {read_stats, node},
        .next_question = {ask_runtime, node},
    };
    timer_start(&machine->next_stats, 0);
    timer_start(&machine->next_question, 0);
    return machine->address ||
           err_set(err, ERR_USAGE,
                   "this machine has no default route; give its address with --node-ip");
}

void machine_stop(struct node *node)
{
    struct machine *machine = node->machine;

    background_task_abandon(&machine->task);
    timer_stop(&machine->next_stats);
    timer_stop(&machine->next_question);
    free(machine->address);
    free(machine->stats);
    free(machine->runtime_problem);
    free(machine->runtime_version);
    free(machine->image_folder);
    free(machine);
}
