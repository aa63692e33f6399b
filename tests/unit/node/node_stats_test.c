/* A node's statistics, from files as both versions of cgroups write them. */
#include "base/clock.h"
#include "node/stats/cadvisor.h"
#include "node/stats/cgroup_stats.h"
#include "node/stats/reading.h"
#include "node/stats/samples.h"
#include "node/stats/summary.h"
#include "support/expect.h"
#include "support/folder.h"

#include <string.h>

#define POD "/kubepods.slice/kubepods-poda_b.slice"
#define MAIN POD "/cri-containerd-c0ffee.scope"
#define SANDBOX POD "/cri-containerd-beef.scope"
#define NAMES "name=\"c0ffee\",namespace=\"ns\",pod=\"p\"}"
#define MAIN_LABELS "container=\"main\",id=\"" MAIN "\",image=\"app:1\"," NAMES

/* The same use in both. */
static const char *const v1_files[][2] = {
    {"cpuacct.usage", "3000000000\n"},
    {"cpuacct.stat", "user 200\nsystem 100\n"},
    {"cpu.stat", "nr_periods 40\nnr_throttled 4\nthrottled_time 250000000\n"},
    {"cpu.cfs_quota_us", "50000\n"},
    {"cpu.cfs_period_us", "100000\n"},
    {"cpu.shares", "2\n"},
    {"memory.usage_in_bytes", "9000\n"},
    {"memory.max_usage_in_bytes", "9500\n"},
    {"memory.kmem.usage_in_bytes", "100\n"},
    {"memory.stat", "cache 1\nrss 1\ntotal_cache 4000\ntotal_rss_huge 0\ntotal_rss 4900\n"
                    "total_mapped_file 500\ntotal_swap 0\ntotal_pgfault 70\ntotal_pgmajfault 7\n"
                    "total_inactive_file 3000\ntotal_active_file 1000\n"},
    {"memory.limit_in_bytes", "10000\n"},
    {"memory.memsw.limit_in_bytes", "9223372036854771712\n"},
    {"memory.soft_limit_in_bytes", "0\n"},
    {"memory.failcnt", "5\n"},
    {"memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n"},
    {"pids.current", "6\n"},
    {"pids.max", "max\n"},
    {"blkio.throttle.io_service_bytes_recursive",
     "999:0 Read 4096\n999:0 Write 8192\n999:0 Total 12288\nTotal 12288\n"},
    {"blkio.throttle.io_serviced_recursive", "999:0 Read 1\n999:0 Write 2\nTotal 3\n"},
};

static const char *const v2_files[][2] = {
    {"cpu.stat", "usage_usec 3000000\nuser_usec 2000000\nsystem_usec 1000000\nnr_periods 40\n"
                 "nr_throttled 4\nthrottled_usec 250000\n"},
    {"cpu.max", "50000 100000\n"},
    {"cpu.weight", "1\n"},
    {"memory.current", "9000\n"},
    {"memory.peak", "9500\n"},
    {"memory.stat", "anon_thp 0\nanon 4900\nfile_mapped 500\nfile 4000\nkernel_stack 1\n"
                    "kernel 100\ninactive_file 3000\nactive_file 1000\npgfault 70\npgmajfault 7\n"},
    {"memory.max", "10000\n"},
    {"memory.min", "0\n"},
    {"memory.swap.current", "0\n"},
    {"memory.swap.max", "max\n"},
    {"memory.events", "low 0\nhigh 0\nmax 5\noom 2\noom_kill 1\n"},
    {"pids.current", "6\n"},
    {"pids.max", "max\n"},
    {"io.stat", "7:0 \n999:0 rbytes=4096 wbytes=8192 rios=1 wios=2 dbytes=0 dios=0\n"},
};

static void put_v2(const char *path, const char *file, const char *text)
{
    folder_write(scratch_printf("v2%s/%s", path, file), text);
}

static void write_cgroups(void)
{
    const char *paths = "/ " POD " " MAIN " " SANDBOX;

    folder_write("v2/cgroup.controllers", "");
    for (const char *path; (path = text_next(&paths, ' '));) {
        for (size_t i = 0; i < COUNT(v1_files); i++)
            folder_write(scratch_printf("v1/%.*s%s/%s", (int)strcspn(v1_files[i][0], "."),
                                        v1_files[i][0], path, v1_files[i][0]),
                         v1_files[i][1]);
        for (size_t i = 0; i < COUNT(v2_files); i++)
            put_v2(path, v2_files[i][0], v2_files[i][1]);
        folder_write(scratch_printf("v1/memory%s/cgroup.procs", path), "99999999\n42\n");
        put_v2(path, "cgroup.procs", "99999999\n42\n");
    }
}

