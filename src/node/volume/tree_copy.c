/* Each entry is first pinned with an O_PATH descriptor, and all else goes through that, so nothing
 * that is put in its place meanwhile is ever opened. */
#include "node/volume/tree_copy.h"

#include "base/arena.h"
#include "base/file.h"
#include "base/int.h"
#include "base/map.h"
#include "node/volume/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    STRIDE = 8 << 20, /* between two looks at `cancelled` */
    MAX_ATTRIBUTE = 64 << 10,
};

struct copying {
    const atomic_bool *cancelled;
    const char *root;
    struct map linked; /* inode -> the first copy of a file that has several names */
    struct buf path;   /* of the entry at hand, below the root */
    unsigned depth;
    char *buffer; /* twice MAX_ATTRIBUTE */
};

static bool copy_entry(struct copying *self, int from, int to, const char *name);

static const char *path_of(int fd)
{
    return scratch_printf("/proc/self/fd/%d", fd);
}

static bool goes_on(const struct copying *self)
{
    errno = ECANCELED;
    return !*self->cancelled;
}

static ssize_t copy_some(const struct copying *self, int from, int to, off_t at, size_t len)
{
    off_t in = at, out = at;
    ssize_t done = copy_file_range(from, &in, to, &out, len, 0);

    if (done >= 0 || (errno != ENOSYS && errno != EINVAL && errno != EXDEV && errno != EOPNOTSUPP))
        return done;
    done = pread(from, self->buffer, int_min((int64_t)len, MAX_ATTRIBUTE), at);
    return done > 0 ? pwrite(to, self->buffer, done, at) : done;
}

/* No more than `size` bytes, or a file that keeps growing would never be done. */
static bool copy_data(const struct copying *self, int from, int to, off_t size)
{
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) < size;) {
        off_t hole = at < 0 ? -1 : lseek(from, at, SEEK_HOLE);

        if (hole < 0)
            return errno == ENXIO && !ftruncate(to, size);

        ssize_t done = copy_some(self, from, to, at, int_min(int_min(hole, size) - at, STRIDE));
        if (done < 0 || !goes_on(self))
            return false;
        at += done ? done : 1;
    }
    return !ftruncate(to, size);
}

static bool copy_file(const struct copying *self, int pinned, int folder, const char *name,
                      off_t size)
{
    AUTO_FD int from = open(path_of(pinned), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO_FD int to =
        from < 0 ? -1 : openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return to >= 0 && copy_data(self, from, to, size);
}

static bool copy_link(const struct copying *self, int pinned, int folder, const char *name)
{
    ssize_t len = readlinkat(pinned, "", self->buffer, PATH_MAX);

    return len >= 0 && !symlinkat(scratch_strndup(self->buffer, len), folder, name);
}

static bool copy_content(struct copying *self, int pinned, int to)
{
    DIR *listing = opendir(path_of(pinned));
    bool ok = listing != NULL;

    for (const struct dirent *entry; ok && (errno = 0, entry = readdir(listing));)
        ok = !tree_is_name(entry->d_name) || copy_entry(self, pinned, to, entry->d_name);

    int failure = errno == ENOENT && ok ? 0 : errno;
    if (listing)
        closedir(listing);
    errno = failure;
    return ok && !failure;
}

static bool copy_folder(struct copying *self, int pinned, int folder, const char *name)
{
    errno = ELOOP;
    if (self->depth == TREE_COPY_MAX_DEPTH || mkdirat(folder, name, 0700))
        return false;

    AUTO_FD int to = openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    self->depth++;
    bool ok = to >= 0 && copy_content(self, pinned, to);
    self->depth--;
    return ok;
}

static bool copy_attributes(const struct copying *self, const char *from, const char *to)
{
    char *names = self->buffer, *value = self->buffer + MAX_ATTRIBUTE;
    ssize_t len = listxattr(from, names, MAX_ATTRIBUTE);

    for (const char *name = names; name < names + (len > 0 ? len : 0); name += strlen(name) + 1) {
        ssize_t size = getxattr(from, name, value, MAX_ATTRIBUTE);

        if (size >= 0 && setxattr(to, name, value, size, 0) && errno != EOPNOTSUPP)
            return false;
    }
    return true;
}

/* The owner first, since changing it clears set-user-ID bits and capabilities. */
static bool copy_properties(const struct copying *self, int pinned, const struct stat *status,
                            int folder, const char *name)
{
    const struct timespec times[] = {status->st_atim, status->st_mtim};

    return !fchownat(folder, name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) &&
           (S_ISLNK(status->st_mode) ||
            (!fchmodat(folder, name, status->st_mode & 07777, 0) &&
             copy_attributes(self, path_of(pinned),
                             scratch_printf("%s/%s", path_of(folder), name)))) &&
           !utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW);
}

