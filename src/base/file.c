#include "base/file.h"

#include "base/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_fd(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

#define AUTO_FD __attribute__((cleanup(close_fd)))

bool file_read(const char *path, size_t limit, struct buf *out, struct err *err)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    char chunk[4096];

    if (fd < 0)
        return err_errno(err, "read %s", path);
    for (size_t total = 0; total <= limit;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));

        if (got < 0)
            return err_errno(err, "read %s", path);
        buf_add(out, chunk, got);
        if (got == 0)
            return true;
        total += got;
    }
    return err_set(err, ERR_INVALID, "read %s: larger than the limit of %zu bytes", path, limit);
}

static bool write_all(int fd, const char *bytes, size_t len)
{
    while (len) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes, len));

        if (written < 0)
            return false;
        bytes += written;
        len -= written;
    }
    return true;
}

bool file_replace(const char *path, const void *bytes, size_t len, mode_t mode, struct err *err)
{
    SCRATCH;
    char *draft = scratch_printf("%s.XXXXXX", path);
    AUTO_FD int fd = mkostemp(draft, O_CLOEXEC);

    if (fd < 0)
        return err_errno(err, "write %s", path);
    if (fchmod(fd, mode) || !write_all(fd, bytes, len) || fsync(fd) || rename(draft, path)) {
        err_errno(err, "write %s", path);
        unlink(draft);
        return false;
    }

    AUTO_FD int folder = open(dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (folder >= 0 && fsync(folder) == 0) || err_errno(err, "write %s", path);
}

bool file_make_dirs(const char *path, mode_t mode, struct err *err)
{
    SCRATCH;
    struct stat status;

    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');

        const char *folder = scratch_strndup(path, end - path);
        if (mkdir(folder, mode) && errno != EEXIST)
            return err_errno(err, "create folder %s", folder);
    }
    if (stat(path, &status) || !S_ISDIR(status.st_mode))
        return err_set(err, ERR_INVALID, "%s is not a folder", path);
    return true;
}
