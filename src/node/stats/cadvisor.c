#include "node/stats/cadvisor.h"

#include "base/int.h"
#include "node/stats/disk_usage.h"
#include "node/stats/reading.h"
#include "node/stats/samples.h"

/* Queries tell a sandbox from its pod's cgroup by its having an image. */
#define SANDBOX_IMAGE "pause"

enum {
    MILLIS = 1000,
    MICROS = 1000000,
    NANOS = 1000000000
};

enum shape {
    IF_KNOWN,
    OR_ZERO,
    IF_LIMITED, /* only for a cgroup with a CPU quota */
    PER_DISK,
    PER_DISK_BY_NUMBER,
    PER_INTERFACE,
    PER_FILE_SYSTEM
};

/* Rows of one metric follow each other. */
static const struct series {
    char name[44]; /* after "container_" */
    char figure[32];
    enum shape shape;
    int32_t divisor; /* or 0 */
    char labels[48];
} all_series[] = {
    {"cpu_usage_seconds_total", "use.cpu.usage", IF_KNOWN, NANOS, "cpu=\"total\","},
    {"cpu_user_seconds_total", "use.cpu.user", IF_KNOWN, NANOS},
    {"cpu_system_seconds_total", "use.cpu.system", IF_KNOWN, NANOS},
    {"cpu_cfs_periods_total", "use.cpu.periods", IF_LIMITED},
    {"cpu_cfs_throttled_periods_total", "use.cpu.throttledPeriods", IF_LIMITED},
    {"cpu_cfs_throttled_seconds_total", "use.cpu.throttled", IF_LIMITED, NANOS},
    {"memory_usage_bytes", "use.memory.usage"},
    {"memory_max_usage_bytes", "use.memory.peak", OR_ZERO},
    {"memory_working_set_bytes", "use.memory.workingSet"},
    {"memory_rss", "use.memory.rss"},
    {"memory_cache", "use.memory.cache"},
    {"memory_mapped_file", "use.memory.mapped"},
    {"memory_kernel_usage", "use.memory.kernel", OR_ZERO},
    {"memory_swap", "use.memory.swap", OR_ZERO},
    {"memory_total_active_file_bytes", "use.memory.activeFile"},
    {"memory_total_inactive_file_bytes", "use.memory.inactiveFile"},
    {"memory_failcnt", "use.memory.limitHits", OR_ZERO},
    {"memory_failures_total", "use.memory.faults",
     .labels = "failure_type=\"pgfault\",scope=\"container\","},
    {"memory_failures_total", "use.memory.faults",
     .labels = "failure_type=\"pgfault\",scope=\"hierarchy\","},
    {"memory_failures_total", "use.memory.majorFaults",
     .labels = "failure_type=\"pgmajfault\",scope=\"container\","},
    {"memory_failures_total", "use.memory.majorFaults",
     .labels = "failure_type=\"pgmajfault\",scope=\"hierarchy\","},
    {"oom_events_total", "use.memory.oomKills", OR_ZERO},
    {"processes", "use.tasks.processes"},
    {"threads", "use.tasks.threads", OR_ZERO},
    {"threads_max", "use.tasks.threadLimit", OR_ZERO},
    {"pressure_cpu_waiting_seconds_total", "use.pressure.cpu.some.total", IF_KNOWN, MICROS},
    {"pressure_cpu_stalled_seconds_total", "use.pressure.cpu.full.total", IF_KNOWN, MICROS},
    {"pressure_memory_waiting_seconds_total", "use.pressure.memory.some.total", IF_KNOWN, MICROS},
    {"pressure_memory_stalled_seconds_total", "use.pressure.memory.full.total", IF_KNOWN, MICROS},
    {"pressure_io_waiting_seconds_total", "use.pressure.io.some.total", IF_KNOWN, MICROS},
    {"pressure_io_stalled_seconds_total", "use.pressure.io.full.total", IF_KNOWN, MICROS},
    {"spec_cpu_period", "use.cpu.period"},
    {"spec_cpu_quota", "use.cpu.quota"},
    {"spec_cpu_shares", "use.cpu.shares"},
    {"spec_memory_limit_bytes", "use.memory.limit", OR_ZERO},
    {"spec_memory_swap_limit_bytes", "use.memory.swapLimit", OR_ZERO},
    {"spec_memory_reservation_limit_bytes", "use.memory.reservation", OR_ZERO},
    {"start_time_seconds", "started", IF_KNOWN, MILLIS},
    {"last_seen", "use.time", IF_KNOWN, MILLIS},
    {"fs_reads_bytes_total", "readBytes", PER_DISK},
    {"fs_writes_bytes_total", "writeBytes", PER_DISK},
    {"fs_reads_total", "reads", PER_DISK},
    {"fs_writes_total", "writes", PER_DISK},
    {"blkio_device_usage_total", "readBytes", PER_DISK_BY_NUMBER, 0, "operation=\"Read\","},
    {"blkio_device_usage_total", "writeBytes", PER_DISK_BY_NUMBER, 0, "operation=\"Write\","},
    {"fs_usage_bytes", "usedBytes", PER_FILE_SYSTEM},
    {"fs_limit_bytes", "capacityBytes", PER_FILE_SYSTEM},
    {"fs_inodes_free", "inodesFree", PER_FILE_SYSTEM},
    {"fs_inodes_total", "inodes", PER_FILE_SYSTEM},
    {"network_receive_bytes_total", "rx.bytes", PER_INTERFACE},
    {"network_receive_packets_total", "rx.packets", PER_INTERFACE},
    {"network_receive_errors_total", "rx.errors", PER_INTERFACE},
    {"network_receive_packets_dropped_total", "rx.dropped", PER_INTERFACE},
    {"network_transmit_bytes_total", "tx.bytes", PER_INTERFACE},
    {"network_transmit_packets_total", "tx.packets", PER_INTERFACE},
    {"network_transmit_errors_total", "tx.errors", PER_INTERFACE},
    {"network_transmit_packets_dropped_total", "tx.dropped", PER_INTERFACE},
};