static json_t *inventory(void)
{
    write_cgroups();
    return J("{'name': 'n1', 'cgroupMount': 'v2', 'pods': ["
             "{'id': '/gone', 'pod': 'gone', 'sandbox': {'runtimeID': 'dead'}},"
             "{'id': '" POD "', 'namespace': 'ns', 'pod': 'p', 'uid': 'a-b', 'started': 1000,"
             " 'sandbox': {'runtimeID': 'beef'}, 'containers': ["
             "  {'runtimeID': 'c0ffee', 'container': 'main', 'image': 'app:1', 'logs': '/logs'},"
             "  {'runtimeID': 'dead', 'container': 'ended'}],"
             " 'volumes': [{'name': 'tmp', 'path': '/tmp'}, {'name': 'new', 'path': '/new'},"
             "             {'name': 'data', 'path': '/data', 'claim': 'c'}]}],"
             "'disks': {'node': {'time': 'T', 'device': '/dev/a', 'usedBytes': 77},"
             " 'layers': {'c0ffee': {'usedBytes': 1, 'inodesUsed': 1}}, 'folders': {"
             "  '/logs': {'usedBytes': 20, 'isLocal': true}, '/data': {'usedBytes': 4000},"
             "  '/tmp': {'usedBytes': 300, 'inodesUsed': 2, 'isLocal': true}}}}");
}

static void both_versions_give_the_same_figures(void **state UNUSED)
{
    const char *mounts = "v1 v2";

    write_cgroups();
    for (const char *mount; (mount = text_next(&mounts, ' '));) {
        json_t *use = cgroup_stats_read(mount, cgroup_stats_find(mount, POD, "c0ffee"));

        js_del(use, "time");
        expect_json(mount, use,
                    "{'cpu': {'usage': 3000000000, 'user': 2000000000, 'system': 1000000000,"
                    " 'periods': 40, 'throttledPeriods': 4, 'throttled': 250000000,"
                    " 'quota': 50000, 'period': 100000, 'shares': 2},"
                    "'memory': {'usage': 9000, 'peak': 9500, 'kernel': 100, 'workingSet': 6000,"
                    " 'rss': 4900, 'cache': 4000, 'mapped': 500, 'swap': 0, 'activeFile': 1000,"
                    " 'inactiveFile': 3000, 'faults': 70, 'majorFaults': 7, 'limit': 10000,"
                    " 'reservation': 0, 'limitHits': 5, 'oomKills': 1},"
                    "'tasks': {'threads': 6, 'processes': 2, 'firstPID': 99999999},"
                    "'disks': {'999:0': {'readBytes': 4096, 'writeBytes': 8192, 'reads': 1,"
                    " 'writes': 2}}}");
        assert_null(cgroup_stats_read(mount, "/gone"));
        assert_null(cgroup_stats_find(mount, POD, "dead"));
    }
    expect_text("v1", cgroup_stats_path_of("v1", "5:cpu:/a\n4:memory:/b\n0::/c\n"), "/b");
    expect_text("v2", cgroup_stats_path_of("v2", "0::/c\n"), "/c");
}

static void the_root_of_v2_adds_up_its_memory(void **state UNUSED)
{
    folder_write("root/cgroup.controllers", "");
    folder_write("root/memory.stat", "anon 500\nfile 300\ninactive_file 100\n");
    expect_json("root",
                js_pick(js_get(cgroup_stats_read("root", "/"), "memory"), "usage workingSet"),
                "{'usage': 800, 'workingSet': 700}");
}

static void interfaces_leave_out_loopback_and_pods_ends(void **state UNUSED)
{
    expect_json("net/dev",
                reading_interfaces("Inter-|   Receive\n face |bytes    packets errs\n"
                                   "    lo:  9 9 9 9 0 0 0 0 9 9 9 9 0 0 0 0\n"
                                   "veth12:  9 9 9 9 0 0 0 0 9 9 9 9 0 0 0 0\n"
                                   "  eth0:12345678901 2 3 4 0 0 0 0  5 6 7 8 0 0 0 0\n"),
                "[{'name': 'eth0', 'rx': {'bytes': 12345678901, 'packets': 2, 'errors': 3,"
                " 'dropped': 4}, 'tx': {'bytes': 5, 'packets': 6, 'errors': 7, 'dropped': 8}}]");
}

