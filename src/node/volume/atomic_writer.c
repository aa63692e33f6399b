#include "node/volume/atomic_writer.h"

#include "base/file.h"
#include "node/volume/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define CURRENT "..data"
#define NEXT "..data_tmp"

static const char *join(const char *folder, const char *name)
{
    return scratch_printf("%s/%s", folder, name);
}

/* Without empty steps and dots. */
static const char *clean(const char *path)
{
    AUTO_BUF struct buf out = {0};

    for (const char *step; (step = text_next(&path, '/'));)
        if (!text_eq(step, "."))
            buf_printf(&out, "%s%s", out.len ? "/" : "", step);
    return buf_scratch(&out);
}

/* NULL, or why no file may have this path. */
static const char *path_problem(const char *path)
{
    if (!tree_stays_inside(path))
        return "must be relative, and must not contain '..'";
    if (!*clean(path))
        return "must not be empty";
    return text_starts(clean(path), "..") ? "must not start with '..'" : NULL;
}

static const char *link_target(const char *path)
{
    char target[PATH_MAX];
    ssize_t len = readlink(path, target, sizeof target);

    return scratch_strndup(target, len > 0 ? len : 0);
}

static json_t *names_in(const char *folder)
{
    DIR *listing = opendir(folder);
    json_t *names = json_array();

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (tree_is_name(entry->d_name))
            js_add_str(names, entry->d_name);
    if (listing)
        closedir(listing);
    return names;
}

static size_t count_files(const char *path)
{
    struct stat status;
    size_t count = 0;

    if (lstat(path, &status) || !S_ISDIR(status.st_mode))
        return 1;
    JS_EACH (name, names_in(path))
        count += count_files(join(path, js_str(name, "")));
    return count;
}

static bool holds(const char *folder, const json_t *files)
{
    JS_EACH_KEY (path, file, files) {
        SCRATCH;
        AUTO_BUF struct buf have = {0};
        size_t len = 0;
        const char *want = text_unbase64(js_str(file, "data"), &len);
        struct err ignored;

        if (!want || !file_read(join(folder, path), len, &have, &ignored) || have.len != len ||
            memcmp(buf_str(&have), want, len) != 0)
            return false;
    }
    return count_files(folder) == json_object_size(files);
}

static bool make_parents(const char *folder, const char *path)
{
    for (const char *end = strchr(path, '/'); end; end = strchr(end + 1, '/')) {
        const char *parent = join(folder, scratch_strndup(path, end - path));

        if (mkdir(parent, 0755) ? errno != EEXIST : chmod(parent, 0755))
            return false;
    }
    return true;
}

static bool write_file(const char *folder, const char *path, const json_t *file)
{
    SCRATCH;
    size_t len = 0;
    const char *bytes = text_unbase64(js_str(file, "data"), &len);

    errno = EINVAL;
    if (!bytes || !make_parents(folder, path))
        return false;

    AUTO_FD int fd = open(join(folder, path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 && file_write_all(fd, bytes, len) &&
           !fchown(fd, js_int_or(file, "user", -1), -1) && !fchmod(fd, js_int(file, "mode") & 0777);
}

/* The name of a new folder with the files in it, or NULL. */
static const char *fill(const char *folder, const json_t *files, struct err *err)
{
    char name[64];
    struct tm now;

    strftime(name, sizeof name, "..%Y_%m_%d_%H_%M_%S.XXXXXX",
             gmtime_r(&(time_t){time(NULL)}, &now));

    char *fresh = scratch_printf("%s/%s", folder, name);
    if (!mkdtemp(fresh) || chmod(fresh, 0755)) {
        (void)err_errno(err, "create a folder in %s", folder);
        return NULL;
    }
    JS_EACH_KEY (path, file, files) {
        if (!write_file(fresh, path, file)) {
            (void)err_errno(err, "write \"%s\"", path);
            tree_remove(fresh, &(struct err){0});
            return NULL;
        }
    }
    return basename(fresh);
}

static bool publish(const char *folder, const char *name, struct err *err)
{
    unlink(join(folder, NEXT));
    return (!symlink(name, join(folder, NEXT)) &&
            !rename(join(folder, NEXT), join(folder, CURRENT))) ||
           err_errno(err, "update %s", folder);
}

/* Also after a crash half-way. What a runtime made here, as a mount point, stays. */
static bool tidy(const char *folder, const char *current, struct err *err)
{
    const json_t *wanted = names_in(join(folder, current));

    JS_EACH (item, wanted) {
        const char *name = js_str(item, "");

        if (symlink(join(CURRENT, name), join(folder, name)) && errno != EEXIST)
            return err_errno(err, "link \"%s\"", name);
    }
    JS_EACH (item, names_in(folder)) {
        const char *name = js_str(item, ""), *path = join(folder, name);
        bool is_stale = text_starts(name, "..") ? !text_eq(name, CURRENT) && !text_eq(name, current)
                                                : *link_target(path) && !js_find(wanted, "", name);

        if (is_stale && !tree_remove(path, err))
            return false;
    }
    return true;
}

bool atomic_write(const char *folder, const json_t *files, int64_t group, struct err *err)
{
    const char *current = link_target(join(folder, CURRENT));
    json_t *cleaned = json_object();

    JS_EACH_KEY (path, file, files) {
        if (path_problem(path))
            return err_set(err, ERR_INVALID, "invalid path \"%s\": %s", path, path_problem(path));
        json_object_set(cleaned, clean(path), file);
    }
    if (!tree_is_name(current) || !holds(join(folder, current), cleaned)) {
        current = fill(folder, cleaned, err);
        if (!current || (group >= 0 && !tree_give_to_group(folder, group, true, err)) ||
            !publish(folder, current, err))
            return false;
    }
    return tidy(folder, current, err);
}