/* `detail` is "", or further labels. */
static void add(struct family *family, const struct series *series, const json_t *cgroup,
                const char *detail, const json_t *figures)
{
    samples_add(family,
                scratch_printf("%s%s%s%s", series->labels, detail, *detail ? "," : "",
                               js_str(cgroup, "labels")),
                (double)js_int(figures, series->figure) / (double)int_max(series->divisor, 1),
                js_int(cgroup, "use.time"));
}

static const char *disk_labels(const struct series *series, const char *numbers, const json_t *disk)
{
    const char *major = text_next(&numbers, ':'), *minor = text_next(&numbers, ':');

    return series->shape == PER_DISK || !minor
               ? samples_labels("device", js_str(disk, "device"), NULL)
               : samples_labels("device", js_str(disk, "device"), "major", major, "minor", minor,
                                NULL);
}

static void add_series(struct family *family, const struct series *series, const json_t *cgroup)
{
    SCRATCH;

    if (series->shape == PER_DISK || series->shape == PER_DISK_BY_NUMBER) {
        JS_EACH_KEY (numbers, disk, js_get(cgroup, "use.disks"))
            add(family, series, cgroup, disk_labels(series, numbers, disk), disk);
    } else if (series->shape == PER_INTERFACE) {
        JS_EACH (link, js_get(cgroup, "interfaces"))
            add(family, series, cgroup, samples_labels("interface", js_str(link, "name"), NULL),
                link);
    } else if (series->shape == PER_FILE_SYSTEM) {
        JS_EACH_KEY (device, disk, js_get(cgroup, "fileSystems"))
            add(family, series, cgroup, samples_labels("device", device, NULL), disk);
    } else if (series->shape == OR_ZERO ||
               js_get(cgroup, series->shape == IF_LIMITED ? "use.cpu.quota" : series->figure)) {
        add(family, series, cgroup, "", cgroup);
    }
}

static void label(json_t *cgroup, json_t *devices)
{
    const char *id = js_str(cgroup, "runtimeID"), *image = js_str(cgroup, "image");

    js_set_str(cgroup, "labels",
               samples_labels("container", js_str(cgroup, "container"), "id", js_str(cgroup, "id"),
                              "image", *id && !*image ? SANDBOX_IMAGE : image, "name", id,
                              "namespace", js_str(cgroup, "namespace"), "pod",
                              js_str(cgroup, "pod"), NULL));
    JS_EACH_KEY (numbers, disk, js_get(cgroup, "use.disks")) {
        if (!json_object_get(devices, numbers))
            json_object_set(devices, numbers, js_string(disk_usage_device(numbers)));
        js_set(disk, "device", json_object_get(devices, numbers));
    }
}

static void add_machine(const json_t *machine, struct buf *out)
{
    const char *labels = samples_labels("boot_id", js_str(machine, "info.bootID"), "machine_id",
                                        js_str(machine, "info.machineID"), "system_uuid",
                                        js_str(machine, "info.systemUUID"), NULL);

    samples_add_one(out, "machine_cpu_cores", labels, (double)js_int(machine, "cpus"));
    samples_add_one(out, "machine_memory_bytes", labels,
                    (double)js_int(machine, "use.memory.limit"));
    samples_add_one(out, "machine_swap_bytes", labels,
                    (double)js_int(machine, "use.memory.swapLimit"));
}

void cadvisor_write(const json_t *inventory, struct buf *out)
{
    json_t *cgroups = json_array(), *devices = json_object(), *root = js_get(inventory, "root");
    struct family family = {out, ""};

    /* The images may share the node's disk, whose figures are for all of it. */
    JS_EACH (disk, js_select_all(inventory, "disks.images disks.node"))
        js_set_entry(root, "fileSystems", js_str(disk, "device"), disk);
    JS_EACH (cgroup, reading_cgroups(inventory))
        if (js_get(cgroup, "use")) {
            label(cgroup, devices);
            json_array_append(cgroups, cgroup);
        }
    for (const struct series *series = all_series; series < all_series + COUNT(all_series);
         series++) {
        const char *name = scratch_printf("container_%s", series->name);

        if (!text_eq(name, family.name))
            family = (struct family){out, name};
        JS_EACH (cgroup, cgroups)
            add_series(&family, series, cgroup);
    }
    samples_add_one(out, "container_scrape_error", "", !js_get(root, "use"));
    add_machine(js_get(inventory, "machine"), out);
}
