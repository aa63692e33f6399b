#include "node/pod/status.h"

#include "base/buf.h"
#include "model/condition.h"
#include "model/pod.h"
#include "node/cri/cri.h"
#include "node/pod/spec.h"

#include <inttypes.h>

#define OWNED_FIELDS                                                                               \
    "phase reason message startTime observedGeneration hostIP hostIPs podIP podIPs "               \
    "initContainerStatuses containerStatuses ephemeralContainerStatuses"

static void set_text(json_t *object, const char *path, const char *text)
{
    js_set(object, path, text && *text ? js_string(text) : NULL);
}

static void set_time(json_t *state, const char *field, const json_t *instance, const char *from)
{
    if (js_int(instance, from) || !js_bool(instance, "lost"))
        js_set_str(state, field, clock_format(js_int(instance, from) / CRI_NANOS));
}

static const char *container_id(const struct pod_view *view, const json_t *instance)
{
    const char *id = js_str(instance, "id");

    return *id ? scratch_printf("%s://%s", view->runtime_name, id) : "";
}

static json_t *terminated(const struct pod_view *view, const json_t *instance)
{
    json_t *state = json_pack("{sI}", "exitCode", js_int(instance, "exit_code"));

    set_text(state, "reason", js_str(instance, "reason"));
    set_text(state, "message", js_str(instance, "message"));
    set_text(state, "containerID", container_id(view, instance));
    set_time(state, "startedAt", instance, "started_at");
    set_time(state, "finishedAt", instance, "finished_at");
    return json_pack("{so}", "terminated", state);
}

static json_t *waiting(const char *reason, const char *message)
{
    json_t *state = json_pack("{s{ss}}", "waiting", "reason", reason);

    set_text(state, "waiting.message", message);
    return state;
}

static const char *duration_like_go(int64_t duration)
{
    return duration < MINUTE ? scratch_printf("%" PRId64 "s", duration / SECOND)
                             : scratch_printf("%" PRId64 "m%" PRId64 "s", duration / MINUTE,
                                              duration % MINUTE / SECOND);
}

/* Why a container that is due has not started, or NULL. */
static json_t *obstacle(const struct pod_view *view, const struct member *member)
{
    const json_t *failure = member->failure;

    if (!member->is_due)
        return NULL;
    if (view->now < member->due_at)
        return waiting("CrashLoopBackOff",
                       scratch_printf("back-off %s restarting failed container=%s pod=%s",
                                      duration_like_go(member->back_off), member->name,
                                      pod_label(view->pod)));
    if (js_is(failure, "reason", "ErrImagePull") &&
        view->now >= js_int(failure, "at") + PULL_ERROR_SHOWN)
        return waiting("ImagePullBackOff",
                       scratch_printf("Back-off pulling image \"%s\": ErrImagePull: %s",
                                      js_str(failure, "image"), js_str(failure, "message")));
    if (text_among(js_str(failure, "kind"), "pull start setup"))
        return waiting(js_str(failure, "reason"), js_str(failure, "message"));
    if (member->is_outdated)
        return waiting("RestartingAllContainers", "A restart rule restarts all containers");
    /* Its back-off is over, and it is about to run. */
    if (member->latest && js_get(member->reported, "state.waiting") &&
        js_is(member->reported, "containerID", container_id(view, member->latest)))
        return js_get(member->reported, "state");
    return NULL;
}

static bool has_been_initialized(const struct pod_view *view)
{
    const struct member *last_init = NULL;

    EACH_MEMBER (member, view) {
        if (member->role == ROLE_MAIN && member->latest)
            return true;
        if (member->role <= ROLE_SIDECAR)
            last_init = member;
    }
    return view_is_initialized(view) ||
           (last_init && last_init->role == ROLE_INIT && last_init->has_succeeded);
}

static json_t *state_of_unstarted(const struct pod_view *view, const struct member *member)
{
    if (view->is_settled && member->role == ROLE_MAIN && has_been_initialized(view))
        return json_pack("{s{si ss ss}}", "terminated", "exitCode", 137, "reason",
                         "ContainerStatusUnknown", "message", LOST_MESSAGE);
    return waiting(
        js_len(view->pod, "spec.initContainers") ? "PodInitializing" : "ContainerCreating", NULL);
}

static void set_states(json_t *status, const struct pod_view *view, const struct member *member)
{
    json_t *blocked = obstacle(view, member), *last = NULL;
    bool is_reported = js_is(member->reported, "containerID", container_id(view, member->latest));

    if (js_int(member->previous, "state") == CONTAINER_EXITED)
        last = terminated(view, member->previous);
    else if (is_reported && !js_get(member->reported, "state.waiting"))
        last = js_get(member->reported, "lastState");

    if (blocked) {
        js_set(status, "state", blocked);
        last = member->latest ? terminated(view, member->latest) : NULL;
    } else if (member->has_exited) {
        js_set(status, "state", terminated(view, member->latest));
    } else if (member->is_running) {
        set_time(status, "state.running.startedAt", member->latest, "started_at");
    } else {
        js_set(status, "state", state_of_unstarted(view, member));
    }
    js_set(status, "lastState", last ? last : json_object());
}

