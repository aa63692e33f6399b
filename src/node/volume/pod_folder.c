#include "node/volume/pod_folder.h"

#include "base/file.h"
#include "node/volume/atomic_writer.h"
#include "node/volume/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    const char *name, *noun;
    mode_t format;
} host_types[] = {
    {"Directory", "directory", S_IFDIR},
    {"DirectoryOrCreate", "directory", S_IFDIR},
    {"File", "file", S_IFREG},
    {"FileOrCreate", "file", S_IFREG},
    {"Socket", "socket file", S_IFSOCK},
    {"CharDevice", "character device", S_IFCHR},
    {"BlockDevice", "block device", S_IFBLK},
};

const char *pod_folder_volume(const char *folder, const char *name)
{
    return scratch_printf("%s/volumes/%s", folder, name);
}

const char *pod_folder_termination_log(const char *folder, const char *container,
                                       int64_t restart_count)
{
    return scratch_printf("%s/containers/%s/%" PRId64, folder, container, restart_count);
}

/* A static pod's names have passed no API server. */
static bool make_parent(const char *folder, const char *part, const char *name, bool with_name,
                        struct err *err)
{
    if (!tree_is_name(name) || *name == '.')
        return err_set(err, ERR_INVALID, "\"%s\" is not a valid name", name);
    return file_make_dirs(scratch_printf("%s/%s/%s", folder, part, with_name ? name : ""), 0750,
                          err);
}

static bool touch(const char *path, mode_t mode, struct err *err)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    return (fd >= 0 ? !fchmod(fd, mode) : errno == EEXIST) || err_errno(err, "create %s", path);
}

static bool check_host_path(const char *path, const char *type, struct err *err)
{
    struct stat status;
    bool exists = !stat(path, &status);

    if (!exists && text_eq(type, "DirectoryOrCreate"))
        return file_make_dirs(path, 0755, err);
    if (!exists && text_eq(type, "FileOrCreate"))
        return touch(path, 0644, err);
    if (text_eq(type, "Local") && !(exists && S_ISDIR(status.st_mode)))
        return err_set(err, ERR_NOT_FOUND, "path \"%s\" %s", path,
                       exists ? "is not a folder" : "does not exist");
    for (size_t i = 0; i < COUNT(host_types); i++)
        if (text_eq(type, host_types[i].name) &&
            !(exists && (status.st_mode & S_IFMT) == host_types[i].format))
            return err_set(err, ERR_NOT_FOUND, "hostPath type check failed: %s is not a %s", path,
                           host_types[i].noun);
    return true;
}

/* The link says that the group has it, so a restart leaves alone what the pod has changed since.
 * But a driver may publish a volume that is new after a reboot. */
static bool use_host_path(const char *link, const json_t *desired, struct err *err)
{
    const char *path = js_str(desired, "path");
    int64_t group = js_int_or(desired, "group", -1);
    struct stat status;

    if (!check_host_path(path, js_str(desired, "hostType"), err))
        return false;

    bool is_linked = !lstat(link, &status), is_lazy = is_linked || js_bool(desired, "lazyGroup");
    if (is_linked && !js_get(desired, "csi"))
        return true;
    if (group >= 0 && !(is_lazy && tree_root_has_group(path, group, false)) &&
        !tree_give_to_group(path, group, false, err))
        return false;
    return is_linked || !symlink(path, link) || err_errno(err, "create %s", link);
}

/* Under another name until it is right. */
static bool make_open_folder(const char *path, int64_t group, struct err *err)
{
    const char *draft = scratch_printf("%s.new", path);

    if (!access(path, F_OK))
        return true;
    if ((mkdir(draft, 0700) && errno != EEXIST) || chown(draft, -1, group) ||
        chmod(draft, group >= 0 ? S_ISGID | 0777 : 0777) || rename(draft, path))
        return err_errno(err, "create %s", path);
    return true;
}