static void cadvisors_series_have_their_labels_and_units(void **state UNUSED)
{
    static const char *const wanted[] = {
        "container_cpu_usage_seconds_total{cpu=\"total\"," MAIN_LABELS " 3 ",
        "container_cpu_cfs_throttled_seconds_total{" MAIN_LABELS " 0.25 ",
        "container_memory_working_set_bytes{" MAIN_LABELS " 6000 ",
        "container_spec_memory_swap_limit_bytes{" MAIN_LABELS " 0 ",
        "container_pressure_io_stalled_seconds_total{" MAIN_LABELS " 1.5 ",
        "container_fs_writes_bytes_total{device=\"999:0\"," MAIN_LABELS " 8192 ",
        "{operation=\"Read\",device=\"999:0\",major=\"999\",minor=\"0\"," MAIN_LABELS " 4096 ",
        "container_memory_rss{container=\"\",id=\"" SANDBOX "\",image=\"pause\",name=\"beef\",",
        "container_memory_rss{container=\"\",id=\"" POD "\",image=\"\",name=\"\",namespace=\"ns\"",
        "container_fs_usage_bytes{device=\"/dev/a\",container=\"\",id=\"/\",",
    };
    json_t *all = inventory();
    AUTO_BUF struct buf out = {0};

    put_v2(MAIN, "io.pressure",
           "some avg10=0.50 avg60=0.00 avg300=0.00 total=2000000\n"
           "full avg10=0.25 avg60=0.00 avg300=0.00 total=1500000\n");
    put_v2(SANDBOX, "cpu.max", "max 100000\n");
    reading_take(all);
    cadvisor_write(all, &out);
    for (size_t i = 0; i < COUNT(wanted); i++)
        expect_contains("series", buf_str(&out), wanted[i]);
    assert_int_equal(count_in(buf_str(&out), "# TYPE container_memory_failures_total counter"), 1);
    assert_int_equal(count_in(buf_str(&out), "\ncontainer_cpu_cfs_periods_total{"), 3);
    assert_int_equal(count_in(buf_str(&out), "gone") + count_in(buf_str(&out), "ended"), 0);
}

static json_t *summary_of(const json_t *all, bool only_cpu_and_memory)
{
    AUTO_BUF struct buf out = {0};

    summary_write(all, only_cpu_and_memory, &out);
    return js_parse_text(buf_str(&out));
}

static void the_summary_adds_up_what_lies_on_the_nodes_disk(void **state UNUSED)
{
    json_t *all = inventory();

    reading_take(all);

    const json_t *pods = js_get(summary_of(all, false), "pods"), *pod = json_array_get(pods, 0);
    expect_json("pods", js_select(pods, "[].podRef"),
                "[{'name': 'p', 'namespace': 'ns', 'uid': 'a-b'}]");
    expect_json("containers",
                js_select_all(pod, "containers[].name containers[].memory.availableBytes"),
                "['main', 4000]");
    expect_json("ephemeral", js_get(pod, "ephemeral-storage"),
                "{'time': 'T', 'usedBytes': 321, 'inodesUsed': 3}");
    expect_json(
        "volumes", js_get(pod, "volume"),
        "[{'name': 'tmp', 'usedBytes': 300, 'inodesUsed': 2},"
        " {'name': 'data', 'usedBytes': 4000, 'pvcRef': {'name': 'c', 'namespace': 'ns'}}]");
    expect_json("processes", js_get(pod, "process_stats"), "{'process_count': 4}");

    pod = json_array_get(js_get(summary_of(all, true), "pods"), 0);
    expect_json("short", js_keys(pod),
                "['containers', 'cpu', 'memory', 'podRef', 'startTime', 'swap']");
    expect_json("short", js_keys(json_array_get(js_get(pod, "containers"), 0)),
                "['cpu', 'memory', 'name', 'startTime', 'swap']");
}

static int64_t rate_of(const json_t *all, const char *pattern)
{
    return js_int(json_array_get(js_select(all, pattern), 0), "cpu.rate");
}

static void a_rate_is_since_the_last_sample_or_else_over_a_life(void **state UNUSED)
{
    json_t *all = inventory();
    json_t *before = json_pack("{sI s{sI}}", "at", clock_monotonic() - 100 * SECOND, "usage", POD,
                               (json_int_t)1000000000);

    js_set_int(json_array_get(js_select(all, "pods[].containers[]"), 0), "started",
               clock_now() - 1000 * SECOND);
    reading_take_with_rates(all, before);
    assert_in_range(rate_of(all, "pods[].use"), 15000000, 20000000);
    assert_in_range(rate_of(all, "pods[].containers[].use"), 2500000, 3000000);

    js_set_int(before, "at", clock_monotonic() - HOUR);
    reading_take_with_rates(all, before);
    expect_json("afresh", js_select(all, "pods[].use.cpu.rate"), "[0]");
}

static void label_values_are_escaped(void **state UNUSED)
{
    expect_text("labels", samples_labels("a", "x\"\\\n", "b", "", NULL),
                "a=\"x\\\"\\\\\\n\",b=\"\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(both_versions_give_the_same_figures),
        TEST(the_root_of_v2_adds_up_its_memory),
        TEST(interfaces_leave_out_loopback_and_pods_ends),
        TEST(cadvisors_series_have_their_labels_and_units),
        TEST(the_summary_adds_up_what_lies_on_the_nodes_disk),
        TEST(a_rate_is_since_the_last_sample_or_else_over_a_life),
        TEST(label_values_are_escaped),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
