#include "node/resources/cgroups.h"

#include "base/file.h"
#include "model/resources.h"
#include "node/cri/runtime.h"
#include "node/resources/sizing.h"
#include "proc/command.h"
#include "proc/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* What systemd was last asked to do with a slice, and how far that has come. */
struct slice {
    struct node *node;
    char *uid;      /* of its pod, or NULL */
    char *commands; /* a JSON list */
    size_t done;
    struct command *running;
    char *failure; /* of the last run, or NULL */
};

struct cgroups {
    const char *mount;
    bool unified;
    char *balance;     /* as last set */
    struct map slices; /* by path */
    cgroups_result_fn *on_result;
};

void cgroups_start(struct node *node, cgroups_result_fn *on_result)
{
    const char *mount = node->options.cgroup_mount;

    node->cgroups = NEW_WITH(struct cgroups, mount,
                             !access(scratch_printf("%s/cgroup.controllers", mount), F_OK),
                             .on_result = on_result);
}

static void free_slice(void *arg)
{
    struct slice *slice = arg;

    if (slice->running)
        command_cancel(slice->running);
    free(slice->uid);
    free(slice->commands);
    free(slice->failure);
    free(slice);
}

void cgroups_stop(struct node *node)
{
    map_clear(&node->cgroups->slices, free_slice);
    free(node->cgroups->balance);
    free(node->cgroups);
}

static bool uses_systemd(const struct node *node)
{
    const json_t *told = js_get(runtime_traits(node), "linux");

    return told ? js_int(told, "cgroup_driver") == RUNTIME_DRIVER_SYSTEMD
                : text_eq(node->options.cgroup_driver, "systemd");
}

/* Under systemd each folder is a slice that repeats the names of those above it. */
static const char *driver_path(const struct node *node, const char *parts)
{
    const char *path = "", *slice = "";
    bool systemd = uses_systemd(node);

    for (const char *part; (part = text_next(&parts, '/'));) {
        slice = scratch_printf("%s%s%s", slice, *slice ? "-" : "", text_replace(part, "-", "_"));
        path = scratch_printf(systemd ? "%s/%s.slice" : "%s/%s", path, systemd ? slice : part);
    }
    return path;
}

const char *cgroups_root(const struct node *node)
{
    return driver_path(node, node->options.cgroup_root);
}

/* `name` is such as "burstable/podUID", or "" for kubepods itself. */
static const char *path_of(const struct node *node, const char *name)
{
    return driver_path(node, scratch_printf("%s/kubepods/%s", node->options.cgroup_root, name));
}

json_t *cgroups_tiers(const struct node *node)
{
    return json_pack("[ooo]", js_string(path_of(node, "")), js_string(path_of(node, "burstable")),
                     js_string(path_of(node, "besteffort")));
}

static const char *pod_name(const char *qos, const char *uid)
{
    const char *tier = text_eq(qos, "Burstable") ? "burstable" : "besteffort";

    return scratch_printf("%s/pod%s", text_eq(qos, "Guaranteed") ? "" : tier, uid);
}

const char *cgroups_pod_parent(const struct node *node, const json_t *pod)
{
    return path_of(node, pod_name(pod_qos(pod), obj_uid(pod)));
}

/* A kernel that does not account for swap lacks the files, and runc fails if told to write them. */
void cgroups_confine_container(const struct node *node, const json_t *pod, json_t *sizes)
{
    const char *mount = node->cgroups->mount, *parent = cgroups_pod_parent(node, pod);

    if (node->cgroups->unified) {
        js_set_entry(sizes, "unified", "memory.oom.group", json_string("1"));
        if (!access(scratch_printf("%s%s/memory.swap.max", mount, parent), F_OK))
            js_set_entry(sizes, "unified", "memory.swap.max", json_string("0"));
    } else if (!access(scratch_printf("%s/memory%s/memory.memsw.limit_in_bytes", mount, parent),
                       F_OK)) {
        js_set_count(sizes, "memory_swap_limit_in_bytes", js_int(sizes, "memory_limit_in_bytes"));
    }
}

