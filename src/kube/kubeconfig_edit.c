#include "kube/kubeconfig_edit.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/yaml.h"
#include "base/yaml_edit.h"
#include "kube/kubeconfig.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXTENSION "sublet.dev"
#define LOCK_TIMEOUT (3 * SECOND)
#define NEW_FILE "apiVersion: v1\nkind: Config\n"

static const char *const lists[] = {"clusters", "contexts", "users"};

static const char *name_of(const json_t *one)
{
    return js_str(one, "current-context");
}

static json_t *entry(const json_t *root, const char *list, const json_t *one)
{
    return js_find(js_get(root, list), "name", name_of(one));
}

/* A file that does not exist has no root. */
static bool read_root(const char *file, json_t **root, struct err *err)
{
    struct yaml_tree tree;

    *root = yaml_read(&tree, file, err) ? tree.root : NULL;
    return *root || err->kind == ERR_NOT_FOUND;
}

static bool has_name(const json_t *root, const json_t *one)
{
    return entry(root, "clusters", one) || entry(root, "contexts", one) ||
           entry(root, "users", one);
}

static bool check_origin(const json_t *root, const json_t *one, const char *origin,
                         const char *file, struct err *err)
{
    const json_t *extensions = js_get(entry(root, "contexts", one), "context.extensions");

    return !has_name(root, one) ||
           js_is(js_find(extensions, "name", EXTENSION), "extension.origin", origin) ||
           err_set(err, ERR_INVALID, "%s already uses the name %s for something else", file,
                   name_of(one));
}

/* The first file to have a name hides it in the later ones. New names go to the first that exists.
 */
static const char *choose_file(const json_t *one, struct err *err)
{
    const char *rest = kubeconfig_usual_files(), *first = NULL, *last = NULL;

    for (const char *file; (file = text_next(&rest, ':')); last = file) {
        json_t *root;

        if (!read_root(file, &root, err))
            return NULL;
        if (has_name(root, one))
            return file;
        first = first || !root ? first : file;
    }
    if (!last)
        err_set(err, ERR_INVALID, "KUBECONFIG names no file");
    return first ? first : last;
}

/* As kubectl locks it. Returns the file to remove afterwards. */
static const char *lock(const char *file, struct err *err)
{
    const char *path = scratch_printf("%s.lock", file);
    int64_t deadline = clock_monotonic() + LOCK_TIMEOUT;
    int fd;

    while ((fd = open(path, O_CREAT | O_EXCL | O_CLOEXEC, 0)) < 0 && errno == EEXIST &&
           clock_monotonic() < deadline)
        poll(NULL, 0, 20);
    if (fd >= 0)
        return close(fd), path;
    if (errno == EEXIST)
        return err_null(err, ERR_FAILED, "%s is locked; if no program is changing it, remove %s",
                        file, path);
    err_errno(err, "change %s", file);
    return NULL;
}

static bool edit(const char *file, const json_t *one, bool present, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    struct stat about = {.st_mode = 0600};
    char real[PATH_MAX];

    if (realpath(file, real) && !stat(real, &about))
        file = real;
    if (about.st_nlink && access(file, W_OK))
        return err_errno(err, "change %s", file);
    if (!about.st_nlink)
        buf_add_str(&text, NEW_FILE);
    else if (!file_read(file, YAML_MAX_BYTES, &text, err))
        return false;

    const char *before = buf_scratch(&text);
    size_t len = text.len;
    for (size_t i = 0; i < COUNT(lists); i++)
        if (!yaml_edit_item(&text, lists[i], name_of(one),
                            present ? entry(one, lists[i], one) : NULL, err))
            return err_wrap(err, "%s", file);
    if (len == text.len && !memcmp(before, buf_str(&text), len))
        return true;
    /* Under sudo, the file must not become root's. */
    return file_replace(file, text.data, text.len, about.st_mode & ACCESSPERMS, err) &&
           (!about.st_nlink || geteuid() || !chown(file, about.st_uid, about.st_gid) ||
            err_errno(err, "keep the owner of %s", file));
}

const char *kubeconfig_add(const char *path, const json_t *one, const char *origin, struct err *err)
{
    const char *file = path ? path : choose_file(one, err), *held;
    json_t *marked = js_copy(one), *root;

    if (!file || !file_make_dirs(dirname(scratch_strdup(file)), 0700, err) ||
        !(held = lock(file, err)))
        return NULL;
    js_set(entry(marked, "contexts", one), "context.extensions",
           json_pack("[{ss s{so}}]", "name", EXTENSION, "extension", "origin", js_string(origin)));

    bool added = read_root(file, &root, err) && check_origin(root, one, origin, file, err) &&
                 edit(file, marked, true, err);
    unlink(held);
    return added ? file : NULL;
}

bool kubeconfig_remove(const char *file, const json_t *one, struct err *err)
{
    const char *held = lock(file, err),
               *server = js_str(entry(one, "clusters", one), "cluster.server");
    json_t *root;

    if (!held)
        return false;

    bool done = read_root(file, &root, err) &&
                (!js_is(entry(root, "clusters", one), "cluster.server", server) ||
                 edit(file, one, false, err));
    unlink(held);
    return done;
}
