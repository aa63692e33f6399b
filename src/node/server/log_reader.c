#include "node/server/log_reader.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/int.h"
#include "node/container/log_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK = 16 << 10,
    BLOCKS_AT_ONCE = 16,
    FRACTION_DIGITS = 9
};

struct log_reader {
    char *path;
    struct log_query query;
    int fd;
    struct buf unparsed;
    bool inside_line; /* the runtime splits long ones */
};

struct log_reader *log_reader_new(const char *path, const struct log_query *query)
{
    return NEW_WITH(struct log_reader, xstrdup(path), *query, -1);
}

void log_reader_free(struct log_reader *reader)
{
    file_close(&reader->fd);
    buf_free(&reader->unparsed);
    free(reader->path);
    free(reader);
}

static int open_part(const json_t *parts, size_t index)
{
    return open(js_str(json_array_get(parts, index), ""), O_RDONLY | O_CLOEXEC);
}

/* Goes back over `*newlines` of them, and stops after the last. False at the start of the file. */
static bool seek_back(int fd, int64_t *newlines)
{
    char block[BLOCK];

    for (off_t end = lseek(fd, 0, SEEK_END); end > 0; end -= BLOCK) {
        off_t start = int_max(end - BLOCK, 0);
        ssize_t len = pread(fd, block, end - start, start);

        for (const char *at; len > 0 && (at = memrchr(block, '\n', len)); len = at - block)
            if (--*newlines < 0)
                return lseek(fd, start + (at - block) + 1, SEEK_SET) >= 0;
    }
    lseek(fd, 0, SEEK_SET);
    return false;
}

static void open_first(struct log_reader *reader)
{
    const json_t *parts = log_files_list(reader->path);
    int64_t newlines = reader->query.tail_lines;

    for (size_t i = json_array_size(parts); i--;) {
        int fd = open_part(parts, i);

        if (fd < 0)
            continue;
        file_close(&reader->fd);
        reader->fd = fd;
        if (reader->query.tail_lines >= 0 && seek_back(fd, &newlines))
            return;
    }
}

/* The part after the open one, once it has content: until then the runtime may write to the old. */
static int open_next(const struct log_reader *reader)
{
    const json_t *parts = log_files_list(reader->path);
    struct stat own = {0}, other;
    size_t next = 0; /* the oldest, if the open one has been removed */

    fstat(reader->fd, &own);
    JS_EACH (part, parts)
        if (!stat(js_str(part, ""), &other) && other.st_ino == own.st_ino)
            next = part_index + 1;

    int fd = open_part(parts, next);
    /* After a rotation in between, that name is of a later part. */
    if (fd >= 0 &&
        (fstat(fd, &other) || !other.st_size || !json_equal(parts, log_files_list(reader->path)))) {
        close(fd);
        return -1;
    }
    return fd;
}

/* With all nine digits of its fraction. */
static void add_timestamp(struct buf *out, const char *stamp)
{
    size_t whole = strlen("2006-01-02T15:04:05");
    const char *fraction = stamp + whole + (stamp[whole] == '.');
    int digits = (int)int_min(strspn(fraction, "0123456789"), FRACTION_DIGITS);

    buf_printf(out, "%.*s.%.*s%.*s%s ", (int)whole, stamp, digits, fraction,
               FRACTION_DIGITS - digits, "000000000", fraction + digits);
}

/* "TIME STREAM TAGS CONTENT", where the tag P says that the line goes on. `end` is at its newline.
 */
static void add_entry(struct log_reader *reader, char *line, const char *end, struct buf *out)
{
    const char *fields[3];

    for (size_t i = 0; i < COUNT(fields); i++) {
        char *space = memchr(line, ' ', end - line);

        if (!space)
            return;
        *space = '\0';
        fields[i] = line;
        line = space + 1;
    }

    int64_t time = reader->query.since || reader->query.timestamps ? clock_parse(fields[0]) : 0;
    if (time < reader->query.since)
        return;
    if (reader->query.timestamps && time && !reader->inside_line)
        add_timestamp(out, fields[0]);
    reader->inside_line = *fields[2] == 'P';
    buf_add(out, line, end - line + !reader->inside_line);
}

static bool read_block(struct log_reader *reader, struct buf *out)
{
    char block[BLOCK];
    ssize_t len = read(reader->fd, block, sizeof block);

    if (len <= 0)
        return false;
    buf_add(&reader->unparsed, block, len);

    char *line = reader->unparsed.data, *last = line + reader->unparsed.len;
    for (char *end = last - len; (end = memchr(end, '\n', last - end)); line = ++end)
        add_entry(reader, line, end, out);
    buf_consume(&reader->unparsed, line - reader->unparsed.data);
    return true;
}

static bool advance(struct log_reader *reader, struct buf *out)
{
    if (read_block(reader, out))
        return true;

    int next = open_next(reader);
    if (next < 0)
        return false;
    if (read_block(reader, out)) {
        close(next);
        return true;
    }
    close(reader->fd);
    reader->fd = next;
    buf_free(&reader->unparsed);
    return true;
}

enum log_progress log_reader_read(struct log_reader *reader, struct buf *out)
{
    int64_t *limit = &reader->query.limit_bytes;
    size_t before = out->len;
    bool has_more = true;

    if (reader->fd < 0)
        open_first(reader);
    if (reader->fd < 0)
        return LOG_MISSING;
    for (unsigned i = 0; has_more && i < BLOCKS_AT_ONCE; i++)
        has_more = advance(reader, out);
    if (*limit >= 0 && (int64_t)(out->len - before) >= *limit) {
        buf_truncate(out, before + *limit);
        return LOG_AT_LIMIT;
    }
    if (*limit >= 0)
        *limit -= (int64_t)(out->len - before);
    return has_more ? LOG_HAS_MORE : LOG_CAUGHT_UP;
}