static void add_mounts(json_t *status, const struct member *member)
{
    JS_EACH (mount, js_get(member->spec, "volumeMounts")) {
        json_t *shown = js_pick(mount, "name mountPath");
        const json_t *made =
            js_find(js_get(member->latest, "mounts"), "container_path", pod_mount_path(mount));
        bool recurses =
            js_is(mount, "recursiveReadOnly", "Enabled") || js_bool(made, "recursive_read_only");

        if (js_bool(mount, "readOnly")) {
            js_set(shown, "readOnly", json_true());
            js_set_str(shown, "recursiveReadOnly", recurses ? "Enabled" : "Disabled");
        }
        js_append(status, "volumeMounts", shown);
    }
}

static void add_user(json_t *status, const json_t *user)
{
    if (!user)
        return;
    js_set_int(status, "user.linux.uid", js_int(user, "uid"));
    js_set_int(status, "user.linux.gid", js_int(user, "gid"));
    js_set(status, "user.linux.supplementalGroups", js_get(user, "supplemental_groups"));
}

static bool counts_as_ready(const struct member *member)
{
    return member->role == ROLE_INIT ? member->has_succeeded
                                     : member->is_ready && member->role != ROLE_EPHEMERAL;
}

static json_t *container_status(const struct pod_view *view, const struct member *member)
{
    const json_t *latest = member->latest;
    json_t *status =
        json_pack("{ss ss ss sb sI}", "name", member->name, "image",
                  latest ? js_str(latest, "image.image") : js_str(member->spec, "image"), "imageID",
                  js_str(latest, "image_ref"), "ready", counts_as_ready(member), "restartCount",
                  js_int(latest, "metadata.attempt"));

    set_text(status, "containerID", container_id(view, latest));
    set_states(status, view, member);
    add_mounts(status, member);
    add_user(status, js_get(latest, "user.linux"));
    if (member->role == ROLE_EPHEMERAL)
        return status;
    js_set(status, "started", json_boolean(member->is_started));
    if (latest) {
        js_set(status, "allocatedResources", js_get(member->spec, "resources.requests"));
        js_set(status, "resources",
               js_copy(member->is_running ? member_resources(view, member)
                                          : js_get(member->spec, "resources")));
    }
    return status;
}

static const char *phase_of(const struct pod_view *view)
{
    bool all_ran = true, all_succeeded = !js_get(view->notes, "ending") ||
                                         js_bool(view->notes, "ending.maySucceed");

    EACH_MEMBER (member, view) {
        all_ran &= member->role != ROLE_MAIN || member->latest;
        all_succeeded &= member->role != ROLE_MAIN || member->has_succeeded;
    }
    if (view->is_settled)
        return all_succeeded ? "Succeeded" : "Failed";
    return all_ran ? "Running" : "Pending";
}

static json_t *add_condition(json_t *holder, const struct pod_view *view, const char *type,
                             bool holds, const char *reason, const char *message)
{
    json_t *condition = condition_set(holder, type, holds ? "True" : "False", reason, message);

    js_set(condition, "observedGeneration", js_get(view->pod, "metadata.generation"));
    return condition;
}

static void add_initialized(json_t *holder, const struct pod_view *view)
{
    AUTO_BUF struct buf names = {0};

    EACH_MEMBER (member, view)
        if (member->role == ROLE_INIT ? !member->has_succeeded
                                      : member->role == ROLE_SIDECAR && !member->is_started)
            buf_printf(&names, " %s", member->name);
    if (js_is(holder, "status.phase", "Succeeded"))
        add_condition(holder, view, "Initialized", true, "PodCompleted", NULL);
    else if (!names.len || has_been_initialized(view))
        add_condition(holder, view, "Initialized", true, NULL, NULL);
    else
        add_condition(holder, view, "Initialized", false, "ContainersNotInitialized",
                      scratch_printf("containers with incomplete status: [%s]", names.data + 1));
}

static const char *closed_gates(const struct pod_view *view)
{
    AUTO_BUF struct buf out = {0};

    JS_EACH (gate, js_get(view->pod, "spec.readinessGates")) {
        const char *type = js_str(gate, "conditionType");
        const json_t *condition = condition_find(view->stored, type);

        if (!condition)
            buf_printf(&out,
                       ", corresponding condition of pod readiness gate \"%s\" does not exist.",
                       type);
        else if (!js_is(condition, "status", "True"))
            buf_printf(&out, ", the status of pod readiness gate \"%s\" is not \"True\", but %s",
                       type, js_str(condition, "status"));
    }
    return out.len ? buf_scratch(&out) + 2 : NULL;
}

