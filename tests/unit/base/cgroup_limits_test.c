/* From a cgroup's files to Go's settings and the store's quota. */
#include "proc/go_settings.h"
#include "support/expect.h"
#include "support/folder.h"
#include "tenant/state/store_quota.h"

#include <inttypes.h>

#define MIB (INT64_C(1) << 20)
#define V1_NONE "9223372036854771712\n"

static void limits_are_read_from_either_version(void **state UNUSED)
{
    static const struct {
        const char *name, *membership, *files[4][2], *want;
    } rows[] = {
        {"none", "", {{0}}, "0 0"},
        {"v2", "0::/\n", {{"memory.max", "1000\n"}, {"cpu.max", "250000 100000\n"}}, "1000 3"},
        {"v2-unlimited", "0::/\n", {{"memory.max", "max\n"}, {"cpu.max", "max 100000\n"}}, "0 0"},
        {"v2-parent",
         "0::/a/b\n",
         {{"a/memory.max", "500\n"}, {"a/b/memory.max", "900\n"}, {"c/memory.max", "1\n"}},
         "500 0"},
        {"v1-container",
         "5:memory:/pods/x\n4:cpu,cpuacct:/pods/x\n3:cpuset:/\n",
         {{"memory/memory.limit_in_bytes", "2000\n"},
          {"cpu,cpuacct/cpu.cfs_quota_us", "200000\n"},
          {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}},
         "2000 2"},
        {"v1-unlimited",
         "5:memory:/\n4:cpu:/\n",
         {{"memory/memory.limit_in_bytes", V1_NONE},
          {"cpu/cpu.cfs_quota_us", "-1\n"},
          {"cpu/cpu.cfs_period_us", "100000\n"}},
         "0 0"},
        {"malformed", "x\n1:\n0::/\n", {{"memory.max", "?"}, {"cpu.max", "5 0"}}, "0 0"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        folder_write(scratch_printf("%s/proc/self/cgroup", rows[i].name), rows[i].membership);
        for (size_t j = 0; rows[i].files[j][0]; j++)
            folder_write(scratch_printf("%s/sys/fs/cgroup/%s", rows[i].name, rows[i].files[j][0]),
                         rows[i].files[j][1]);

        struct cgroup_limits limits = cgroup_limits_read(folder_path(rows[i].name));
        expect_text(rows[i].name,
                    scratch_printf("%" PRId64 " %" PRId64, limits.memory, limits.cpus),
                    rows[i].want);
    }
}

static void go_is_told_of_the_limits_unless_the_user_has_spoken(void **state UNUSED)
{
    static const char *const names[] = {"GOGC", "GOMEMLIMIT", "GOMAXPROCS"};
    const struct cgroup_limits pod = {2048 * MIB, 2};

    for (size_t i = 0; i < COUNT(names); i++)
        unsetenv(names[i]);
    expect_json("no limits", go_settings((struct cgroup_limits){0}, 64), "['GOGC=25']");
    expect_json("a pod", go_settings(pod, 64),
                "['GOGC=25','GOMEMLIMIT=1845493760','GOMAXPROCS=2']");
    expect_json("one CPU", go_settings((struct cgroup_limits){0, 1}, 64),
                "['GOGC=25','GOMAXPROCS=2']");
    expect_json("a small machine", go_settings((struct cgroup_limits){0, 8}, 4), "['GOGC=25']");
    for (size_t i = 0; i < COUNT(names); i++)
        setenv(names[i], "7", 1);
    expect_json("the user's", go_settings(pod, 64), "[]");
}

static void the_quota_fits_the_least_of_memory_disk_and_claim(void **state UNUSED)
{
    /* In MiB. */
    static const int64_t rows[][4] = {
        {2048, 100000, 2048, 256}, {16384, 100000, 2048, 512}, {16384, 400, 2048, 100},
        {65536, 100000, 0, 2048},  {2048, 8, 0, 16},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        assert_int_equal(store_quota_default((struct capacity){rows[i][0] * MIB, rows[i][1] * MIB,
                                                               rows[i][2] * MIB}),
                         rows[i][3] * MIB);
    assert_int_equal(store_quota_capacity(".", J("{'storage':{'size':'3Gi'}}")).claim, 3072 * MIB);
    assert_int_equal(store_quota_capacity(".", J("{'storage':{'size':5000000}}")).claim, 5000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(limits_are_read_from_either_version),
        TEST(go_is_told_of_the_limits_unless_the_user_has_spoken),
        TEST(the_quota_fits_the_least_of_memory_disk_and_claim),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