static bool mount_memory(const char *path, int64_t size, int64_t group, struct err *err)
{
    const char *limit = scratch_printf("size=%" PRId64, size);
    const char *options =
        group >= 0 ? scratch_printf("%s,mode=3777,gid=%" PRId64, limit, group) : limit;

    /* A resize moves the limit. The kernel refuses one below what is in use, and the old stays. */
    if (tree_is_mount(path)) {
        mount(NULL, path, NULL, MS_REMOUNT, limit);
        return true;
    }
    return !mount("tmpfs", path, "tmpfs", 0, options) ||
           err_errno(err, "mount a tmpfs on %s", path);
}

bool pod_folder_make_volume(const char *folder, const json_t *desired, struct err *err)
{
    const char *path = pod_folder_volume(folder, js_str(desired, "name"));
    int64_t group = js_int_or(desired, "group", -1);

    if (!make_parent(folder, "volumes", js_str(desired, "name"), false, err))
        return false;
    if (js_get(desired, "path"))
        return use_host_path(path, desired, err);
    return make_open_folder(path, group, err) &&
           (!js_get(desired, "memory") ||
            mount_memory(path, js_int(desired, "memory"), group, err)) &&
           (!js_get(desired, "files") || atomic_write(path, js_get(desired, "files"), group, err));
}

/* The runtime is given a place that no container can change, bound to what was checked. */
const char *pod_folder_bind_subpath(const char *folder, const char *container, size_t index,
                                    const char *root, const char *subpath, struct err *err)
{
    const char *target = scratch_printf("%s/subpaths/%s/%zu", folder, container, index);
    struct stat status;

    if (!make_parent(folder, "subpaths", container, true, err))
        return NULL;

    AUTO_FD int source = tree_open_inside(root, subpath, err);
    if (source < 0 || !tree_unmount(target, err) || !tree_remove(target, err))
        return NULL;

    bool is_folder = !fstat(source, &status) && S_ISDIR(status.st_mode);
    if (!(is_folder ? file_make_dirs(target, 0750, err) : touch(target, 0640, err)))
        return NULL;
    if (!mount(scratch_printf("/proc/self/fd/%d", source), target, NULL, MS_BIND, NULL))
        return target;
    (void)err_errno(err, "bind \"%s\"", subpath);
    return NULL;
}

/* In place, since the pod's other containers have this very file mounted. */
const char *pod_folder_write_hosts(const char *folder, const char *text, struct err *err)
{
    const char *path = scratch_printf("%s/etc-hosts", folder);

    if (!file_make_dirs(folder, 0750, err))
        return NULL;

    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd >= 0 && !fchmod(fd, 0644) && file_write_all(fd, text, strlen(text)) &&
        !ftruncate(fd, (off_t)strlen(text)))
        return path;
    (void)err_errno(err, "write %s", path);
    return NULL;
}

const char *pod_folder_make_termination_log(const char *folder, const char *container,
                                            int64_t restart_count, struct err *err)
{
    const char *path = pod_folder_termination_log(folder, container, restart_count);

    if (!make_parent(folder, "containers", container, true, err))
        return NULL;
    unlink(path);
    unlink(pod_folder_termination_log(folder, container, restart_count - 2));
    return touch(path, 0666, err) ? path : NULL;
}

static bool unmount_below(const char *folder, unsigned depth, struct err *err)
{
    const char **names = file_list(folder, err);

    if (!names)
        return err->kind == ERR_NOT_FOUND;
    for (; *names; names++) {
        const char *path = scratch_printf("%s/%s", folder, *names);

        if (!(depth > 1 ? unmount_below(path, depth - 1, err) : tree_unmount(path, err)))
            return false;
    }
    return true;
}

bool pod_folder_unmount(const char *folder, struct err *err)
{
    return unmount_below(scratch_printf("%s/subpaths", folder), 2, err) &&
           unmount_below(scratch_printf("%s/volumes", folder), 1, err);
}

bool pod_folder_remove_volumes(const char *folder, struct err *err)
{
    return pod_folder_unmount(folder, err) &&
           tree_remove(scratch_printf("%s/subpaths", folder), err) &&
           tree_remove(scratch_printf("%s/volumes", folder), err);
}
