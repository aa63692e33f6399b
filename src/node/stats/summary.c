#include "node/stats/summary.h"

#include "base/clock.h"
#include "base/int.h"
#include "node/resources/machine_stats.h"

#define FS_FIELDS "time availableBytes capacityBytes usedBytes inodesFree inodes inodesUsed"
#define COSTLY_FIELDS                                                                              \
    "io network fs runtime rlimit rootfs logs volume ephemeral-storage process_stats"

static json_t *stamped(const json_t *entry)
{
    return json_pack("{ss}", "time", clock_format(js_int(entry, "use.time")));
}

/* `pairs` is "TO FROM TO FROM ...". */
static json_t *with_figures(json_t *to, const json_t *from, const char *pairs)
{
    for (const char *field; (field = text_next(&pairs, ' '));)
        js_set(to, field, js_get(from, text_next(&pairs, ' ')));
    return to;
}

static void set_remainder(json_t *stats, const char *field, const json_t *limit, int64_t used)
{
    if (limit)
        js_set_int(stats, field, int_max(js_int(limit, "") - used, 0));
}

/* What a node, a pod and a container have in common. */
static json_t *stats_of(const json_t *entry, int64_t started)
{
    const json_t *use = js_get(entry, "use");
    json_t *stats = json_pack("{ss}", "startTime", clock_format(started));

    js_set(stats, "cpu",
           with_figures(stamped(entry), use,
                        "usageNanoCores cpu.rate usageCoreNanoSeconds cpu.usage psi pressure.cpu"));
    js_set(stats, "memory",
           with_figures(stamped(entry), use,
                        "usageBytes memory.usage workingSetBytes memory.workingSet "
                        "rssBytes memory.rss pageFaults memory.faults "
                        "majorPageFaults memory.majorFaults psi pressure.memory"));
    set_remainder(stats, "memory.availableBytes", js_get(use, "memory.limit"),
                  js_int(use, "memory.workingSet"));
    js_set(stats, "swap", stamped(entry));
    js_set_int(stats, "swap.swapUsageBytes", js_int(use, "memory.swap"));
    set_remainder(stats, "swap.swapAvailableBytes", js_get(use, "memory.swapLimit"),
                  js_int(use, "memory.swap"));
    if (js_get(use, "pressure.io"))
        js_set(stats, "io", with_figures(stamped(entry), use, "psi pressure.io"));
    return stats;
}

static json_t *named_stats_of(const json_t *entry, const char *name, int64_t started)
{
    json_t *stats = stats_of(entry, started);

    js_set_str(stats, "name", name);
    return stats;
}

static json_t *network_of(const json_t *entry)
{
    json_t *network = stamped(entry);

    js_set_str(network, "name", "");
    JS_EACH (interface, js_get(entry, "interfaces")) {
        json_t *shown =
            with_figures(js_pick(interface, "name"), interface,
                         "rxBytes rx.bytes rxErrors rx.errors txBytes tx.bytes txErrors tx.errors");

        js_append(network, "interfaces", shown);
        if (js_is(interface, "name", "eth0"))
            json_object_update(network, shown);
    }
    return js_get(network, "interfaces") ? network : NULL;
}

static json_t *shown_disk(const json_t *disk)
{
    return disk ? js_pick(disk, FS_FIELDS) : NULL;
}

static void add_to_total(json_t *total, const json_t *disk)
{
    js_set_int(total, "usedBytes", js_int(total, "usedBytes") + js_int(disk, "usedBytes"));
    js_set_int(total, "inodesUsed", js_int(total, "inodesUsed") + js_int(disk, "inodesUsed"));
}

static json_t *container_stats(const json_t *container, const json_t *disks, json_t *ephemeral)
{
    json_t *stats =
        named_stats_of(container, js_str(container, "container"), js_int(container, "started"));

    js_set(stats, "rootfs", shown_disk(js_entry(disks, "layers", js_str(container, "runtimeID"))));
    js_set(stats, "logs", shown_disk(js_entry(disks, "folders", js_str(container, "logs"))));
    add_to_total(ephemeral, js_get(stats, "rootfs"));
    add_to_total(ephemeral, js_get(stats, "logs"));
    return stats;
}

