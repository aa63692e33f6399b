#include "tenant/state/store_quota.h"

#include "base/cgroup_limits.h"
#include "base/int.h"
#include "config/config.h"

#include <sys/statvfs.h>
#include <unistd.h>

#define MIB (INT64_C(1) << 20)
#define SMALLEST_QUOTA (16 * MIB)
/* etcd's default. */
#define LARGEST_QUOTA (2048 * MIB)

/* The API server caches every object, and copies them several times over for one list. The volume
 * also holds history, and a snapshot and a second database during a restore. */
int64_t store_quota_default(struct capacity capacity)
{
    const int64_t shares[] = {capacity.memory / 8, capacity.disk / 4, capacity.claim / 4};
    int64_t quota = LARGEST_QUOTA;

    for (size_t i = 0; i < COUNT(shares); i++)
        if (shares[i] > 0)
            quota = int_min(quota, shares[i]);
    return int_max(quota / MIB * MIB, SMALLEST_QUOTA);
}

struct capacity store_quota_capacity(const char *data_dir, const json_t *settings)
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
