#include "node/container/env_file.h"

#include "base/file.h"
#include "node/background_task.h"
#include "node/volume/pod_folder.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BLANKS " \t"

enum {
    MAX_FILE = 1 << 20
};

static const char *malformed(const char *text, const char *at, const char *why, struct err *err)
{
    size_t line = 1;

    for (; text < at; text++)
        line += *text == '\n';
    return err_null(err, ERR_INVALID, "line %zu: %s", line, why);
}

const char *env_file_value(const char *text, const char *key, struct err *err)
{
    text = text_replace(text, "\r\n", "\n");
    for (const char *at = text; *(at += strspn(at, BLANKS "\n")); at += strcspn(at, "\n")) {
        size_t len = strcspn(at, "=\n");

        if (*at == '#')
            continue;
        if (!len || at[len] != '=' || strchr(BLANKS, at[len - 1]))
            return malformed(text, at, "expected KEY='VALUE'", err);

        bool is_wanted = len == strlen(key) && text_starts(at, key);
        const char *value = at + len + 1, *end = value;

        /* As in a shell, a blank after the sign ends an empty value. */
        if (!strspn(value, BLANKS)) {
            if (*value != '\'' || !(end = strchr(++value, '\'')))
                return malformed(text, at, "the value must be in single quotes", err);
            at = end + 1 + strspn(end + 1, BLANKS);
            if (!strchr("#\n", *at))
                return malformed(text, at, "only a comment may follow the value", err);
        }
        if (is_wanted)
            return scratch_strndup(value, end - value);
    }
    return "";
}

const char *env_file_key(const json_t *reference)
{
    return js_dump(js_pick(reference, "volumeName path key"));
}

/* A container owns the volume. So links stay inside it, and a pipe or a device is never opened. */
static const char *read_inside(const char *volume, const char *path, struct err *err)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_XDEV};
    AUTO_FD int root = open(volume, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int fd = root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    AUTO_BUF struct buf text = {0};
    struct stat status;

    if (fd < 0 || fstat(fd, &status)) {
        (void)err_errno(err, "open");
        return NULL;
    }
    if (!S_ISREG(status.st_mode) || status.st_size > MAX_FILE)
        return err_null(err, ERR_INVALID, "it must be a regular file of at most 1 MiB");
    if (!file_read(scratch_printf("/proc/self/fd/%d", fd), MAX_FILE, &text, err))
        return NULL;
    return strlen(buf_str(&text)) == text.len ? buf_scratch(&text)
                                              : err_null(err, ERR_INVALID, "it is not text");
}

/* As for upstream's kubelet, an empty value is one that does not exist. */
static json_t *read_value(const char *folder, const json_t *reference, struct err *err)
{
    const char *key = js_str(reference, "key");
    const char *text = read_inside(pod_folder_volume(folder, js_str(reference, "volumeName")),
                                   js_str(reference, "path"), err);
    const char *value = text ? env_file_value(text, key, err) : NULL;

    if (!value)
        return NULL;
    if (!*value)
        return err_null(err, ERR_NOT_FOUND, "key \"%s\" not found", key);

    json_t *string = json_string(value);
    return string ? string : err_null(err, ERR_INVALID, "the value of %s is not text", key);
}

json_t *env_files_read(const json_t *order)
{
    json_t *values = json_object();

    JS_EACH (reference, js_get(order, "references")) {
        struct err err = {0};
        json_t *value = read_value(js_str(order, "folder"), reference, &err);

        if (value) {
            json_object_set(values, env_file_key(reference), value);
        } else if (err.kind != ERR_NOT_FOUND || !js_bool(reference, "optional")) {
            (void)err_wrap(&err, "env file \"%s\" in volume \"%s\"", js_str(reference, "path"),
                           js_str(reference, "volumeName"));
            return background_task_failure(&err);
        }
    }
    return json_pack("{so}", "values", values);
}
