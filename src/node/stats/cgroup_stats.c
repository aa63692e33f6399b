#include "node/stats/cgroup_stats.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/int.h"
#include "node/resources/kernel_files.h"
#include "node/resources/sizing.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

/* cgroup v1 writes "no limit" as a number near the largest. */
#define NO_LIMIT (INT64_C(1) << 62)

enum {
    MICROS = 1000,
    TICKS = 10000000 /* nanoseconds in one of cpuacct.stat */
};

/* The number after `key` in `file`. Rows of one file follow each other. */
struct source {
    char figure[24], file[32], key[24];
    int32_t unit; /* or 0 */
};

static const struct source v1_sources[] = {
    {"cpu.usage", "cpuacct.usage"},
    {"cpu.user", "cpuacct.stat", "user ", TICKS},
    {"cpu.system", "cpuacct.stat", "system ", TICKS},
    {"cpu.periods", "cpu.stat", "nr_periods "},
    {"cpu.throttledPeriods", "cpu.stat", "nr_throttled "},
    {"cpu.throttled", "cpu.stat", "throttled_time "},
    {"cpu.quota", "cpu.cfs_quota_us"},
    {"cpu.period", "cpu.cfs_period_us"},
    {"cpu.shares", "cpu.shares"},
    {"memory.usage", "memory.usage_in_bytes"},
    {"memory.peak", "memory.max_usage_in_bytes"},
    {"memory.kernel", "memory.kmem.usage_in_bytes"},
    {"memory.rss", "memory.stat", "total_rss "},
    {"memory.cache", "memory.stat", "total_cache "},
    {"memory.mapped", "memory.stat", "total_mapped_file "},
    {"memory.activeFile", "memory.stat", "total_active_file "},
    {"memory.inactiveFile", "memory.stat", "total_inactive_file "},
    {"memory.swap", "memory.stat", "total_swap "},
    {"memory.faults", "memory.stat", "total_pgfault "},
    {"memory.majorFaults", "memory.stat", "total_pgmajfault "},
    {"memory.limit", "memory.limit_in_bytes"},
    {"memory.swapLimit", "memory.memsw.limit_in_bytes"},
    {"memory.reservation", "memory.soft_limit_in_bytes"},
    {"memory.limitHits", "memory.failcnt"},
    {"memory.oomKills", "memory.oom_control", "oom_kill "},
    {"tasks.threads", "pids.current"},
    {"tasks.threadLimit", "pids.max"},
    {""},
};

static const struct source v2_sources[] = {
    {"cpu.usage", "cpu.stat", "usage_usec ", MICROS},
    {"cpu.user", "cpu.stat", "user_usec ", MICROS},
    {"cpu.system", "cpu.stat", "system_usec ", MICROS},
    {"cpu.periods", "cpu.stat", "nr_periods "},
    {"cpu.throttledPeriods", "cpu.stat", "nr_throttled "},
    {"cpu.throttled", "cpu.stat", "throttled_usec ", MICROS},
    {"cpu.quota", "cpu.max"},
    {"memory.usage", "memory.current"},
    {"memory.peak", "memory.peak"},
    {"memory.kernel", "memory.stat", "kernel "},
    {"memory.rss", "memory.stat", "anon "},
    {"memory.cache", "memory.stat", "file "},
    {"memory.mapped", "memory.stat", "file_mapped "},
    {"memory.activeFile", "memory.stat", "active_file "},
    {"memory.inactiveFile", "memory.stat", "inactive_file "},
    {"memory.faults", "memory.stat", "pgfault "},
    {"memory.majorFaults", "memory.stat", "pgmajfault "},
    {"memory.swap", "memory.swap.current"},
    {"memory.limit", "memory.max"},
    {"memory.swapLimit", "memory.swap.max"},
    {"memory.reservation", "memory.min"},
    {"memory.limitHits", "memory.events", "max "},
    {"memory.oomKills", "memory.events", "oom_kill "},
    {"tasks.threads", "pids.current"},
    {"tasks.threadLimit", "pids.max"},
    {""},
};

struct cgroup {
    const char *mount, *path;
    bool unified;
};

static struct cgroup cgroup_at(const char *mount, const char *path)
{
    return (struct cgroup){mount, path,
                           !access(scratch_printf("%s/cgroup.controllers", mount), F_OK)};
}

static const char *folder_of(const struct cgroup *cgroup, const char *controller)
{
    return scratch_printf("%s/%s%s", cgroup->mount, cgroup->unified ? "." : controller,
                          cgroup->path);
}

/* A file's name starts with that of its controller. */
static const char *text_of(const struct cgroup *cgroup, const char *file)
{
    const char *rest = file;

    return kernel_text(scratch_printf("%s/%s", folder_of(cgroup, text_next(&rest, '.')), file));
}

static void read_figures(const struct cgroup *cgroup, json_t *stats)
{
    const char *file = "", *text = "";

    for (const struct source *row = cgroup->unified ? v2_sources : v1_sources; *row->file; row++) {
        if (!text_eq(file, row->file))
            text = text_of(cgroup, file = row->file);

        const char *value = kernel_line(text, row->key);
        if (isdigit((unsigned char)*value) && kernel_number(value) < NO_LIMIT)
            js_set_int(stats, row->figure, kernel_number(value) * int_max(row->unit, 1));
    }
}

