#include "admin/lifecycle.h"

#include "model/condition.h"

#include <string.h>

static const char *termination_message(const json_t *ending)
{
    char *log = scratch_strdup(js_str(ending, "message"));

    while (text_ends(log, "\n"))
        log[strlen(log) - 1] = '\0';
    if (!*log)
        return scratch_printf("%s, with exit code %d", js_str(ending, "reason"),
                              (int)js_int(ending, "exitCode"));
    return strrchr(log, '\n') ? strrchr(log, '\n') + 1 : log;
}

static struct diagnosis out_of_memory(const json_t *pod, bool is_lasting)
{
    const json_t *limits = js_select(pod, "spec.containers[].resources.limits.memory");
    const char *limit = js_str(json_array_get(limits, 0), "");

    return (struct diagnosis){
        DIAGNOSIS_MEMORY,
        scratch_printf("its pod ran out of memory%s%s; raise pod.resources.limits.memory",
                       *limit ? " at " : "", limit),
        is_lasting};
}

static struct diagnosis diagnosis_of_container(const json_t *pod, const json_t *status)
{
    const char *reason = js_str(status, "state.waiting.reason");
    const json_t *ending = js_get(status, "state.terminated");

    if (!ending)
        ending = js_get(status, "lastState.terminated");
    if (strstr(reason, "Image"))
        return (struct diagnosis){"ImageUnavailable",
                                  scratch_printf("cannot get the image %s; check its name, the "
                                                 "registry and imagePullSecrets",
                                                 js_str(status, "image")),
                                  true, text_cut(js_str(status, "state.waiting.message"), 300)};
    if (text_starts(reason, "CreateContainer"))
        return (struct diagnosis){reason, js_str(status, "state.waiting.message"), true};
    if (js_is(ending, "reason", "OOMKilled"))
        return out_of_memory(pod, js_int(status, "restartCount") > 1);
    if (js_int(ending, "exitCode"))
        return (struct diagnosis){"ContainerFailed",
                                  scratch_printf("container %s ended: %s", js_str(status, "name"),
                                                 termination_message(ending)),
                                  js_int(status, "restartCount") > 1};
    return (struct diagnosis){0};
}

struct diagnosis diagnosis_of_pod(const json_t *pod)
{
    const json_t *scheduled = condition_find(pod, "PodScheduled");

    if (js_is(scheduled, "status", "False") && *js_str(scheduled, "message"))
        return (struct diagnosis){DIAGNOSIS_PLACEMENT, js_str(scheduled, "message")};
    JS_EACH (status,
             js_select_all(pod, "status.initContainerStatuses[] status.containerStatuses[]"))
        if (!js_bool(status, "ready") && diagnosis_of_container(pod, status).reason)
            return diagnosis_of_container(pod, status);
    return (struct diagnosis){0};
}
