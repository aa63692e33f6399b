#include "tenant/state/datadir.h"

#include "base/file.h"
#include "base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/un.h>
#include <unistd.h>

#define OTHER_FOLDER "choose another --data-dir"

enum {
    FORMAT = 1,
    MAX_IDENTITY_SIZE = 64 * 1024,
    MAX_FILE_SIZE = 1 << 20,
};

const char *datadir_path(const struct datadir *dir, const char *name)
{
    return scratch_printf("%s/%s", dir->path, name);
}

const char *datadir_socket_path(const struct datadir *dir, const char *name)
{
    static const char plain[] =
        "/._-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const char *path = scratch_printf("%s/run/%s", dir->path, name);

    if (strlen(path) < sizeof((struct sockaddr_un){0}.sun_path) && !path[strspn(path, plain)])
        return path;
    return scratch_printf("/proc/%d/fd/%d/run/%s", getpid(), dir->fd, name);
}

static bool advise_other_folder(struct err *err)
{
    return err_set(err, err->kind, "%s; " OTHER_FOLDER, err->text);
}

/* The lock is on the folder itself, so taking it writes nothing. */
static bool lock(struct datadir *dir, struct err *err)
{
    dir->fd = open(dir->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir->fd < 0 || access(dir->path, W_OK | X_OK)) {
        err_errno(err, "open data folder %s", dir->path);
        return advise_other_folder(err);
    }
    if (!flock(dir->fd, LOCK_EX | LOCK_NB))
        return true;
    if (errno != EWOULDBLOCK)
        return err_errno(err, "lock data folder %s", dir->path);
    return err_set(err, ERR_FAILED,
                   "data folder %s is locked by another sublet; stop that one, or " OTHER_FOLDER,
                   dir->path);
}