static void read_v2_sizes(const struct cgroup *cgroup, json_t *stats)
{
    const char *period = strchr(text_of(cgroup, "cpu.max"), ' ');
    int64_t weight = kernel_number(text_of(cgroup, "cpu.weight"));

    if (period)
        js_set_int(stats, "cpu.period", kernel_number(period));
    if (weight)
        js_set_int(stats, "cpu.shares", sizing_shares(weight));
}

/* "8:0 Read 4096" */
static void read_v1_disks(const struct cgroup *cgroup, json_t *stats, const char *file,
                          const char *read, const char *written)
{
    const char *text = text_of(cgroup, file);

    for (const char *line; (line = text_next(&text, '\n'));) {
        const char *device = text_next(&line, ' '), *operation = text_next(&line, ' ');

        if (operation && text_among(operation, "Read Write"))
            js_set_int(js_ensure(js_ensure(stats, "disks"), device),
                       text_eq(operation, "Read") ? read : written, kernel_number(line));
    }
}

/* In a line such as "8:0 rbytes=4096 wbytes=0". */
static const char *value_in(const char *line, const char *key)
{
    const char *start = scratch_printf(" %s=", key), *found = strstr(line, start);

    return found ? found + strlen(start) : "";
}

static void read_v2_disks(const struct cgroup *cgroup, json_t *stats)
{
    const char *text = text_of(cgroup, "io.stat");

    for (const char *line; (line = text_next(&text, '\n'));)
        if (*value_in(line, "rbytes"))
            js_set_entry(stats, "disks", scratch_strndup(line, strcspn(line, " ")),
                         json_pack("{sI sI sI sI}", "readBytes",
                                   kernel_number(value_in(line, "rbytes")), "writeBytes",
                                   kernel_number(value_in(line, "wbytes")), "reads",
                                   kernel_number(value_in(line, "rios")), "writes",
                                   kernel_number(value_in(line, "wios"))));
}

static json_t *stall_of(const char *line)
{
    return json_pack("{sI sf sf sf}", "total", kernel_number(value_in(line, "total")), "avg10",
                     strtod(value_in(line, "avg10"), NULL), "avg60",
                     strtod(value_in(line, "avg60"), NULL), "avg300",
                     strtod(value_in(line, "avg300"), NULL));
}

static void read_pressure(const struct cgroup *cgroup, json_t *stats)
{
    const char *resources = "cpu memory io";

    for (const char *resource; (resource = text_next(&resources, ' '));) {
        const char *text = text_of(cgroup, scratch_printf("%s.pressure", resource));

        if (*text)
            js_set_entry(stats, "pressure", resource,
                         json_pack("{so so}", "some", stall_of(kernel_line(text, "some")), "full",
                                   stall_of(kernel_line(text, "full"))));
    }
}

static void read_processes(const struct cgroup *cgroup, json_t *stats)
{
    const char *text = kernel_text(scratch_printf("%s/cgroup.procs", folder_of(cgroup, "memory")));
    int64_t count = 0;

    js_set_count(stats, "tasks.firstPID", kernel_number(text));
    for (; *text; text++)
        count += *text == '\n';
    js_set_int(stats, "tasks.processes", count);
}

json_t *cgroup_stats_read(const char *mount, const char *path)
{
    const struct cgroup cgroup = cgroup_at(mount, path);
    json_t *stats = json_pack("{sI}", "time", clock_now());

    read_figures(&cgroup, stats);
    if (cgroup.unified) {
        read_v2_sizes(&cgroup, stats);
        read_v2_disks(&cgroup, stats);
        read_pressure(&cgroup, stats);
    } else {
        read_v1_disks(&cgroup, stats, "blkio.throttle.io_service_bytes_recursive", "readBytes",
                      "writeBytes");
        read_v1_disks(&cgroup, stats, "blkio.throttle.io_serviced_recursive", "reads", "writes");
    }
    read_processes(&cgroup, stats);
    /* Last, since one that went meanwhile would seem to have used nothing. */
    if (access(folder_of(&cgroup, "memory"), F_OK))
        return NULL;
    /* The root of cgroup v2 has no such total. */
    if (!js_get(stats, "memory.usage"))
        js_set_int(stats, "memory.usage",
                   js_int(stats, "memory.rss") + js_int(stats, "memory.cache"));
    js_set_int(stats, "memory.workingSet",
               int_max(js_int(stats, "memory.usage") - js_int(stats, "memory.inactiveFile"), 0));
    return stats;
}

const char *cgroup_stats_find(const char *mount, const char *parent, const char *id)
{
    const struct cgroup cgroup = cgroup_at(mount, parent);
    const char **name = *id ? file_list(folder_of(&cgroup, "memory"), &(struct err){0}) : NULL;

    for (; name && *name; name++)
        if (strstr(*name, id))
            return scratch_printf("%s/%s", parent, *name);
    return NULL;
}

const char *cgroup_stats_path_of(const char *mount, const char *memberships)
{
    const char *marker = cgroup_at(mount, "/").unified ? "0::" : ":memory:";
    const char *found = strstr(memberships, marker);

    return found ? kernel_line(found, marker) : "/";
}
