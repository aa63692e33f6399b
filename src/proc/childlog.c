#include "proc/childlog.h"

#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_CAUSE = 400
};

static void append(const struct childlog *log, const char *bytes, size_t len)
{
    struct stat status;

    if (!stat(log->path, &status) && status.st_size + len > log->limit &&
        rename(log->path, scratch_printf("%s.1", log->path)))
        return;

    int fd = open(log->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0) {
        (void)!write(fd, bytes, len);
        close(fd);
    }
}

/* Kubernetes programs start a line with a level, a date and a source: "F0102 ... file.go:1] ". */
static const char *without_header(const char *line)
{
    const char *end = strstr(line, "] ");

    return end && isupper((unsigned char)line[0]) && isdigit((unsigned char)line[1]) ? end + 2
                                                                                     : line;
}

/* The first fatal line wins, since usage text or a stack trace follows it; else the last line. */
static void consider(struct childlog *log, const char *line)
{
    const char *message = without_header(line);

    if (log->cause_is_fatal || !*message)
        return;
    log->cause_is_fatal = (message != line && line[0] == 'F') || text_starts(line, "Error: ") ||
                          text_starts(line, "panic: ") ||
                          text_starts(message, "\"command failed\"");
    xreplace(&log->cause, text_cut(message, MAX_CAUSE));
}

void childlog_add(struct childlog *log, const char *bytes, size_t len)
{
    SCRATCH;

    append(log, bytes, len);
    for (const char *end = bytes + len; bytes < end;) {
        const char *newline = memchr(bytes, '\n', end - bytes);

        if (log->line.len < MAX_CAUSE)
            buf_add(&log->line, bytes, (newline ? newline : end) - bytes);
        if (!newline)
            break;
        consider(log, buf_str(&log->line));
        buf_free(&log->line);
        bytes = newline + 1;
    }
}

void childlog_reset(struct childlog *log)
{
    buf_free(&log->line);
    xreplace(&log->cause, NULL);
    log->cause_is_fatal = false;
}
