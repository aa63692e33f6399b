#include "machine/host_seal.h"

#include "base/file.h"
#include "machine/host_cgroups.h"
#include "proc/process.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATE "/var/lib"

static bool mount_new(const char *type, const char *at, const char *options, struct err *err)
{
    return !mount(type, at, type, 0, options) || err_errno(err, "mount %s", at);
}

static bool mount_tree(const char *from, const char *at, struct err *err)
{
    return !mount(from, at, NULL, MS_BIND | MS_REC, NULL) || err_errno(err, "mount %s", at);
}

static bool propagate(unsigned long how, struct err *err)
{
    return !mount(NULL, "/", NULL, how | MS_REC, NULL) || err_errno(err, "set up mounts");
}

static bool bring_back(int hidden, const char *name, struct err *err)
{
    const char *from = scratch_printf("/proc/self/fd/%d/%s", hidden, name);
    const char *at = scratch_printf(STATE "/%s", name);
    char *target = scratch_alloc(PATH_MAX);
    struct stat status;

    if (readlinkat(hidden, name, target, PATH_MAX - 1) > 0)
        return !symlink(target, at) || err_errno(err, "link %s", at);
    if (stat(from, &status))
        return true;
    if (S_ISDIR(status.st_mode) ? mkdir(at, 0755) : mknod(at, S_IFREG | 0600, 0))
        return err_errno(err, "create %s", at);
    return mount_tree(from, at, err);
}

/* A mount needs a folder to stand on, and one made in the machine's /var/lib would stay there. So
 * that is replaced by a folder in memory with the same things in it. */
static bool hide_node_state(struct err *err)
{
    const char **names = file_list(STATE, err);
    int hidden = open(STATE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool ok = names && mount_new("tmpfs", STATE, "mode=755", err);

    for (const char **name = names; ok && *name; name++)
        ok = text_among(*name, "cni kubelet") || bring_back(hidden, *name, err);
    if (hidden >= 0)
        close(hidden);
    return ok;
}

/* Mounts are shared among the host's containers, and never reach the machine. */
static bool make_mounts(const struct host *host, struct err *err)
{
    return propagate(MS_SLAVE, err) && mount_new("proc", "/proc", NULL, err) &&
           mount_new("sysfs", "/sys", NULL, err) &&
           host_cgroups_mount(js_get(host->record, "cgroups"), err) &&
           mount_new("tmpfs", "/run", "mode=755", err) &&
           mount_tree(host_path(host, "log"), "/var/log", err) && hide_node_state(err) &&
           propagate(MS_SHARED, err);
}

static bool make_network(struct err *err)
{
    const json_t *commands[] = {
        COMMAND("ip", "link", "set", "lo", "up"),
        COMMAND("ip", "link", "add", "sublet0", "type", "bridge"),
        COMMAND("ip", "address", "add", (HOST_NODE_IP "/24"), "dev", "sublet0"),
        COMMAND("ip", "link", "set", "sublet0", "up"),
        /* Services' addresses need a route before kube-proxy can rewrite them. */
        COMMAND("ip", "route", "add", "default", "dev", "sublet0"),
    };

    for (size_t i = 0; i < COUNT(commands); i++)
        if (!process_output(commands[i], err))
            return false;
    return true;
}

bool host_seal(const struct host *host, struct err *err)
{
    if (!host_cgroups_create(js_get(host->record, "cgroups"), err))
        return false;
    if (unshare(CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS))
        return err_errno(err, "make namespaces");
    return make_mounts(host, err) && make_network(err);
}