static void add_volumes(json_t *stats, const json_t *pod, const json_t *disks, json_t *ephemeral)
{
    JS_EACH (volume, js_get(pod, "volumes")) {
        const json_t *disk = js_entry(disks, "folders", js_str(volume, "path"));
        json_t *shown = shown_disk(disk);

        if (!shown)
            continue;
        js_copy_fields(shown, volume, "name");
        if (js_get(volume, "claim"))
            js_set(shown, "pvcRef", with_figures(js_pick(pod, "namespace"), volume, "name claim"));
        if (js_bool(disk, "isLocal"))
            add_to_total(ephemeral, disk);
        js_append(stats, "volume", shown);
    }
}

static json_t *pod_stats(const json_t *pod, const json_t *disks)
{
    json_t *stats = stats_of(pod, js_int(pod, "started"));
    json_t *ephemeral =
        js_pick(js_get(disks, "node"), "time availableBytes capacityBytes inodesFree inodes");
    int64_t processes = 0;

    js_set(stats, "podRef", with_figures(js_pick(pod, "namespace uid"), pod, "name pod"));
    js_set(stats, "network", network_of(js_get(pod, "sandbox")));
    js_set(stats, "containers", json_array());
    JS_EACH (container, js_get(pod, "containers"))
        if (js_get(container, "use"))
            js_append(stats, "containers", container_stats(container, disks, ephemeral));
    JS_EACH (member, js_select_all(pod, "sandbox containers[]"))
        processes += js_int(member, "use.tasks.processes");
    js_set_int(stats, "process_stats.process_count", processes);
    add_volumes(stats, pod, disks, ephemeral);
    js_set(stats, "ephemeral-storage", js_get(ephemeral, "time") ? ephemeral : NULL);
    return stats;
}

static json_t *node_stats(const json_t *inventory, const json_t *disks)
{
    const json_t *machine = js_get(inventory, "machine"), *self = js_get(inventory, "self");
    const json_t *pods = json_array_get(js_get(inventory, "tiers"), 0);
    int64_t booted = js_int(machine, "booted");
    int64_t most_tasks = machine_stats_signal(machine, "pid.available", "capacity");
    json_t *stats = stats_of(machine, booted);

    js_set(stats, "nodeName", js_get(inventory, "name"));
    if (js_get(self, "use"))
        js_append(stats, "systemContainers",
                  named_stats_of(self, "kubelet", js_int(inventory, "started")));
    if (js_get(pods, "use"))
        js_append(stats, "systemContainers", named_stats_of(pods, "pods", booted));
    js_set(stats, "network", network_of(js_get(inventory, "root")));
    js_set(stats, "fs", shown_disk(js_get(disks, "node")));
    js_set(stats, "runtime.imageFs", shown_disk(js_get(disks, "images")));
    js_set(stats, "runtime.containerFs", shown_disk(js_get(disks, "images")));
    js_set(stats, "rlimit", stamped(machine));
    js_set_int(stats, "rlimit.maxpid", most_tasks);
    js_set_int(stats, "rlimit.curproc",
               most_tasks - machine_stats_signal(machine, "pid.available", "available"));
    return stats;
}

static const char *text_of(json_t *stats, bool only_cpu_and_memory)
{
    if (only_cpu_and_memory) {
        js_del_fields(stats, COSTLY_FIELDS);
        JS_EACH (container, js_select_all(stats, "containers[] systemContainers[]"))
            js_del_fields(container, COSTLY_FIELDS);
    }
    return js_dump(stats);
}

void summary_write(const json_t *inventory, bool only_cpu_and_memory, struct buf *out)
{
    const json_t *disks = js_get(inventory, "disks");
    const char *separator = "";

    buf_printf(out, "{\"node\":%s,\"pods\":[",
               text_of(node_stats(inventory, disks), only_cpu_and_memory));
    JS_EACH (pod, js_get(inventory, "pods")) {
        SCRATCH;

        if (!js_get(pod, "use"))
            continue;
        buf_printf(out, "%s%s", separator, text_of(pod_stats(pod, disks), only_cpu_and_memory));
        separator = ",";
    }
    buf_add_str(out, "]}\n");
}
