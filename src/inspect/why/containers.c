/* The containers of a pod that has a node, with those that the host has added to its copy. */
#include "inspect/why/inquiry.h"
#include "model/pod.h"

#include <inttypes.h>
#include <string.h>

#define STARTING "ContainerCreating PodInitializing"
#define SETUP_EVENTS "FailedMount FailedAttachVolume FailedCreatePodSandBox NetworkNotReady"

struct container {
    struct inquiry *inquiry;
    const json_t *pod, *warnings;
    const json_t *spec, *status;
    const char *title;
    bool is_hosts;
};

/* The latest Event about this container whose message starts so. */
static const char *event_message(const struct container *it, const char *start)
{
    const char *tail = scratch_printf("{%s}", js_str(it->status, "name"));

    JS_EACH (event, it->warnings)
        if (text_ends(js_str(event, "involvedObject.fieldPath"), tail) &&
            text_starts(js_str(event, "message"), start))
            return js_str(event, "message");
    return NULL;
}

static const char *trimmed(const char *text)
{
    size_t len = strlen(text);

    while (len && strchr(": \n", text[len - 1]))
        len--;
    return scratch_strndup(text, len);
}

static void blame(const struct container *it, const char *reason, const char *what,
                  const char *detail, const char *remedy)
{
    inquiry_cause(it->inquiry, it->pod, reason,
                  trimmed(scratch_printf("%s %s: %s", it->title, what, detail ? detail : "")),
                  it->is_hosts ? "ask the host's administrator" : remedy);
}

static const char *read_its_log(const struct container *it)
{
    return scratch_printf("read its log: kubectl -n %s logs %s -c %s", obj_namespace(it->pod),
                          obj_name(it->pod), js_str(it->status, "name"));
}

static void explain_exit(const struct container *it, const json_t *exit)
{
    const char *reason = js_str(exit, "reason"), *probe = event_message(it, "Liveness probe");
    const char *limit = js_str(it->spec, "resources.limits.memory");
    int64_t code = js_int(exit, "exitCode");

    if (!probe && js_int(it->status, "restartCount"))
        probe = event_message(it, "Startup probe");
    if (text_eq(reason, "OOMKilled"))
        blame(it, reason, "ran out of memory",
              *limit ? scratch_printf("its limit is %s", limit) : "", NULL);
    else if (text_among(reason, "StartError ContainerCannotRun"))
        blame(it, reason, "cannot start", js_str(exit, "message"), NULL);
    else if (probe)
        blame(it, "ProbeFailed", "keeps being stopped", probe, NULL);
    else if (!code)
        blame(it, "Exited", "ends without an error, and so is started again and again", NULL,
              "run a program that stays in the foreground, or make it a Job");
    else
        blame(it, "Crashed", scratch_printf("exits with code %" PRId64, code),
              js_str(exit, "message"), read_its_log(it));
}

static void explain_waiting(const struct container *it, const json_t *waiting)
{
    const char *reason = js_str(waiting, "reason"), *message = js_str(waiting, "message");
    const char *pull = event_message(it, "Failed to pull");
    const json_t *last = js_get(it->status, "lastState.terminated");

    if (text_eq(reason, "CrashLoopBackOff") && last)
        explain_exit(it, last);
    else if (text_among(reason, "ErrImagePull ImagePullBackOff"))
        blame(it, reason, scratch_printf("cannot pull %s", js_str(it->spec, "image")),
              pull ? pull : message, NULL);
    else if (!text_among(reason, STARTING))
        blame(it, reason, "cannot start", *message ? message : reason, NULL);
    else if (!inquiry_blame(it->inquiry, it->pod, inquiry_warning(it->warnings, SETUP_EVENTS)))
        blame(it, "Starting", "is being set up", NULL, "wait; a large image takes a while");
}

static void explain(const struct container *it, bool runs_to_its_end)
{
    const json_t *state = js_get(it->status, "state");
    const json_t *last = js_get(it->status, "lastState.terminated");
    const char *probe =
        event_message(it, js_bool(it->status, "started") ? "Readiness probe" : "Startup probe");

    if (js_get(state, "waiting"))
        explain_waiting(it, js_get(state, "waiting"));
    else if (js_get(state, "terminated"))
        explain_exit(it, js_get(state, "terminated"));
    else if (probe)
        blame(it, "ProbeFailed", "runs, but is not ready", probe, NULL);
    else if (last)
        explain_exit(it, last);
    else if (runs_to_its_end)
        blame(it, "Initializing", "has not finished", NULL, read_its_log(it));
    else
        blame(it, "ProbeFailed", "runs, but has not passed its probe yet", NULL, NULL);
}

static bool is_fine(const json_t *pod, const json_t *status, bool is_init)
{
    bool may_end = is_init || !js_is(pod, "spec.restartPolicy", "Always");

    return js_bool(status, "ready") || (may_end && js_get(status, "state.terminated") &&
                                        !js_int(status, "state.terminated.exitCode"));
}

/* Whether any is at fault. Init containers run in turn, so only the first of them can be. */
static bool explain_list(struct container it, const json_t *copy, bool is_init)
{
    const char *path = is_init ? "status.initContainerStatuses" : "status.containerStatuses";
    const json_t *own = js_get(it.pod, path);
    bool found = false;

    JS_EACH (status, js_len(copy, path) ? js_get(copy, path) : own) {
        const char *name = js_str(status, "name");

        /* The tenant's status has the tenant's names in its messages. */
        it.status = js_find(own, "name", name) ? js_find(own, "name", name) : status;
        it.is_hosts = !js_find(pod_containers(it.pod), "name", name);
        it.spec = js_find(pod_containers(copy ? copy : it.pod), "name", name);
        it.title = scratch_printf("%s%scontainer %s", it.is_hosts ? "the host's " : "",
                                  is_init ? "init " : "", name);
        if (is_fine(it.pod, it.status, is_init) || (found && is_init))
            continue;
        explain(&it, is_init && !js_get(it.spec, "restartPolicy"));
        found = true;
    }
    return found;
}

void inquire_containers(struct inquiry *inquiry, const json_t *pod, const json_t *copy,
                        const json_t *warnings)
{
    const struct container it = {inquiry, pod, warnings};

    if (!explain_list(it, copy, true) && !explain_list(it, copy, false) &&
        !inquiry_blame(inquiry, pod, inquiry_warning(warnings, NULL)))
        inquiry_cause(inquiry, pod, "Starting",
                      scratch_printf("node %s has not reported its containers yet",
                                     js_str(pod, "spec.nodeName")),
                      "wait a moment; if it stays so, ask the host's administrator about the node");
}
