#include "machine/host_cgroups.h"

#include "base/digest.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#define ROOT "/sys/fs/cgroup"
#define PREFIX "sublet-host-"
/* In version 2 a group with processes hands no controller down, so the host's own live here. */
#define LEAF "/init"

enum {
    MAX_FILE = 1 << 16
};

static bool is_unified(const char *folder)
{
    return !access(scratch_printf("%s/cgroup.controllers", folder), F_OK);
}

static const char *read_text(const char *path, struct err *err)
{
    AUTO_BUF struct buf text = {0};

    return file_read(path, MAX_FILE, &text, err) ? buf_scratch(&text) : NULL;
}

static bool write_value(const char *folder, const char *file, const char *value, struct err *err)
{
    int fd = open(scratch_printf("%s/%s", folder, file), O_WRONLY | O_CLOEXEC);
    bool ok = (fd >= 0 && write(fd, value, strlen(value)) >= 0) ||
              err_errno(err, "write %s/%s", folder, file);

    if (fd >= 0)
        close(fd);
    return ok;
}

/* This process's version 1 hierarchies: {options, folder, path}. */
static json_t *hierarchies(struct err *err)
{
    const char *text = read_text("/proc/self/cgroup", err);
    json_t *list = text ? json_array() : NULL;

    /* ID:CONTROLLERS:PATH */
    for (const char *line; text && (line = text_next(&text, '\n'));) {
        const char *start = strchr(line, ':'), *end = start ? strchr(start + 1, ':') : NULL;
        const char *options = end ? scratch_strndup(start + 1, end - start - 1) : "";

        if (*options)
            json_array_append(
                list, json_pack("{ss so so}", "options", options, "folder",
                                json_sprintf(ROOT "/%s", text_replace(options, "name=", "")),
                                "path", js_string(text_eq(end + 1, "/") ? "" : end + 1)));
    }
    return list;
}

/* Under the caller's own limits where that is possible, which in version 2 it is not. */
json_t *host_cgroups_choose(const char *host_folder, struct err *err)
{
    const char *name = scratch_printf(PREFIX "%s", digest_text(10, host_folder, NULL));
    json_t *folders = json_array();

    if (is_unified(ROOT))
        return json_pack("[s]", scratch_printf(ROOT "/%s", name));
    JS_EACH (hierarchy, hierarchies(err)) {
        const char *own =
            scratch_printf("%s%s", js_str(hierarchy, "folder"), js_str(hierarchy, "path"));

        if (!access(scratch_printf("%s/cgroup.procs", own), W_OK))
            json_array_append(folders, json_sprintf("%s/%s", own, name));
    }
    if (json_array_size(folders))
        return folders;
    err_set(err, ERR_FAILED, "a host needs cgroups that root can write to, under " ROOT);
    return NULL;
}

/* A new version 1 cpuset has no processors, and takes no process. */
static bool inherit_cpuset(const char *folder, struct err *err)
{
    const char *files = is_unified(folder) ? "" : "cpuset.cpus cpuset.mems";

    for (const char *file; (file = text_next(&files, ' '));) {
        const char *value = read_text(scratch_printf("%s/../%s", folder, file), err);

        if (value && !write_value(folder, file, value, err))
            return false;
    }
    return true;
}

/* A controller that will not go down is missed, and reported, by whoever needs it. */
static void hand_controllers_down(const char *folder)
{
    struct err ignored;
    const char *names = read_text(scratch_printf("%s/cgroup.controllers", folder), &ignored);

    names = text_replace(names ? names : "", "\n", "");
    for (const char *name; (name = text_next(&names, ' '));)
        write_value(folder, "cgroup.subtree_control", scratch_printf("+%s", name), &ignored);
}

bool host_cgroups_create(const json_t *folders, struct err *err)
{
    if (is_unified(ROOT))
        hand_controllers_down(ROOT);
    JS_EACH (each, folders) {
        const char *folder = js_str(each, "");

        if (!file_make_dirs(folder, 0755, err) || !inherit_cpuset(folder, err) ||
            !write_value(folder, "cgroup.procs", "0", err))
            return false;
    }
    return true;
}

bool host_cgroups_join(const json_t *folders, struct err *err)
{
    JS_EACH (each, folders) {
        const char *folder = js_str(each, "");

        if (!write_value(is_unified(folder) ? scratch_printf("%s" LEAF, folder) : folder,
                         "cgroup.procs", "0", err))
            return false;
    }
    return true;
}

static bool mount_unified(struct err *err)
{
    if (mount("cgroup2", ROOT, "cgroup2", 0, NULL))
        return err_errno(err, "mount " ROOT);
    if (!file_make_dirs(ROOT LEAF, 0755, err) || !write_value(ROOT LEAF, "cgroup.procs", "0", err))
        return false;
    hand_controllers_down(ROOT);
    return true;
}

static bool mount_hierarchy(const json_t *hierarchy, struct err *err)
{
    const char *options = js_str(hierarchy, "options"), *folder = js_str(hierarchy, "folder");

    if (!file_make_dirs(folder, 0755, err))
        return false;
    if (mount("cgroup", folder, "cgroup", 0, text_replace(options, "name=", "none,name=")))
        return err_errno(err, "mount %s", folder);
    /* Controllers that share a hierarchy are also looked for under their own names. */
    for (const char *name, *names = strchr(options, ',') ? options : "";
         (name = text_next(&names, ','));)
        if (symlink(options, scratch_printf(ROOT "/%s", name)))
            return err_errno(err, "link " ROOT "/%s", name);
    return true;
}

bool host_cgroups_mount(const json_t *folders, struct err *err)
{
    const char *first = js_str(json_array_get(folders, 0), "");

    if (text_starts(first, ROOT "/" PREFIX))
        return mount_unified(err);
    if (mount("tmpfs", ROOT, "tmpfs", 0, "mode=755"))
        return err_errno(err, "mount " ROOT);
    JS_EACH (hierarchy, hierarchies(err))
        JS_EACH (folder, folders)
            if (text_starts(js_str(folder, ""),
                            scratch_printf("%s/", js_str(hierarchy, "folder"))) &&
                !mount_hierarchy(hierarchy, err))
                return false;
    return true;
}

static int remove_group(const char *path, const struct stat *status UNUSED, int kind,
                        struct FTW *place UNUSED)
{
    return kind == FTW_DP && rmdir(path) && errno != ENOENT;
}

bool host_cgroups_remove(const json_t *folders, struct err *err)
{
    JS_EACH (each, folders) {
        const char *folder = js_str(each, "");

        if (text_starts(folder, ROOT "/") && text_starts(basename(folder), PREFIX) &&
            nftw(folder, remove_group, 16, FTW_DEPTH | FTW_PHYS) && errno != ENOENT)
            return err_errno(err, "remove cgroup %s", folder);
    }
    return true;
}
