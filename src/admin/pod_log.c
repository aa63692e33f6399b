#include "admin/pod_log.h"

#include "admin/lifecycle.h"
#include "base/file.h"
#include "contract/own_objects.h"
#include "net/loop.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

struct reading {
    struct kube_call *call;
    struct err *err;
    bool ok;
};

static void on_line(void *arg, struct span line)
{
    struct reading *reading = arg;

    if (file_write_all(STDOUT_FILENO, scratch_printf("%.*s\n", (int)line.len, line.start),
                       strnlen(line.start, line.len) + 1))
        return;
    err_errno(reading->err, "write the log");
    kube_cancel(reading->call);
    loop_stop();
}

static void on_done(void *arg, const struct kube_reply *reply)
{
    struct reading *reading = arg;

    reading->ok =
        kube_ok(reply) || err_set(reading->err, ERR_FAILED, "read the log: %s", reply->message);
    loop_stop();
}

static bool has_run(const json_t *status)
{
    return js_get(status, "state.running") || js_get(status, "state.terminated") ||
           js_get(status, "lastState.terminated");
}

static const char *choose_container(const json_t *pod)
{
    if (has_run(js_find(js_get(pod, "status.containerStatuses"), "name", OWN_NAME)))
        return OWN_NAME;
    JS_EACH (status, js_get(pod, "status.initContainerStatuses"))
        if (js_int(status, "state.terminated.exitCode") ||
            js_int(status, "lastState.terminated.exitCode"))
            return js_str(status, "name");
    return NULL;
}

bool pod_log_print(struct session *session, const struct pod_log *log, struct err *err)
{
    const char *container = choose_container(log->pod);
    const char *cause = diagnosis_of_pod(log->pod).message;
    struct reading reading = {.err = err};

    if (!container)
        return err_set(err, ERR_FAILED, "pod %s has no log yet: %s", obj_key(log->pod),
                       cause ? cause : "it is still starting");

    const char *path =
        scratch_printf("%s?container=%s&follow=%s&previous=%s%s",
                       resource_path(&RES_PODS, obj_namespace(log->pod), obj_name(log->pod), "log"),
                       text_url_escape(container), log->follow ? "true" : "false",
                       log->previous ? "true" : "false",
                       log->tail < 0 ? "" : scratch_printf("&tailLines=%" PRId64, log->tail));
    reading.call = kube_send(
        session->client,
        &(struct kube_request){.path = path,
                               .accept = "*/*",
                               .timeout = log->follow ? POD_LOG_FOLLOW_TIMEOUT : session->timeout,
                               .on_line = on_line,
                               .on_done = on_done,
                               .arg = &reading});
    loop_run();
    return reading.ok;
}
