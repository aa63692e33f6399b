#include "inspect/log_files.h"

#include "base/file.h"
#include "base/int.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK = 64 << 10,
    MAX_FILES = 256,
    LOOK_EVERY_MS = 200,
};

/* They stay open, so that a rotation meanwhile loses and repeats nothing. The newest is first. */
struct files {
    int fds[MAX_FILES];
    size_t count;
};

static void close_files(struct files *files)
{
    while (files->count)
        close(files->fds[--files->count]);
}

static bool is_same_file(int a, int b)
{
    struct stat first, second;

    return !fstat(a, &first) && !fstat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool add_file(struct files *files, const char *path, struct err *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;

    if (fd < 0)
        return errno == ENOENT || err_errno(err, "read %s", path);
    if (fstat(fd, &status) || !S_ISREG(status.st_mode)) {
        close(fd);
        return err_set(err, ERR_INVALID, "%s is not a regular file", path);
    }
    if (files->count == MAX_FILES || (files->count && is_same_file(files->fds[0], fd)))
        close(fd);
    else
        files->fds[files->count++] = fd;
    return true;
}

/* sublet renames NAME.log to NAME.log.1, and the API server renames it to NAME-TIME.log. */
static bool is_rotated(const char *other, const char *name)
{
    const char *suffix = strrchr(name, '.') ? strrchr(name, '.') : strchr(name, '\0');
    const char *stem = scratch_printf("%.*s-", (int)(suffix - name), name);

    return text_eq(other, scratch_printf("%s.1", name)) ||
           (text_starts(other, stem) && isdigit((unsigned char)other[strlen(stem)]) &&
            text_ends(other, suffix));
}

static bool open_files(struct files *files, const char *path, struct err *err)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *folder = slash ? scratch_strndup(path, name - path) : "./";
    const char **names = add_file(files, path, err) ? file_list(folder, err) : NULL;
    size_t count = 0;

    while (names && names[count])
        count++;
    while (count--)
        if (is_rotated(names[count], name) &&
            !add_file(files, scratch_printf("%s%s", folder, names[count]), err))
            return false;
    return names && (files->count || err_set(err, ERR_NOT_FOUND, "there is no %s", path));
}

/* Goes to the start of the last `*lines` lines, and leaves how many more are wanted. */
static void seek_tail(int fd, int64_t *lines, bool is_end_of_log)
{
    off_t end = lseek(fd, 0, SEEK_END), at = end;
    char *block = scratch_alloc(BLOCK);

    while (*lines && at > 0) {
        off_t start = int_max(at - BLOCK, 0);

        if (pread(fd, block, at - start, start) != at - start)
            break;
        for (; at > start; at--) {
            /* The log's last newline starts no line. */
            if (block[at - start - 1] == '\n' && !(is_end_of_log && at == end) && !--*lines)
                break;
        }
    }
    lseek(fd, at, SEEK_SET);
}

static bool copy_rest(int fd, int out, struct err *err)
{
    SCRATCH;
    char *block = scratch_alloc(BLOCK);
    ssize_t got;

    while ((got = read(fd, block, BLOCK)) > 0)
        if (!file_write_all(out, block, got))
            return err_errno(err, "write the log");
    return !got || err_errno(err, "read the log");
}

/* False once the lifeline has ended. */
static bool wait_a_moment(int lifeline)
{
    char ignored[256];

    return poll(&(struct pollfd){lifeline, POLLIN}, 1, LOOK_EVERY_MS) <= 0 ||
           read(lifeline, ignored, sizeof ignored) > 0;
}

static bool follow(const struct log_files *log, int *fd, int out, struct err *err)
{
    while (wait_a_moment(log->lifeline)) {
        /* Opened first, so that the old file has its last line by the time it is read. */
        AUTO_FD int newest = open(log->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        if (!copy_rest(*fd, out, err))
            return false;
        if (newest >= 0 && !is_same_file(*fd, newest)) {
            int old = *fd;

            *fd = newest;
            newest = old;
        }
    }
    return copy_rest(*fd, out, err);
}

bool log_files_copy(const struct log_files *log, int out, struct err *err)
{
    __attribute__((cleanup(close_files))) struct files files = {0};
    int64_t lines = log->tail;
    bool is_end_of_log = true;

    if (!open_files(&files, log->path, err))
        return false;
    for (size_t i = 0; log->tail >= 0 && i < files.count; i++) {
        bool is_empty = !lseek(files.fds[i], 0, SEEK_END);

        seek_tail(files.fds[i], &lines, is_end_of_log);
        is_end_of_log &= is_empty;
    }
    for (size_t i = files.count; i--;)
        if (!copy_rest(files.fds[i], out, err))
            return false;
    return !log->follow || follow(log, &files.fds[0], out, err);
}
