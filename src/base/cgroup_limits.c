#include "base/cgroup_limits.h"

#include "base/file.h"
#include "base/text.h"

#include <string.h>

/* Version 1 writes "no limit" as a number just under 2^63. */
#define UNLIMITED (INT64_C(1) << 60)

static const char *read_text(const char *folder, const char *name)
{
    return file_text(scratch_printf("%s/%s", folder, name), 1 << 16);
}

/* "max" and -1 are no limit. */
static void lower(int64_t *limit, int64_t value)
{
    if (value > 0 && value < UNLIMITED && (!*limit || value < *limit))
        *limit = value;
}

static int64_t number(const char *text)
{
    return text ? strtoll(text, NULL, 10) : 0;
}

static void lower_cpus(struct cgroup_limits *limits, int64_t quota, int64_t period)
{
    if (quota > 0 && period > 0)
        lower(&limits->cpus, (quota - 1) / period + 1);
}

static void read_folder(const char *folder, struct cgroup_limits *limits)
{
    const char *cpu = read_text(folder, "cpu.max");

    lower(&limits->memory, number(read_text(folder, "memory.max")));
    lower(&limits->memory, number(read_text(folder, "memory.limit_in_bytes")));
    lower_cpus(limits, number(cpu), number(strchr(cpu, ' ')));
    lower_cpus(limits, number(read_text(folder, "cpu.cfs_quota_us")),
               number(read_text(folder, "cpu.cfs_period_us")));
}

/* A container may be told its path on the machine, and yet have its own cgroup at the top. */
static void read_along(const char *folder, const char *path, struct cgroup_limits *limits)
{
    read_folder(folder, limits);
    for (const char *name; (name = text_next(&path, '/')) && !text_eq(name, "..");) {
        folder = scratch_printf("%s/%s", folder, name);
        read_folder(folder, limits);
    }
}

struct cgroup_limits cgroup_limits_read(const char *root)
{
    SCRATCH;
    struct cgroup_limits limits = {0};
    const char *lines = read_text(root, "proc/self/cgroup");

    /* Each is ID:CONTROLLERS:PATH, and version 2 names no controllers. */
    for (const char *line; (line = text_next(&lines, '\n'));) {
        const char *start = strchr(line, ':'), *end = start ? strchr(start + 1, ':') : NULL;

        if (!end)
            continue;

        const char *controllers = scratch_strndup(start + 1, end - start - 1);
        const char *words = text_replace(controllers, ",", " ");
        if (!*controllers || text_among("memory", words) || text_among("cpu", words))
            read_along(scratch_printf("%s/sys/fs/cgroup/%s", root, controllers), end + 1, &limits);
    }
    return limits;
}
