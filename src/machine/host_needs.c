#include "machine/host_needs.h"

#include "base/file.h"
#include "base/log.h"
#include "machine/policy/nftables.h"
#include "proc/process.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

static const struct {
    const char *program, *package;
} programs[] = {
    {"containerd", "containerd"}, {"ctr", "containerd"}, {"runc", "runc"},
    {"iptables", "iptables"},     {"ip", "iproute2"},    {"conntrack", "conntrack"},
};

static const char *find_cni_plugins(void)
{
    const char *folders = "/opt/cni/bin /usr/lib/cni /usr/libexec/cni";

    for (const char *folder; (folder = text_next(&folders, ' '));) {
        const char *names = "loopback ptp host-local portmap", *name;

        while ((name = text_next(&names, ' ')) &&
               !access(scratch_printf("%s/%s", folder, name), X_OK))
            continue;
        if (!name)
            return folder;
    }
    return NULL;
}

/* One that asks for no loader runs in an image that holds nothing else. */
static bool is_static(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ElfW(Ehdr) file;
    ElfW(Phdr) part;
    bool stands_alone = fd >= 0 && read(fd, &file, sizeof file) == sizeof file;

    for (size_t i = 0; stands_alone && i < file.e_phnum; i++)
        stands_alone =
            pread(fd, &part, sizeof part, (off_t)(file.e_phoff + i * sizeof part)) == sizeof part &&
            part.p_type != PT_INTERP;
    if (fd >= 0)
        close(fd);
    return stands_alone;
}

const char *host_needs_missing(struct host_needs *needs)
{
    AUTO_BUF struct buf missing = {0};

    *needs = (struct host_needs){find_cni_plugins(), process_find("busybox")};
    for (size_t i = 0; i < COUNT(programs); i++)
        if (!process_find(programs[i].program) &&
            !text_among(programs[i].package, buf_str(&missing)))
            buf_printf(&missing, " %s", programs[i].package);
    if (!nftables_is_installed())
        buf_add_str(&missing, " libnftables1");
    if (!needs->cni_plugins)
        buf_add_str(&missing, " containernetworking-plugins");
    if (!needs->busybox || !is_static(needs->busybox))
        buf_add_str(&missing, " busybox-static");
    return buf_scratch(&missing) + (missing.len > 0);
}

bool host_needs_meet(struct host_needs *needs, struct err *err)
{
    const char *missing = host_needs_missing(needs);

    if (*missing && process_find("apt-get")) {
        json_t *install = COMMAND("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install",
                                  "--yes", "--quiet", "--no-install-recommends");

        for (const char *rest = missing, *package; (package = text_next(&rest, ' '));)
            process_add_arg(install, "%s", package);
        log_info("installing %s", missing);
        if (!process_output(COMMAND("apt-get", "update", "--quiet"), err) ||
            !process_output(install, err))
            return err_set(err, err->kind, "%s; install %s by hand", err->text, missing);
        missing = host_needs_missing(needs);
    }
    return !*missing ||
           err_set(err, ERR_FAILED, "a host needs what Debian calls %s; install that", missing);
}