static const char *end_reason(const json_t *holder)
{
    return js_is(holder, "status.phase", "Succeeded") ? "PodCompleted" : "PodFailed";
}

static void add_restarting(json_t *holder, const struct pod_view *view)
{
    const char *type = "AllContainersRestarting";

    if (!js_find(js_select(pod_sized_containers(view->pod), "[].restartPolicyRules[]"), "action",
                 "RestartAllContainers"))
        return;
    if (!view->is_ending && (view->is_round_due || view->is_round_blocked))
        add_condition(holder, view, type, true, "RestartAllContainersStarted",
                      "container exited with restart policy rule");
    else
        add_condition(holder, view, type, false, view->is_settled ? end_reason(holder) : NULL,
                      NULL);
}

static void add_readiness(json_t *holder, const struct pod_view *view)
{
    AUTO_BUF struct buf names = {0};
    const char *reason = NULL, *message = NULL, *gates = closed_gates(view);

    EACH_MEMBER (member, view)
        if ((member->role == ROLE_MAIN || member->role == ROLE_SIDECAR) && !member->is_ready)
            buf_printf(&names, " %s", member->name);
    if (view->is_settled) {
        reason = end_reason(holder);
    } else if (names.len) {
        reason = "ContainersNotReady";
        message = scratch_printf("containers with unready status: [%s]", names.data + 1);
    }
    if (gates && !reason)
        add_condition(holder, view, "Ready", false, "ReadinessGatesNotReady", gates);
    else
        add_condition(holder, view, "Ready", !reason, reason, message);
    add_condition(holder, view, "ContainersReady", !reason, reason, message);
}

static void add_resize(json_t *holder, const struct pod_view *view)
{
    const json_t *pending = js_get(view->notes, "resize");

    if (view->is_ending)
        return;
    if (pending)
        add_condition(holder, view, "PodResizePending", true, js_str(pending, "reason"),
                      js_str(pending, "message"));
    EACH_MEMBER (member, view) {
        bool failed = js_is(member->failure, "kind", "resize");

        if (member_is_resizing(view, member) &&
            (failed || !condition_find(holder, "PodResizeInProgress")))
            add_condition(holder, view, "PodResizeInProgress", true, failed ? "Error" : NULL,
                          failed ? js_str(member->failure, "message") : NULL);
    }
}

json_t *pod_status_of(const struct pod_view *view)
{
    static const char *const lists[] = {
        [ROLE_INIT] = "initContainerStatuses",
        [ROLE_SIDECAR] = "initContainerStatuses",
        [ROLE_MAIN] = "containerStatuses",
        [ROLE_EPHEMERAL] = "ephemeralContainerStatuses",
    };
    json_t *holder = json_object(), *status = js_ensure(holder, "status");
    const json_t *ending = js_get(view->notes, "ending");

    js_set(status, "startTime", js_get(view->notes, "startTime"));
    js_set(status, "observedGeneration", js_get(view->pod, "metadata.generation"));
    if (js_get(view->notes, "rejected")) {
        js_set_str(status, "phase", view->is_settled ? "Failed" : "Pending");
        js_copy_fields(status, js_get(view->notes, "rejected"), "reason message");
        return status;
    }
    js_set_str(status, "phase", phase_of(view));
    js_copy_fields(status, ending, "reason message");
    pod_set_addresses(status, "hostIP", view->host_ips);
    pod_set_addresses(status, "podIP", view->pod_ips);
    EACH_MEMBER (member, view)
        js_append(status, lists[member->role], container_status(view, member));
    js_sort_by(js_get(status, "containerStatuses"), "name");
    js_sort_by(js_get(status, "ephemeralContainerStatuses"), "name");

    if (js_get(ending, "disruption"))
        add_condition(holder, view, "DisruptionTarget", true, "TerminationByKubelet",
                      js_str(ending, "disruption"));
    add_resize(holder, view);
    add_condition(holder, view, "PodReadyToStartContainers", view->sandbox, NULL, NULL);
    add_initialized(holder, view);
    add_readiness(holder, view);
    add_condition(holder, view, "PodScheduled", true, NULL, NULL);
    add_restarting(holder, view);
    return status;
}

json_t *pod_status_merge(const json_t *stored, const json_t *status)
{
    json_t *desired = js_copy(stored);

    js_copy_fields(js_ensure(desired, "status"), status, OWNED_FIELDS);
    for (const char *type, *types = "PodResizePending PodResizeInProgress";
         (type = text_next(&types, ' '));)
        if (!js_find(js_get(status, "conditions"), "type", type))
            condition_remove(desired, type);
    JS_EACH (condition, js_get(status, "conditions"))
        condition_put(desired, js_copy(condition));
    return desired;
}