static void on_command_done(void *arg, const char *output UNUSED, const char *failure)
{
    struct slice *slice = arg;

    slice->running = NULL;
    slice->done += !failure;
    xreplace(&slice->failure, failure);
    slice->node->cgroups->on_result(slice->node, slice->uid);
}

/* True once all of `commands` have succeeded, in order. A call that reports a failure also starts
 * the next try, so the caller's back-off sets the pace. */
static bool tell_systemd(struct node *node, const char *path, const char *uid,
                         const json_t *commands, struct err *err)
{
    struct map_entry *slot = map_entry(&node->cgroups->slices, path);

    if (!slot->value)
        slot->value = NEW_WITH(struct slice, node, xstrdup(uid));

    struct slice *slice = slot->value;
    if (!slice->running) {
        if (!text_eq(slice->commands, js_dump(commands))) {
            xreplace(&slice->commands, js_dump(commands));
            xreplace(&slice->failure, NULL);
            slice->done = 0;
        }

        const json_t *next = json_array_get(commands, slice->done);
        if (!next)
            return true;
        slice->running = command_start(
            &(struct command_spec){next, environ, MINUTE, on_command_done, slice}, err);
        if (!slice->running)
            return false;
    }
    return slice->failure ? err_set(err, ERR_FAILED, "change cgroup %s: %s", path, slice->failure)
                          : err_set(err, ERR_RETRY, "systemd is changing cgroup %s", path);
}

static const char *figure(const json_t *sizes, const char *field, const char *none)
{
    return js_int(sizes, field) ? scratch_printf("%" PRId64, js_int(sizes, field)) : none;
}

static const char *slice_of(const char *path)
{
    return strrchr(path, '/') + 1;
}

static json_t *set_property_command(const struct cgroups *cgroups, const char *path,
                                    const json_t *sizes)
{
    int64_t shares = js_int(sizes, "cpu_shares"), quota = js_int(sizes, "cpu_quota");
    int64_t percent = (quota * 100 + CPU_PERIOD - 1) / CPU_PERIOD;
    json_t *command = COMMAND("systemctl", "set-property", "--runtime", slice_of(path));

    if (cgroups->unified)
        process_add_arg(command, "CPUWeight=%" PRId64, sizing_weight(shares));
    else
        process_add_arg(command, "CPUShares=%" PRId64, shares);
    process_add_arg(command, "CPUQuota=%s", quota ? scratch_printf("%" PRId64 "%%", percent) : "");
    process_add_arg(command, "%s=%s", cgroups->unified ? "MemoryMax" : "MemoryLimit",
                    figure(sizes, "memory_limit_in_bytes", "infinity"));
    return command;
}

static bool put(const char *folder, const char *file, const char *text, struct err *err)
{
    const char *path = scratch_printf("%s/%s", folder, file);
    AUTO_FD int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);

    return (fd >= 0 && write(fd, text, strlen(text)) >= 0) ||
           err_errno(err, "write %s to %s", text, path);
}

static bool set_v1(const char *mount, const char *path, const json_t *sizes, struct err *err)
{
    const char *cpu = scratch_printf("%s/cpu%s", mount, path);
    const char *memory = scratch_printf("%s/memory%s", mount, path);

    return file_make_dirs(cpu, 0755, err) && file_make_dirs(memory, 0755, err) &&
           put(cpu, "cpu.shares", figure(sizes, "cpu_shares", ""), err) &&
           put(cpu, "cpu.cfs_quota_us", figure(sizes, "cpu_quota", "-1"), err) &&
           put(memory, "memory.limit_in_bytes", figure(sizes, "memory_limit_in_bytes", "-1"), err);
}

/* A cgroup has the controllers that each one above it hands down. */
static bool set_v2(const char *mount, const char *path, const json_t *sizes, struct err *err)
{
    const char *folder = mount;

    for (const char *part; (part = text_next(&path, '/'));) {
        if (!put(folder, "cgroup.subtree_control", "+cpu +memory", err))
            return false;
        folder = scratch_printf("%s/%s", folder, part);
        if (!file_make_dirs(folder, 0755, err))
            return false;
    }
    return put(folder, "cpu.weight",
               scratch_printf("%" PRId64, sizing_weight(js_int(sizes, "cpu_shares"))), err) &&
           put(folder, "cpu.max",
               scratch_printf("%s %d", figure(sizes, "cpu_quota", "max"), CPU_PERIOD), err) &&
           put(folder, "memory.max", figure(sizes, "memory_limit_in_bytes", "max"), err);
}