/* True if an earlier copy could be given this name too. */
static bool link_again(struct copying *self, const struct stat *status, int to, const char *name)
{
    /* With the time, since a deleted file's inode may be given to another. */
    const char *id = scratch_printf("%ju %jd.%ld", (uintmax_t)status->st_ino,
                                    (intmax_t)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
    struct map_entry *first = map_entry(&self->linked, id);

    if (first->value)
        return !linkat(AT_FDCWD, first->value, to, name, 0);
    first->value = xprintf("%s%s", self->root, buf_str(&self->path));
    return false;
}

static bool copy_pinned(struct copying *self, int pinned, int to, const char *name)
{
    struct stat status;
    bool made;

    if (fstat(pinned, &status))
        return false;
    if (S_ISDIR(status.st_mode))
        made = copy_folder(self, pinned, to, name);
    else if (status.st_nlink > 1 && link_again(self, &status, to, name))
        return true;
    else if (S_ISREG(status.st_mode))
        made = copy_file(self, pinned, to, name, status.st_size);
    else if (S_ISLNK(status.st_mode))
        made = copy_link(self, pinned, to, name);
    else
        made = !mknodat(to, name, (status.st_mode & S_IFMT) | 0600, status.st_rdev);
    return made && copy_properties(self, pinned, &status, to, name);
}

static bool copy_entry(struct copying *self, int from, int to, const char *name)
{
    SCRATCH;
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    size_t outer = self->path.len;

    if (!goes_on(self))
        return false;
    /* A listing may give a name twice if it is removed and made again. */
    if (!faccessat(to, name, F_OK, AT_SYMLINK_NOFOLLOW))
        return true;

    AUTO_FD int pinned = (int)syscall(SYS_openat2, from, name, &how, sizeof how);
    if (pinned < 0)
        return errno == ENOENT || errno == EXDEV;
    buf_printf(&self->path, "/%s", name);
    if (!copy_pinned(self, pinned, to, name))
        return false;
    buf_truncate(&self->path, outer);
    return true;
}

bool tree_copy(const char *from, const char *to, const atomic_bool *cancelled, struct err *err)
{
    struct copying self = {cancelled, to, .buffer = xmalloc(2 * (size_t)MAX_ATTRIBUTE)};
    AUTO_FD int source = open(from, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FD int parent = open(scratch_strndup(to, strrchr(to, '/') - to + 1), O_PATH | O_CLOEXEC);
    bool ok =
        source >= 0 && parent >= 0 && copy_pinned(&self, source, parent, strrchr(to, '/') + 1);

    /* The names inside are the volume owner's, and whoever reads of a failure may be another. */
    if (!ok && errno == ELOOP)
        (void)err_set(err, ERR_INVALID, "copy %s: it has folders more than %d deep", from,
                      TREE_COPY_MAX_DEPTH);
    else if (!ok)
        (void)err_errno(err, "copy %s", from);
    map_clear(&self.linked, free);
    buf_free(&self.path);
    free(self.buffer);
    return ok;
}
