#include "base/file.h"

#include "base/arena.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void file_close(const int *fd)
{
    int cause = errno;

    if (*fd >= 0)
        close(*fd);
    errno = cause;
}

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

const char *file_text(const char *path, size_t limit)
{
    AUTO_BUF struct buf text = {0};

    return file_read(path, limit, &text, &(struct err){0}) ? buf_scratch(&text) : "";
}

bool file_write_all(int fd, const char *bytes, size_t len)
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

static bool sync_folder_of(const char *path)
{
    SCRATCH;
    AUTO_FD int folder = open(dirname(scratch_strdup(path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return folder >= 0 && fsync(folder) == 0;
}

bool file_replace(const char *path, const void *bytes, size_t len, mode_t mode, struct err *err)
{
    SCRATCH;
    char *draft = scratch_printf("%s.XXXXXX", path);
    AUTO_FD int fd = mkostemp(draft, O_CLOEXEC);

    if (fd < 0)
        return err_errno(err, "write %s", path);
    if (fchmod(fd, mode) || !file_write_all(fd, bytes, len) || fsync(fd) || rename(draft, path)) {
        err_errno(err, "write %s", path);
        unlink(draft);
        return false;
    }
    return sync_folder_of(path) || err_errno(err, "write %s", path);
}

bool file_copy(const char *from, const char *to, struct err *err)
{
    bool to_stdout = !strcmp(to, "-");
    AUTO_FD int source = strcmp(from, "-") ? open(from, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    char chunk[32 << 10];
    ssize_t got;

    if (source < 0)
        return err_errno(err, "read %s", from);

    AUTO_FD int target =
        to_stdout ? dup(STDOUT_FILENO) : open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (target < 0)
        return err_errno(err, "write %s", to);
    while ((got = TEMP_FAILURE_RETRY(read(source, chunk, sizeof chunk))) > 0)
        if (!file_write_all(target, chunk, got))
            return err_errno(err, "write %s", to);
    if (got < 0)
        return err_errno(err, "read %s", from);
    return to_stdout || !fsync(target) || err_errno(err, "write %s", to);
}

bool file_move(const char *from, const char *to, struct err *err)
{
    return (rename(from, to) == 0 && sync_folder_of(to)) || err_errno(err, "write %s", to);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

bool file_remove_tree(const char *path)
{
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

const char **file_list(const char *folder, struct err *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);

    if (count < 0) {
        err_errno(err, "list %s", folder);
        return NULL;
    }

    const char **names = scratch_alloc((count + 1) * sizeof *names);
    for (int i = 0; i < count; i++) {
        names[i] = scratch_strdup(entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return names;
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
