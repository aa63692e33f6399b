#include "tenant/budget.h"

#include "base/int.h"
#include "model/config.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MIB (INT64_C(1) << 20)
/* For sublet itself. */
#define OWN_MEMORY (32 * MIB)
#define SMALLEST_QUOTA (16 * MIB)
/* etcd's default. */
#define LARGEST_QUOTA (2048 * MIB)

static void add_setting(json_t *settings, const char *name, int64_t value)
{
    if (value > 0 && !getenv(name))
        json_array_append(settings, js_string(scratch_printf("%s=%" PRId64, name, value)));
}

json_t *budget_go_settings(struct cgroup_limits limits, int64_t cpus)
{
    json_t *settings = json_array();

    add_setting(settings, "GOGC", 25);
    /* The rest is for the program's code, the kernel's buffers and what Go does not count. */
    add_setting(settings, "GOMEMLIMIT", limits.memory - limits.memory / 8 - OWN_MEMORY);
    /* With one, a collection would stop all requests. */
    if (limits.cpus && int_max(limits.cpus, 2) < cpus)
        add_setting(settings, "GOMAXPROCS", int_max(limits.cpus, 2));
    return settings;
}

json_t *budget_own_go_settings(void)
{
    cpu_set_t cpus;

    return budget_go_settings(cgroup_limits_read(""), sched_getaffinity(0, sizeof cpus, &cpus)
                                                          ? INT64_MAX
                                                          : CPU_COUNT(&cpus));
}

/* The API server caches every object, and copies them several times over for one list. The volume
 * also holds history, and a snapshot and a second database during a restore. */
int64_t budget_store_quota(struct capacity capacity)
{
    const int64_t shares[] = {capacity.memory / 8, capacity.disk / 4, capacity.claim / 4};
    int64_t quota = LARGEST_QUOTA;

    for (size_t i = 0; i < COUNT(shares); i++)
        if (shares[i] > 0)
            quota = int_min(quota, shares[i]);
    return int_max(quota / MIB * MIB, SMALLEST_QUOTA);
}

struct capacity budget_capacity(const char *data_dir, const json_t *settings)
{
    int64_t machine = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t limit = cgroup_limits_read("").memory;
    struct statvfs disk;

    /* Some volumes are folders on a larger disk, which knows nothing of the claim's size. */
    return (struct capacity){
        .memory = limit ? int_min(limit, machine) : machine,
        .disk = statvfs(data_dir, &disk) ? 0 : (int64_t)(disk.f_blocks * disk.f_frsize),
        .claim = config_bytes(settings, "storage.size"),
    };
}
