#include "node/stats/reading.h"

#include "base/clock.h"
#include "base/int.h"
#include "node/resources/kernel_files.h"
#include "node/resources/machine_stats.h"
#include "node/stats/cgroup_stats.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* Several of the scheduler's periods, so that a throttled container shows its average. */
#define SHORTEST_SPAN (SECOND / 2)
#define LONGEST_SPAN (2 * MINUTE)
#define NANOS_IN_MILLI 1000000

json_t *reading_cgroups(const json_t *inventory)
{
    return js_select_all(inventory, "root tiers[] pods[] pods[].sandbox pods[].containers[]");
}

static json_t *traffic_of(const char **columns)
{
    const char *names = "bytes packets errors dropped - - - -";
    json_t *traffic = json_object();

    for (const char *name, *column;
         (name = text_next(&names, ' ')) && (column = text_next(columns, ' '));)
        if (*name != '-')
            js_set_int(traffic, name, kernel_number(column));
    return traffic;
}

json_t *reading_interfaces(const char *text)
{
    json_t *interfaces = json_array();

    for (const char *line; (line = text_next(&text, '\n'));) {
        const char *name = line + strspn(line, " "), *columns = strchr(name, ':');

        if (!columns || text_starts(name, "lo:") || text_starts(name, "veth"))
            continue;

        json_t *interface =
            json_pack("{so}", "name", js_string(scratch_strndup(name, columns++ - name)));
        js_set(interface, "rx", traffic_of(&columns));
        js_set(interface, "tx", traffic_of(&columns));
        json_array_append(interfaces, interface);
    }
    return interfaces;
}

/* The files' text takes far more memory than their figures. */
static void read_cgroup(const char *mount, json_t *entry, const char *parent)
{
    struct arena *lasting = scratch_arena();
    SCRATCH;
    const char *id =
        parent ? cgroup_stats_find(mount, parent, js_str(entry, "runtimeID")) : js_str(entry, "id");
    const json_t *use = id ? cgroup_stats_read(mount, id) : NULL;
    SCRATCH_IN(lasting);

    js_set_str(entry, "id", id);
    js_set(entry, "use", js_copy(use));
}

static void read_pod(const char *mount, json_t *pod)
{
    json_t *sandbox = js_get(pod, "sandbox");

    read_cgroup(mount, pod, NULL);
    JS_EACH (member, js_select_all(pod, "sandbox containers[]")) {
        js_copy_fields(member, pod, "namespace pod");
        read_cgroup(mount, member, js_str(pod, "id"));
    }

    const char *counters =
        scratch_printf("/proc/%" PRId64 "/net/dev", js_int(sandbox, "use.tasks.firstPID"));
    js_set(sandbox, "interfaces", reading_interfaces(kernel_text(counters)));
}

/* Its totals are those of /metrics/resource, and those that eviction goes by. */
static json_t *read_machine(const json_t *inventory)
{
    json_t *machine = machine_stats_read(inventory);
    json_t *use = js_pick(js_get(inventory, "root.use"), "memory pressure");
    const char *info = kernel_text("/proc/meminfo");
    int64_t capacity = machine_stats_signal(machine, "memory.available", "capacity");
    int64_t used = capacity - machine_stats_signal(machine, "memory.available", "available");
    int64_t swap = kernel_number(kernel_line(info, "SwapTotal:")) * 1024;

    js_copy_fields(use, machine, "time");
    js_set_int(use, "cpu.usage", js_int(machine, "cpuMillis") * NANOS_IN_MILLI);
    js_set_int(use, "memory.limit", capacity);
    js_set_int(use, "memory.workingSet", used);
    js_set_int(use, "memory.usage", int_min(used + js_int(use, "memory.inactiveFile"), capacity));
    js_set_int(use, "memory.swapLimit", swap);
    js_set_int(use, "memory.swap", swap - kernel_number(kernel_line(info, "SwapFree:")) * 1024);
    js_set(machine, "use", use);
    js_set_int(machine, "booted",
               kernel_number(kernel_line(kernel_text("/proc/stat"), "btime ")) * SECOND);
    return machine;
}

void reading_take(json_t *inventory)
{
    const char *mount = js_str(inventory, "cgroupMount");

    js_set_str(inventory, "root.id", "/");
    js_set(inventory, "root.interfaces", reading_interfaces(kernel_text("/proc/self/net/dev")));
    js_set(inventory, "self.id",
           js_string(cgroup_stats_path_of(mount, kernel_text("/proc/self/cgroup"))));
    JS_EACH (entry, js_select_all(inventory, "root self tiers[]"))
        read_cgroup(mount, entry, NULL);
    JS_EACH (pod, js_get(inventory, "pods"))
        read_pod(mount, pod);
    js_set(inventory, "machine", read_machine(inventory));
    js_set(inventory, "root.started", js_get(inventory, "machine.booted"));
}

static json_t *measured(const json_t *inventory)
{
    json_t *all = reading_cgroups(inventory);

    json_array_extend(all, js_select_all(inventory, "self machine"));
    return all;
}

/* {at, usage}, where `usage` has the CPU time of each cgroup, and that of the machine as "". */
static json_t *take_sample(json_t *inventory)
{
    json_t *sample = json_pack("{sI s{}}", "at", clock_monotonic(), "usage");

    reading_take(inventory);
    JS_EACH (entry, measured(inventory))
        if (js_get(entry, "use"))
            js_set_entry(sample, "usage", js_str(entry, "id"), js_get(entry, "use.cpu.usage"));
    return sample;
}

json_t *reading_take_with_rates(json_t *inventory, const json_t *before)
{
    if (!before || clock_monotonic() - js_int(before, "at") > LONGEST_SPAN)
        before = take_sample(inventory);
    usleep(1000 * int_max(js_int(before, "at") + SHORTEST_SPAN - clock_monotonic(), 0));

    json_t *now = take_sample(inventory);
    JS_EACH (entry, measured(inventory)) {
        const json_t *earlier = js_entry(before, "usage", js_str(entry, "id"));
        int64_t spent = js_int(entry, "use.cpu.usage") - js_int(earlier, "");
        /* One that the last sample lacks shows the average of its life. */
        int64_t span = earlier ? js_int(now, "at") - js_int(before, "at")
                               : js_int(entry, "use.time") - js_int(entry, "started");

        if (js_get(entry, "use"))
            js_set_int(entry, "use.cpu.rate", int_max(spent, 0) / int_max(span, 1) * SECOND);
    }
    return now;
}
