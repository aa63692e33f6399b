#include "node/container/termination_message.h"

#include "base/buf.h"
#include "base/file.h"
#include "base/int.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_FILE_BYTES = 4096,
    MAX_LOG_BYTES = 2048,
    MAX_LOG_LINES = 80,
    LOG_WINDOW = 64 << 10
};

static const char *file_end(const char *path, int64_t limit, bool *is_cut)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    char *text = scratch_alloc(limit + 1);
    struct stat about;

    if (fd >= 0 && !fstat(fd, &about) && S_ISREG(about.st_mode)) {
        *is_cut = about.st_size > limit;
        if (pread(fd, text, limit, int_max(about.st_size - limit, 0)) < 0)
            *text = '\0';
    }
    return text;
}

/* Each line is "TIME STREAM TAG TEXT", where the tag P says that the text goes on in the next. */
static const char *log_end(const char *path)
{
    AUTO_BUF struct buf out = {0};
    bool is_cut = false;
    const char *rest = file_end(path, LOG_WINDOW, &is_cut);
    json_t *lines = json_array();

    if (is_cut)
        text_next(&rest, '\n');
    for (const char *line; (line = text_next(&rest, '\n'));)
        js_add_str(lines, line);
    JS_EACH (line, lines) {
        const char *stream = strchr(js_str(line, ""), ' ');
        const char *tag = stream ? strchr(stream + 1, ' ') : NULL;
        const char *text = tag ? strchr(tag + 1, ' ') : NULL;

        if (text && json_array_size(lines) - line_index <= MAX_LOG_LINES)
            buf_printf(&out, "%s%s", text + 1, tag[1] == 'P' ? "" : "\n");
    }
    return buf_scratch(&out) + int_max((int64_t)out.len - MAX_LOG_BYTES, 0);
}

const char *termination_message(const json_t *container)
{
    const json_t *annotations = js_get(container, "annotations");
    const json_t *mount =
        js_find(js_get(container, "mounts"), "container_path",
                js_str(json_object_get(annotations, ANNOTATION_MESSAGE_PATH), ""));
    const char *own = js_str(container, "message");
    const char *words =
        mount ? file_end(js_str(mount, "host_path"), MAX_FILE_BYTES, &(bool){0}) : "";

    if (!*words && js_int(container, "exit_code") &&
        js_is(json_object_get(annotations, ANNOTATION_MESSAGE_POLICY), "", "FallbackToLogsOnError"))
        words = log_end(js_str(container, "log_path"));
    return *own || *words ? scratch_printf("%s%s%s", own, *own && *words ? ": " : "", words) : NULL;
}
