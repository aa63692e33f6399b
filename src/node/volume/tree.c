#include "node/volume/tree.h"

#include "base/file.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A folder on the way down. Only the deepest is open, so no depth runs out of descriptors. */
struct level {
    struct level *parent;
    ino_t inode;
    struct buf folders; /* names, each with its NUL */
    size_t next;        /* where the one being visited starts */
};

struct walk {
    /* Sees each entry, a folder after its content. False, with `errno`, is a failure. */
    bool (*visit)(void *arg, int folder, const char *name, bool is_folder);
    void *arg;
    struct level *level;
    int fd;
    int failure; /* the first; the walk goes on */
};

bool tree_is_name(const char *name)
{
    return *name && !strchr(name, '/') && !text_eq(name, ".") && !text_eq(name, "..");
}

bool tree_stays_inside(const char *path)
{
    if (*path == '/')
        return false;
    for (const char *step; (step = text_next(&path, '/'));)
        if (text_eq(step, ".."))
            return false;
    return true;
}

static int open_strictly(int folder, const char *path, int flags, uint64_t also_refuse)
{
    struct open_how how = {.flags = flags | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | also_refuse};

    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

static void note_failure(struct walk *walk)
{
    if (!walk->failure && errno != ENOENT)
        walk->failure = errno == EXDEV ? EBUSY : errno;
}

static bool is_folder(int folder, const struct dirent *entry)
{
    struct stat status;

    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return !fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) && S_ISDIR(status.st_mode);
}

static void enter(struct walk *walk, int fd)
{
    struct level *level = NEW(struct level);
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    DIR *listing = copy >= 0 ? fdopendir(copy) : NULL;
    struct stat status = {0};

    fstat(fd, &status);
    *level = (struct level){walk->level, status.st_ino};
    file_close(&walk->fd);
    walk->fd = fd;
    walk->level = level;
    if (!listing) {
        note_failure(walk);
        file_close(&copy);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!tree_is_name(entry->d_name))
            continue;
        if (is_folder(fd, entry))
            buf_add(&level->folders, entry->d_name, strlen(entry->d_name) + 1);
        else if (!walk->visit(walk->arg, fd, entry->d_name, false))
            note_failure(walk);
    }
    closedir(listing);
}

static void drop_level(struct walk *walk)
{
    struct level *level = walk->level;

    walk->level = level->parent;
    buf_free(&level->folders);
    free(level);
}

/* A folder that was moved meanwhile has another parent, and the walk ends there. */
static void leave(struct walk *walk)
{
    struct stat status;

    drop_level(walk);
    if (!walk->level)
        return;

    int parent = openat(walk->fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    file_close(&walk->fd);
    walk->fd = parent;
    if (parent < 0 || fstat(parent, &status) || status.st_ino != walk->level->inode) {
        walk->failure = EAGAIN;
        while (walk->level)
            drop_level(walk);
        return;
    }

    const char *name = walk->level->folders.data + walk->level->next;
    walk->level->next += strlen(name) + 1;
    if (!walk->visit(walk->arg, parent, name, true))
        note_failure(walk);
}

/* All that is inside `fd`, which it takes over. */
static bool walk_inside(int fd, bool (*visit)(void *, int, const char *, bool), void *arg)
{
    struct walk walk = {visit, arg, .fd = -1};

    for (enter(&walk, fd); walk.level;) {
        struct level *level = walk.level;

        if (level->next == level->folders.len) {
            leave(&walk);
            continue;
        }

        const char *name = level->folders.data + level->next;
        int child = open_strictly(walk.fd, name, O_RDONLY | O_DIRECTORY, RESOLVE_NO_XDEV);
        if (child >= 0) {
            enter(&walk, child);
        } else {
            note_failure(&walk);
            level->next += strlen(name) + 1;
        }
    }
    file_close(&walk.fd);
    errno = walk.failure;
    return !walk.failure;
}

/* Unless it is a link, or a mount point. */
static int open_plain(const char *path, int flags)
{
    AUTO_FD int parent = open(dirname(scratch_strdup(path)), O_PATH | O_DIRECTORY | O_CLOEXEC);

    return parent < 0
               ? -1
               : open_strictly(parent, basename(scratch_strdup(path)), flags, RESOLVE_NO_XDEV);
}

bool tree_is_mount(const char *path)
{
    AUTO_FD int fd = open_plain(path, O_PATH);

    return fd < 0 && errno == EXDEV;
}

static bool remove_entry(void *arg UNUSED, int folder, const char *name, bool is_folder)
{
    return !unlinkat(folder, name, is_folder ? AT_REMOVEDIR : 0);
}

bool tree_remove(const char *path, struct err *err)
{
    if (!unlink(path) || errno == ENOENT)
        return true;

    int fd = errno == EISDIR ? open_plain(path, O_RDONLY | O_DIRECTORY) : -1;
    if (fd >= 0 && walk_inside(fd, remove_entry, NULL) && !rmdir(path))
        return true;
    if (errno == EBUSY || errno == EXDEV)
        return err_set(err, ERR_RETRY, "remove %s: something is mounted there; unmount it", path);
    return err_errno(err, "remove %s", path);
}

static bool count_entry(void *arg, int folder, const char *name, bool is_folder)
{
    struct tree_size *total = arg;
    struct stat status;

    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW))
        return false;
    /* Each link to a file pays its share. */
    total->bytes +=
        status.st_blocks * 512 / (is_folder || !status.st_nlink ? 1 : (int64_t)status.st_nlink);
    total->inodes++;
    return true;
}