static bool set(struct node *node, const char *name, const char *uid, const json_t *sizes,
                struct err *err)
{
    struct cgroups *cgroups = node->cgroups;
    const char *path = path_of(node, name);

    if (!uses_systemd(node))
        return (cgroups->unified ? set_v2 : set_v1)(cgroups->mount, path, sizes, err);
    return tell_systemd(node, path, uid,
                        json_pack("[o]", set_property_command(cgroups, path, sizes)), err);
}

bool cgroups_set_pod(struct node *node, const json_t *pod, const json_t *sizes, struct err *err)
{
    return set(node, pod_name(pod_qos(pod), obj_uid(pod)), obj_uid(pod), sizes, err);
}

/* A cgroup's files go with it, but the cgroups inside it do not. */
static bool remove_folder(const char *folder, struct err *err)
{
    if (!rmdir(folder) || errno == ENOENT || errno == ENOTDIR)
        return true;
    for (const char **name = file_list(folder, err); name && *name; name++)
        remove_folder(scratch_printf("%s/%s", folder, *name), err);
    return !rmdir(folder) || err_errno(err, "remove cgroup %s", folder);
}

static bool remove_slice(struct node *node, const char *path, const char *uid, struct err *err)
{
    struct cgroups *cgroups = node->cgroups;
    const char *hierarchy = cgroups->unified ? "" : "/memory";
    /* A reload would have systemd read every unit of the machine again, for each pod. */
    const json_t *commands =
        json_pack("[oo]", COMMAND("systemctl", "stop", slice_of(path)),
                  COMMAND("systemctl", "revert", "--no-reload", slice_of(path)));

    if (!map_get(&cgroups->slices, path) &&
        access(scratch_printf("%s%s%s", cgroups->mount, hierarchy, path), F_OK))
        return true;
    if (!tell_systemd(node, path, uid, commands, err))
        return false;
    free_slice(map_remove(&cgroups->slices, path));
    return true;
}

/* The class of a pod that is known only to the runtime is unknown, so each is tried. */
bool cgroups_remove_pod(struct node *node, const char *uid, struct err *err)
{
    struct cgroups *cgroups = node->cgroups;
    const char *only[] = {".", NULL}, *classes = "Guaranteed Burstable BestEffort";
    const char **hierarchies = cgroups->unified ? only : file_list(cgroups->mount, err);
    bool ok = true;

    for (const char *qos; (qos = text_next(&classes, ' '));) {
        const char *path = path_of(node, pod_name(qos, uid));

        if (uses_systemd(node))
            ok = ok && remove_slice(node, path, uid, err);
        else
            for (const char **name = hierarchies; name && *name; name++)
                ok &= remove_folder(scratch_printf("%s/%s%s", cgroups->mount, *name, path), err);
    }
    return ok;
}

bool cgroups_balance(struct node *node, const json_t *capacity, const json_t *allocatable,
                     const json_t *active, struct err *err)
{
    json_t *burstable = json_object();
    /* Bound to the allocatable memory, pods would be killed before any could be evicted. */
    const json_t *bound = js_pick(capacity, "memory");

    JS_EACH (pod, active)
        if (text_eq(pod_qos(pod), "Burstable"))
            amounts_add(burstable, pod_amounts(pod, "requests"), 1);

    const json_t *sizes =
        json_pack("{so so so}", "", sizing_of_amounts(allocatable, bound), "burstable",
                  sizing_of_amounts(burstable, NULL), "besteffort", sizing_of_amounts(NULL, NULL));
    if (text_eq(js_dump(sizes), node->cgroups->balance))
        return true;
    xreplace(&node->cgroups->balance, NULL);
    JS_EACH_KEY (name, size, sizes)
        if (!set(node, name, NULL, size, err))
            return false;
    xreplace(&node->cgroups->balance, js_dump(sizes));
    return true;
}
