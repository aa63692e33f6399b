#include "machine/host.h"

#include "base/clock.h"
#include "base/file.h"
#include "machine/host_cgroups.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORD "host.json"
#define OTHER_FOLDER "choose another --data-dir"
#define STOP_LIMIT (2 * MINUTE)

enum {
    FORMAT = 1,
    MAX_RECORD = 1 << 16,
    START_TIME_FIELD = 22, /* of /proc/PID/stat */
    POLL_MS = 50,
};

const char *host_path(const struct host *host, const char *name)
{
    return scratch_printf("%s/%s", host->folder, name);
}

/* Links are followed as far as the path exists, since they may lead elsewhere inside. */
static const char *resolve(const char *path)
{
    char *real = realpath(*path ? path : ".", NULL);
    const char *slash = strrchr(path, '/'), *whole = real ? scratch_strdup(real) : NULL;

    free(real);
    if (whole || !*path)
        return whole ? whole : path;

    const char *parent =
        slash == path ? "" : resolve(scratch_strndup(path, slash ? slash - path : 0));
    const char *name = slash ? slash + 1 : path;
    return *name ? scratch_printf("%s/%s", text_eq(parent, "/") ? "" : parent, name) : parent;
}

static bool check_empty(const struct host *host, struct err *err)
{
    /* `file_list` would miss hidden files. */
    DIR *folder = opendir(host->folder);
    bool is_empty = true;

    if (!folder)
        return errno == ENOENT || err_errno(err, "open %s", host->folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        is_empty &= text_eq(entry->d_name, ".") || text_eq(entry->d_name, "..");
    closedir(folder);
    return is_empty ||
           err_set(err, ERR_INVALID, "%s holds files, and no host; " OTHER_FOLDER, host->folder);
}

/* What the record says is done with root's rights. */
static bool check_owner(const struct host *host, struct err *err)
{
    const char *sudoer = getenv("SUDO_UID");
    struct stat status;

    if (stat(host->folder, &status) ||
        (!(status.st_mode & S_IWOTH) &&
         (!status.st_uid || text_eq(sudoer, scratch_printf("%u", status.st_uid)))))
        return true;
    return err_set(err, ERR_INVALID, "another user can write to %s; " OTHER_FOLDER, host->folder);
}

bool host_open(struct host *host, const char *folder, struct err *err)
{
    const char *hidden = "/run/ /sys/ /proc/ /var/log/ /var/lib/cni/ /var/lib/kubelet/";
    AUTO_BUF struct buf text = {0};

    *host = (struct host){resolve(folder)};
    for (const char *tree; (tree = text_next(&hidden, ' '));)
        if (text_starts(host_path(host, ""), tree))
            return err_set(err, ERR_INVALID, "a host has a %s of its own; " OTHER_FOLDER, tree);
    if (!check_owner(host, err))
        return false;
    if (!file_read(host_path(host, RECORD), MAX_RECORD, &text, err))
        return err->kind == ERR_NOT_FOUND && check_empty(host, err);
    host->record = js_parse(buf_str(&text), text.len, NULL);
    if (js_int(host->record, "format") > FORMAT)
        return err_set(err, ERR_INVALID, "%s was made by a newer sublet; use that", host->folder);
    return (js_int(host->record, "format") == FORMAT &&
            js_is(host->record, "kind", "SubletHost")) ||
           err_set(err, ERR_INVALID, "%s is damaged, or not sublet's; " OTHER_FOLDER,
                   host_path(host, RECORD));
}

bool host_save(const struct host *host, struct err *err)
{
    js_set_int(host->record, "format", FORMAT);
    js_set_str(host->record, "kind", "SubletHost");

    const char *text = js_dump(host->record);
    return file_replace(host_path(host, RECORD), text, strlen(text), 0600, err);
}

const char *host_birth_of(pid_t pid)
{
    AUTO_BUF struct buf stat = {0};
    AUTO_BUF struct buf boot = {0};
    struct err err;

    if (!file_read(scratch_printf("/proc/%d/stat", pid), MAX_RECORD, &stat, &err) ||
        !file_read("/proc/sys/kernel/random/boot_id", MAX_RECORD, &boot, &err) ||
        !strrchr(buf_str(&stat), ')'))
        return "";

    const char *rest = strrchr(buf_str(&stat), ')') + 1, *field = text_next(&rest, ' ');
    if (text_eq(field, "Z"))
        return "";
    for (int number = 3; field && number < START_TIME_FIELD; number++)
        field = text_next(&rest, ' ');
    return field ? scratch_printf("%.36s/%s", buf_str(&boot), field) : "";
}

pid_t host_pid(const struct host *host)
{
    pid_t pid = (pid_t)js_int(host->record, "pid");
    const char *birth = js_str(host->record, "birth");

    return pid > 1 && *birth && text_eq(host_birth_of(pid), birth) ? pid : 0;
}

/* The kernel ends all else in a PID namespace before its first process, and with the last process
 * go the other namespaces, their mounts and their network. */
bool host_stop(struct host *host, struct err *err)
{
    int64_t deadline = clock_monotonic() + STOP_LIMIT;
    pid_t pid = host_pid(host);

    if (pid && kill(pid, SIGKILL) && errno != ESRCH)
        return err_errno(err, "end process %d", pid);
    while (host_pid(host) || !host_cgroups_remove(js_get(host->record, "cgroups"), err)) {
        if (clock_monotonic() > deadline)
            return host_pid(host)
                       ? err_set(err, ERR_RETRY, "process %d does not end; try again", pid)
                       : false;
        poll(NULL, 0, POLL_MS);
    }
    return true;
}

/* The record goes last, so that a removal that is cut short can be repeated. */
bool host_remove(struct host *host, struct err *err)
{
    const char **names = host_stop(host, err) ? file_list(host->folder, err) : NULL;

    for (const char **name = names; names && *name; name++)
        if (!text_eq(*name, RECORD) && !file_remove_tree(host_path(host, *name)))
            return err_errno(err, "remove %s", host_path(host, *name));
    return names && (file_remove_tree(host->folder) || errno == EBUSY ||
                     err_errno(err, "remove %s", host->folder));
}

bool host_enter(const struct host *host, struct err *err)
{
    static const char *const kinds[] = {"cgroup", "ipc", "net", "pid", "mnt"};
    int fds[COUNT(kinds)];
    char *here = getcwd(NULL, 0);
    bool ok = host_cgroups_join(js_get(host->record, "cgroups"), err);

    for (size_t i = 0; i < COUNT(kinds); i++)
        fds[i] =
            open(scratch_printf("/proc/%d/ns/%s", host_pid(host), kinds[i]), O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        ok = ok && (!setns(fds[i], 0) || err_errno(err, "enter the host's %s namespace", kinds[i]));
        if (fds[i] >= 0)
            close(fds[i]);
    }
    ok = ok && (!here || !chdir(here) || err_errno(err, "inside the host, enter %s", here));
    free(here);
    return ok;
}