struct tree_size tree_measure(const char *path)
{
    int fd = open_plain(path, O_RDONLY | O_DIRECTORY);
    struct tree_size total = {.inodes = fd >= 0};

    if (fd >= 0)
        walk_inside(fd, count_entry, &total);
    return total;
}

int64_t tree_usage(const char *path)
{
    return tree_measure(path).bytes;
}

struct grant {
    gid_t group;
    bool read_only;
};

static mode_t granted_bits(bool read_only, bool is_folder)
{
    return (read_only ? 0440 : 0660) | (is_folder ? S_ISGID | 0110 : 0);
}

/* Through a descriptor, so that a link put in the file's place meanwhile changes nothing else. */
static bool give_entry(void *arg, int folder, const char *name, bool is_folder UNUSED)
{
    const struct grant *grant = arg;
    AUTO_FD int fd = open_strictly(folder, name, O_PATH | O_NOFOLLOW, RESOLVE_NO_XDEV);
    struct stat status;
    SCRATCH;

    if (fd < 0 || fstat(fd, &status) || fchownat(fd, "", -1, grant->group, AT_EMPTY_PATH))
        return false;
    return S_ISLNK(status.st_mode) ||
           !chmod(scratch_printf("/proc/self/fd/%d", fd),
                  (status.st_mode & 07777) |
                      granted_bits(grant->read_only, S_ISDIR(status.st_mode)));
}

bool tree_give_to_group(const char *path, int64_t group, bool read_only, struct err *err)
{
    struct grant grant = {group, read_only};
    AUTO_FD int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = root < 0 ? -1 : openat(root, ".", O_RDONLY | O_CLOEXEC);

    /* The root comes last, so that it tells whether the rest was done. */
    return (fd >= 0 && (walk_inside(fd, give_entry, &grant) || errno == EBUSY) &&
            give_entry(&grant, root, ".", true)) ||
           err_errno(err, "give %s to the pod's fsGroup", path);
}

bool tree_root_has_group(const char *path, int64_t group, bool read_only)
{
    mode_t bits = granted_bits(read_only, true);
    struct stat status;

    return !stat(path, &status) && status.st_gid == group && (status.st_mode & bits) == bits;
}

static const char *resolve(const char *path)
{
    char *resolved = realpath(path, NULL);
    const char *copy = resolved ? scratch_strdup(resolved) : NULL;

    free(resolved);
    return copy;
}

/* The part of a resolved path below `root`, or NULL. */
static const char *below(const char *root, const char *path)
{
    size_t len = text_eq(root, "/") ? 0 : strlen(root);

    if (text_eq(path, root))
        return ".";
    return !strncmp(path, root, len) && path[len] == '/' ? path + len + 1 : NULL;
}

static bool make_like_root(int root, const char *parent_path, const char *name)
{
    AUTO_FD int parent = open_strictly(root, parent_path, O_PATH | O_DIRECTORY, 0);
    struct stat status;

    if (parent < 0 || fstat(root, &status))
        return false;
    if (mkdirat(parent, name, 0700))
        return errno == EEXIST;

    AUTO_FD int made = open_strictly(parent, name, O_RDONLY | O_DIRECTORY, 0);
    return made >= 0 && !fchmod(made, status.st_mode & 07777);
}

/* Links are resolved by name, which may race. What comes of it is then opened with no link allowed,
 * so the worst that a race brings is a failure. */
int tree_open_inside(const char *root, const char *path, struct err *err)
{
    const char *base = resolve(root), *reached = ".", *rest = path;
    AUTO_FD int folder = base ? open(base, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    bool inside = tree_stays_inside(path), found = folder >= 0;

    for (const char *step; inside && found && (step = text_next(&rest, '/'));) {
        const char *next = scratch_printf("%s/%s/%s", base, reached, step);
        const char *resolved = resolve(next);

        if (!resolved && errno == ENOENT && make_like_root(folder, reached, step))
            resolved = resolve(next);
        found = resolved;
        inside = !resolved || (reached = below(base, resolved));
    }
    if (!inside) {
        (void)err_set(err, ERR_INVALID, "\"%s\" leads out of the volume", path);
        return -1;
    }

    int fd = found ? open_strictly(folder, reached, O_PATH, 0) : -1;
    if (fd < 0)
        (void)err_errno(err, "open \"%s\"", path);
    return fd;
}

bool tree_unmount(const char *path, struct err *err)
{
    while (tree_is_mount(path)) {
        /* Or the mounts inside a bound folder would go in the original too. */
        mount(NULL, path, NULL, MS_REC | MS_PRIVATE, NULL);
        if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW))
            return err_errno(err, "unmount %s", path);
    }
    return true;
}
