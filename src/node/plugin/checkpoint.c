#include "node/plugin/checkpoint.h"

#include "base/file.h"
#include "base/log.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define RETRY_DELAY (10 * SECOND)

enum {
    MAX_BYTES = 64 << 20
};

json_t *checkpoint_read(const char *path, struct err *err)
{
    AUTO_BUF struct buf text = {0};

    if (!file_read(path, MAX_BYTES, &text, err))
        return err->kind == ERR_NOT_FOUND ? json_object() : NULL;

    json_t *value = js_parse(buf_str(&text), text.len, NULL);
    return json_is_object(value)
               ? value
               : err_null(err, ERR_INVALID, "%s is damaged; drain the node, and remove that file",
                          path);
}

bool checkpoint_write(const char *path, const json_t *value, struct err *err)
{
    const char *text = js_dump(value);

    if (json_object_size(value))
        return file_replace(path, text, strlen(text), 0600, err);
    return !unlink(path) || errno == ENOENT || err_errno(err, "remove %s", path);
}

static json_t *write_out(const json_t *order)
{
    struct err err;

    return checkpoint_write(js_str(order, "path"), js_get(order, "value"), &err)
               ? NULL
               : background_task_failure(&err);
}

static void flush(void *arg);

static void on_written(void *arg, json_t *failure)
{
    struct checkpoint *checkpoint = arg;

    if (failure && !checkpoint->problem)
        log_warn("%s", js_str(failure, "error"));
    xreplace(&checkpoint->problem, failure ? js_str(failure, "error") : NULL);
    if (failure) {
        checkpoint->is_dirty = true;
        timer_start(&checkpoint->retry, RETRY_DELAY);
    } else {
        flush(checkpoint);
    }
    if (checkpoint->on_written)
        checkpoint->on_written(checkpoint->arg);
}

static void flush(void *arg)
{
    struct checkpoint *checkpoint = arg;

    if (!checkpoint->is_dirty || checkpoint->task.running)
        return;
    checkpoint->is_dirty = false;
    background_task_start(&checkpoint->task, write_out,
                          json_pack("{so so}", "path", js_string(checkpoint->path), "value",
                                    checkpoint_get(checkpoint)),
                          on_written, checkpoint);
}

json_t *checkpoint_get(const struct checkpoint *checkpoint)
{
    return js_parse_text(checkpoint->text);
}

void checkpoint_set(struct checkpoint *checkpoint, const json_t *value)
{
    const char *text = js_dump(value);

    if (text_eq(text, checkpoint->text))
        return;
    xreplace(&checkpoint->text, text);
    checkpoint->is_dirty = true;
    flush(checkpoint);
}

bool checkpoint_is_on_disk(const struct checkpoint *checkpoint)
{
    return !checkpoint->is_dirty && !checkpoint->task.running;
}

bool checkpoint_open(struct checkpoint *checkpoint, const char *path, struct err *err)
{
    const json_t *value = checkpoint_read(path, err);

    checkpoint->path = xstrdup(path);
    checkpoint->text = xstrdup(js_dump(value));
    checkpoint->retry = (struct timer){flush, checkpoint};
    return value;
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    background_task_abandon(&checkpoint->task);
    timer_stop(&checkpoint->retry);
    free(checkpoint->path);
    free(checkpoint->text);
    free(checkpoint->problem);
}