static bool has(const struct datadir *dir, const char *name)
{
    return faccessat(dir->fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool has_own_folders(const struct datadir *dir)
{
    return has(dir, "log") && has(dir, "pki") && has(dir, "run");
}

/* Somebody's own files of these names must not be overwritten. */
static bool check_unused(struct datadir *dir, struct err *err)
{
    const char *names = "kubeconfig pki " DATADIR_RESTORED " restoring serve.json state.db";

    dir->is_damaged = has_own_folders(dir);
    for (const char *name; (name = text_next(&names, ' '));)
        if (has(dir, name))
            return err_set(err, ERR_INVALID,
                           "%s is no tenant's data folder, yet has a %s; " OTHER_FOLDER, dir->path,
                           name);
    return true;
}

static json_t *read_identity(struct datadir *dir, struct err *err)
{
    const char *path = datadir_path(dir, DATADIR_IDENTITY);
    AUTO_BUF struct buf text = {0};

    if (!file_read(path, MAX_IDENTITY_SIZE, &text, err))
        return NULL;

    json_t *identity = js_parse(buf_str(&text), text.len, NULL);
    if (js_int(identity, "format") > FORMAT) {
        err_set(err, ERR_INVALID, "data folder %s was written by a newer sublet; upgrade sublet",
                dir->path);
        return NULL;
    }
    if (js_int(identity, "format") == FORMAT && *js_str(identity, "name") &&
        *js_str(identity, "hostNamespace"))
        return identity;
    dir->is_damaged = has_own_folders(dir);
    err_set(err, ERR_INVALID, "%s is damaged; restore it from a backup, or " OTHER_FOLDER, path);
    return NULL;
}

static void take_identity(struct datadir *dir, const json_t *identity)
{
    const json_t *storage = js_get(identity, "storage");

    dir->is_new = false;
    xreplace(&dir->name, js_str(identity, "name"));
    xreplace(&dir->host_namespace, js_str(identity, "hostNamespace"));
    dir->kube_version = xstrdup(json_string_value(js_get(identity, "kubeVersion")));
    dir->storage = storage ? xstrdup(js_dump(storage)) : NULL;
}

static bool adopt_identity(struct datadir *dir, const char *wanted_namespace, struct err *err)
{
    json_t *identity = read_identity(dir, err);
    const char *namespace = js_str(identity, "hostNamespace");

    if (!identity)
        return false;
    if (!js_is(identity, "name", dir->name))
        return err_set(err, ERR_INVALID,
                       "data folder %s belongs to tenant %s; use that --name, or " OTHER_FOLDER,
                       dir->path, js_str(identity, "name"));
    if (text_eq(namespace, DATADIR_NO_HOST) != text_eq(wanted_namespace, DATADIR_NO_HOST))
        return err_set(err, ERR_INVALID, "the tenant in %s %s --private-nodes, or " OTHER_FOLDER,
                       dir->path,
                       text_eq(namespace, DATADIR_NO_HOST) ? "has nodes of its own; give"
                                                           : "runs its pods on a host; leave out");
    if (wanted_namespace && !text_eq(wanted_namespace, namespace))
        return err_set(err, ERR_INVALID,
                       "the tenant in %s has its pods in host namespace %s; use that "
                       "--host-namespace, or " OTHER_FOLDER,
                       dir->path, namespace);
    take_identity(dir, identity);
    return true;
}

bool datadir_inspect(struct datadir *dir, const char *path, struct err *err)
{
    *dir = (struct datadir){.path = xstrdup(path), .fd = -1};

    const json_t *identity = read_identity(dir, err);
    if (identity)
        take_identity(dir, identity);
    else if (err->kind == ERR_NOT_FOUND)
        err_set(err, ERR_NOT_FOUND, "%s is no tenant's data folder", path);
    return identity != NULL;
}

bool datadir_open(struct datadir *dir, const char *path, const char *name,
                  const char *host_namespace, struct err *err)
{
    char *here = *path == '/' ? NULL : getcwd(NULL, 0);

    *dir = (struct datadir){
        .path = here ? xprintf("%s/%s", here, path) : xstrdup(path),
        .fd = -1,
        .is_new = true,
        .name = xstrdup(name),
        .host_namespace = host_namespace ? xstrdup(host_namespace) : xprintf("sublet-%s", name),
    };
    free(here);
    if (!lock(dir, err))
        return err->kind == ERR_NOT_FOUND;
    return has(dir, DATADIR_IDENTITY) ? adopt_identity(dir, host_namespace, err)
                                      : check_unused(dir, err);
}

bool datadir_write(const struct datadir *dir, const char *name, const char *text, struct err *err)
{
    return file_replace(datadir_path(dir, name), text, strlen(text), 0600, err);
}

static bool write_identity(const struct datadir *dir, struct err *err)
{
    json_t *storage = dir->storage ? js_parse(dir->storage, strlen(dir->storage), NULL) : NULL;
    const char *text = js_dump(json_pack("{si ss ss ss* so*}", "format", FORMAT, "name", dir->name,
                                         "hostNamespace", dir->host_namespace, "kubeVersion",
                                         dir->kube_version, "storage", storage));

    return datadir_write(dir, DATADIR_IDENTITY, text, err);
}

bool datadir_claim(struct datadir *dir, struct err *err)
{
    if (dir->fd < 0) {
        if (!file_make_dirs(dir->path, 0700, err))
            return advise_other_folder(err);
        if (!lock(dir, err))
            return false;
        if (has(dir, DATADIR_IDENTITY))
            return err_set(err, ERR_FAILED, "another sublet just took %s; " OTHER_FOLDER,
                           dir->path);
    }
    if (dir->is_new && !write_identity(dir, err))
        return false;

    const char *names = "log pki run";
    for (const char *name; (name = text_next(&names, ' '));)
        if (!file_make_dirs(datadir_path(dir, name), 0700, err))
            return false;
    return true;
}

bool datadir_set_kube_version(struct datadir *dir, const char *version, struct err *err)
{
    if (text_eq(dir->kube_version, version))
        return true;
    xreplace(&dir->kube_version, version);
    return write_identity(dir, err);
}

bool datadir_set_storage(struct datadir *dir, const char *storage, struct err *err)
{
    if (text_eq(dir->storage, storage))
        return true;
    xreplace(&dir->storage, storage);
    return write_identity(dir, err);
}

void datadir_close(struct datadir *dir)
{
    if (dir->fd >= 0)
        close(dir->fd);
    free(dir->path);
    free(dir->name);
    free(dir->host_namespace);
    free(dir->kube_version);
    free(dir->storage);
    *dir = (struct datadir){.fd = -1};
}

json_t *datadir_read_json(const char *path)
{
    AUTO_BUF struct buf text = {0};

    return file_read(path, MAX_FILE_SIZE, &text, &(struct err){0})
               ? js_parse(buf_str(&text), text.len, NULL)
               : NULL;
}

json_t *datadir_read_keys(const struct datadir *dir, bool (*is_wanted)(const char *name),
                          struct err *err)
{
    const char **names = file_list(datadir_path(dir, "pki"), err);
    json_t *files = names ? json_object() : NULL;

    for (; names && *names; names++) {
        AUTO_BUF struct buf content = {0};

        if (!is_wanted(*names))
            continue;
        if (!file_read(datadir_path(dir, scratch_printf("pki/%s", *names)), MAX_FILE_SIZE, &content,
                       err))
            return NULL;
        json_object_set(files, *names, js_string(text_base64(buf_str(&content), content.len)));
    }
    return files;
}
