#include "node/resources/machine_stats.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/int.h"
#include "net/address.h"
#include "node/resources/kernel_files.h"

#include <string.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#define CGROUPS "/sys/fs/cgroup"

static void set_signal(json_t *signals, const char *name, int64_t available, int64_t capacity)
{
    if (capacity > 0)
        json_object_set(
            signals, name,
            json_pack("{sI sI}", "available", int_max(available, 0), "capacity", capacity));
}

/* A node that is confined to a cgroup has only what that cgroup may use. */
static void read_memory(json_t *signals, const char *root)
{
    const char *info = kernel_text("/proc/meminfo");
    int64_t capacity = kernel_number(kernel_line(info, "MemTotal:")) * 1024;
    int64_t available = kernel_number(kernel_line(info, "MemAvailable:")) * 1024;
    bool is_v2 = !access(CGROUPS "/cgroup.controllers", F_OK);
    const char *folder = scratch_printf(CGROUPS "%s%s/memory.", is_v2 ? "" : "/memory", root);
    int64_t limit = kernel_number(
        kernel_text(scratch_printf("%s%s", folder, is_v2 ? "max" : "limit_in_bytes")));

    if (limit > 0 && limit < capacity) {
        int64_t used = kernel_number(
            kernel_text(scratch_printf("%s%s", folder, is_v2 ? "current" : "usage_in_bytes")));
        int64_t spare =
            kernel_number(kernel_line(kernel_text(scratch_printf("%sstat", folder)),
                                      is_v2 ? "inactive_file " : "total_inactive_file "));

        capacity = limit;
        available = int_min(available, limit - int_max(used - spare, 0));
    }
    set_signal(signals, "memory.available", available, capacity);
}

static void read_disk(json_t *signals, const char *name, const char *path)
{
    struct statvfs disk;

    if (statvfs(path, &disk))
        return;
    set_signal(signals, scratch_printf("%s.available", name), disk.f_bavail * disk.f_frsize,
               disk.f_blocks * disk.f_frsize);
    set_signal(signals, scratch_printf("%s.inodesFree", name), disk.f_ffree, disk.f_files);
}

static void read_processes(json_t *signals)
{
    const char *count = strchr(kernel_text("/proc/loadavg"), '/');
    int64_t capacity = int_min(kernel_number(kernel_text("/proc/sys/kernel/pid_max")),
                               kernel_number(kernel_text("/proc/sys/kernel/threads-max")));

    set_signal(signals, "pid.available", capacity - (count ? kernel_number(count + 1) : 0),
               capacity);
}

static int64_t busy_millis(void)
{
    const char *columns = kernel_line(kernel_text("/proc/stat"), "cpu ");
    int64_t ticks = 0;

    /* user nice system idle iowait irq softirq */
    for (const char *counts = "yyynnyy", *column; *counts && (column = text_next(&columns, ' '));)
        ticks += *counts++ == 'y' ? kernel_number(column) : 0;
    return ticks * SECOND / sysconf(_SC_CLK_TCK);
}

static json_t *first_line(const char *path)
{
    return js_string(kernel_line(kernel_text(path), ""));
}

static json_t *describe(void)
{
    const char *name =
        text_replace(kernel_line(kernel_text("/etc/os-release"), "PRETTY_NAME="), "\"", "");
    struct utsname system = {0};

    uname(&system);
    return json_pack("{so so so so so ss ss}", "machineID", first_line("/etc/machine-id"),
                     "systemUUID", first_line("/sys/class/dmi/id/product_uuid"), "bootID",
                     first_line("/proc/sys/kernel/random/boot_id"), "kernelVersion",
                     js_string(system.release), "osImage", js_string(name), "operatingSystem",
                     "linux", "architecture",
                     text_eq(system.machine, "x86_64")    ? "amd64"
                     : text_eq(system.machine, "aarch64") ? "arm64"
                     : text_starts(system.machine, "arm") ? "arm"
                                                          : system.machine);
}

/* systemd-resolved's address means nothing inside a pod, so its own list of servers is used. */
static const char *resolver_settings(const char *path)
{
    const char *text = kernel_text(path);
    const char *behind = text_starts(kernel_line(text, "nameserver "), "127.0.0.53")
                             ? kernel_text("/run/systemd/resolve/resolv.conf")
                             : "";

    return *behind ? behind : text;
}

json_t *machine_stats_read(const json_t *order)
{
    json_t *signals = json_object();

    read_memory(signals, js_str(order, "cgroupRoot"));
    read_disk(signals, "nodefs", js_str(order, "dataDir"));
    read_disk(signals, "imagefs", js_str(order, "imageDir"));
    read_processes(signals);
    return json_pack("{so sI sI sI so so so}", "signals", signals, "cpus",
                     (json_int_t)sysconf(_SC_NPROCESSORS_ONLN), "cpuMillis", busy_millis(), "time",
                     clock_now(), "info", describe(), "resolvConf",
                     js_string(resolver_settings(js_str(order, "resolvConf"))), "hosts",
                     js_string(kernel_text("/etc/hosts")));
}

int64_t machine_stats_signal(const json_t *stats, const char *signal, const char *figure)
{
    return js_int(js_entry(stats, "signals", signal), figure);
}

/* Connecting a datagram socket sends nothing; it only looks the route up. */
const char *machine_stats_address(void)
{
    static const char *const examples[] = {"198.51.100.1", "2001:db8::1"};

    for (size_t i = 0; i < COUNT(examples); i++) {
        struct address address;
        socklen_t size = sizeof address;

        address_from_ip(&address, examples[i], 9);

        AUTO_FD int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && !connect(fd, &address.any, address_size(&address)) &&
            !getsockname(fd, &address.any, &size) && !address_is_wildcard(&address))
            return address_ip(&address);
    }
    return NULL;
}
