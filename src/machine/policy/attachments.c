#include "machine/policy/attachments.h"

#include "base/file.h"
#include "net/loop.h"

#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_RESULT = 1 << 20
};

struct attachments_watch {
    struct event *event;
    void (*on_change)(void *arg);
    void *arg;
};

static const char *argument(const json_t *result, const char *name)
{
    JS_EACH (pair, js_get(result, "cniArgs"))
        if (js_is(json_array_get(pair, 0), "", name))
            return js_str(json_array_get(pair, 1), "");
    return "";
}

static json_t *read_result(const char *path)
{
    AUTO_BUF struct buf text = {0};
    struct err err;
    const json_t *result =
        file_read(path, MAX_RESULT, &text, &err) ? js_parse(buf_str(&text), text.len, NULL) : NULL;

    if (!js_is(result, "ifName", "eth0") || !*argument(result, "K8S_POD_UID"))
        return NULL;

    json_t *attachment =
        json_pack("{ss ss ss}", "namespace", argument(result, "K8S_POD_NAMESPACE"), "name",
                  argument(result, "K8S_POD_NAME"), "uid", argument(result, "K8S_POD_UID"));
    JS_EACH (address, js_select(result, "result.ips[].address")) {
        const char *with_prefix = js_str(address, "");

        js_append(attachment, "addresses",
                  js_string(scratch_strndup(with_prefix, strcspn(with_prefix, "/"))));
    }
    return attachment;
}

json_t *attachments_read(const char *folder)
{
    json_t *attachments = json_array();
    struct timespec uptime;
    struct err err;

    clock_gettime(CLOCK_BOOTTIME, &uptime);
    for (const char **name = file_list(folder, &err); name && *name; name++) {
        const char *path = scratch_printf("%s/%s", folder, *name);
        json_t *attachment = read_result(path);
        struct stat status;

        if (!attachment || stat(path, &status) || status.st_mtime < time(NULL) - uptime.tv_sec)
            continue;
        js_set_str(
            attachment, "written",
            scratch_printf("%020lld.%09ld", (long long)status.st_mtime, status.st_mtim.tv_nsec));
        json_array_append(attachments, attachment);
    }
    js_sort_by(attachments, "written");
    return attachments;
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *arg)
{
    SCRATCH;
    const struct attachments_watch *watch = arg;
    char events[4096];

    if (read(fd, events, sizeof events) > 0)
        watch->on_change(watch->arg);
}

struct attachments_watch *attachments_watch(const char *folder, void (*on_change)(void *arg),
                                            void *arg, struct err *err)
{
    if (!file_make_dirs(folder, 0700, err))
        return NULL;

    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0 || inotify_add_watch(fd, folder, IN_CLOSE_WRITE | IN_MOVED_TO | IN_DELETE) < 0) {
        file_close(&fd);
        err_errno(err, "watch %s", folder);
        return NULL;
    }

    struct attachments_watch *watch = NEW(struct attachments_watch);
    *watch = (struct attachments_watch){
        event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_readable, watch), on_change, arg};
    event_add(watch->event, NULL);
    return watch;
}

void attachments_unwatch(struct attachments_watch *watch)
{
    if (!watch)
        return;

    int fd = event_get_fd(watch->event);
    event_free(watch->event);
    close(fd);
    free(watch);
}
