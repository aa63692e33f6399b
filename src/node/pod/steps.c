#include "node/pod/steps.h"

#include "base/int.h"
#include "node/container/environment.h"
#include "node/cri/cri.h"
#include "node/pod/spec.h"
#include "node/pod/status.h"
#include "node/resources/sizing.h"

enum {
    KEPT_INSTANCES = 2 /* the newest, and the one before for its logs and `lastState` */
};

struct pass {
    const struct pod_view *view;
    struct next_steps next;
    json_t *cgroup; /* the limits that the pod's cgroup has yet to get, or NULL */
};

static json_t *add(struct pass *pass, const char *operation, const struct member *member)
{
    json_t *step = json_pack("{ss}", "do", operation);

    if (member) {
        js_set_str(step, "name", member->name);
        js_set_str(step, "id", member->id);
    }
    json_array_append(pass->next.list, step);
    return step;
}

static bool has_come(struct pass *pass, int64_t time)
{
    if (time > pass->view->now)
        pass->next.again_at = int_min(pass->next.again_at, time);
    return time <= pass->view->now;
}

static bool slot_is_free(struct pass *pass, const char *slot, const char *kind)
{
    const json_t *notes = pass->view->notes;

    return !js_get(js_get(notes, "busy"), slot) &&
           has_come(pass, failure_retry_at(js_get(js_get(notes, "failed"), slot), kind));
}

json_t *steps_handler(const struct pod_view *view, const json_t *container, const json_t *handler)
{
    json_t *filled = js_copy(handler);
    const char *kinds = "httpGet tcpSocket grpc";

    for (const char *kind; (kind = text_next(&kinds, ' '));) {
        json_t *target = js_get(filled, kind);
        const json_t *named = js_find(js_get(container, "ports"), "name", js_str(target, "port"));

        if (target && js_is(target, "host", ""))
            js_set(target, "host", json_array_get(view->pod_ips, 0));
        if (named && json_is_string(js_get(target, "port")))
            js_set(target, "port", js_get(named, "containerPort"));
    }
    return filled;
}

static void add_probe(json_t *probes, const struct pod_view *view, const struct member *member,
                      const char *kind, const char *field)
{
    if (!js_get(member->spec, field))
        return;

    json_t *probe = steps_handler(view, member->spec, js_get(member->spec, field));
    json_t *variables = json_object(), *command = js_get(probe, "exec.command");

    JS_EACH (variable, js_get(member->spec, "env"))
        json_object_set(variables, js_str(variable, "name"), js_string(js_str(variable, "value")));
    JS_EACH (word, command)
        json_array_set(command, word_index,
                       js_string(environment_expand(js_str(word, ""), variables)));
    js_set_str(probe, "kind", kind);
    js_set_str(probe, "name", member->name);
    js_set_str(probe, "id", member->id);
    js_set_int(probe, "since", js_int(member->latest, "started_at") / CRI_NANOS);
    json_array_append(probes, probe);
}

json_t *steps_probes(const struct pod_view *view)
{
    json_t *probes = json_array();

    EACH_MEMBER (member, view) {
        bool is_being_killed = js_get(member->notes, "kill") || js_get(member->notes, "broken");

        if (!member->is_running || !member->in_sandbox)
            continue;
        if (member->is_started)
            add_probe(probes, view, member, "Readiness", "readinessProbe");
        if (!view->is_ending && !is_being_killed)
            add_probe(probes, view, member, member->is_started ? "Liveness" : "Startup",
                      member->is_started ? "livenessProbe" : "startupProbe");
    }
    return probes;
}

static int64_t usual_grace(const struct pod_view *view)
{
    return js_int_or(view->pod, "spec.terminationGracePeriodSeconds", 30);
}

static int64_t ending_grace(const struct pod_view *view)
{
    int64_t grace = js_int(view->pod, "metadata.deletionGracePeriodSeconds");

    return int_min(grace ? grace : usual_grace(view),
                   js_int_or(view->notes, "ending.grace", INT64_MAX));
}

/* From here on it is being stopped. A shorter grace period brings its deadline forward. */
static void plan_kill(struct pass *pass, const struct member *member, int64_t grace, bool restart,
                      const char *message)
{
    const json_t *earlier = js_get(member->notes, "kill");

    grace = int_min(grace, INT32_MAX);
    if (earlier && js_int(earlier, "grace") <= grace)
        return;

    json_t *step = add(pass, "kill", member);
    js_set_int(step, "kill.grace", grace);
    js_set_int(
        step, "kill.deadline",
        int_min(pass->view->now + grace * SECOND, js_int_or(earlier, "deadline", INT64_MAX)));
    js_set(step, "kill.restart", json_boolean(restart));
    js_set_str(step, "message", earlier ? NULL : message);
}

static bool resize_needs_restart(const struct pod_view *view, const struct member *member)
{
    JS_EACH (policy, js_get(member->spec, "resizePolicy"))
        if (js_is(policy, "restartPolicy", "RestartContainer") &&
            member_is_resized(view, member, js_str(policy, "resourceName")))
            return true;
    return false;
}

static void check_for_kill(struct pass *pass, const struct member *member)
{
    const struct pod_view *view = pass->view;
    const char *name = member->name, *broken = js_str(member->notes, "broken");
    const char *image = instance_annotation(member->latest, ANNOTATION_IMAGE);
    const char *stopping = scratch_printf("Stopping container %s", name);
    const json_t *policy_owner =
        js_get(member->spec, "restartPolicy") ? member->spec : js_get(view->pod, "spec");
    bool may_restart = !js_is(policy_owner, "restartPolicy", "Never");
    int64_t grace = usual_grace(view);

    if (view->is_ending)
        plan_kill(pass, member, ending_grace(view), false, stopping);
    else if (member->is_outdated)
        plan_kill(pass, member, 0, true,
                  scratch_printf("Stopping container %s, since all containers restart", name));
    else if (!member->in_sandbox || js_int(member->latest, "state") == CONTAINER_UNKNOWN)
        plan_kill(pass, member, grace, may_restart, stopping);
    else if (text_eq(broken, "postStart"))
        plan_kill(pass, member, grace, false, "FailedPostStartHook");
    else if (*broken)
        plan_kill(pass, member,
                  js_int_or(member->spec,
                            scratch_printf("%sProbe.terminationGracePeriodSeconds", broken), grace),
                  may_restart,
                  scratch_printf("Container %s failed %s probe%s", name, broken,
                                 may_restart ? ", will be restarted" : ""));
    else if (*image && !js_is(member->spec, "image", image) && member->role != ROLE_INIT)
        plan_kill(pass, member, grace, true,
                  scratch_printf("Container %s definition changed, will be restarted", name));
    else if (resize_needs_restart(view, member))
        plan_kill(pass, member, grace, true,
                  scratch_printf("Container %s resize requires restart", name));
}

/* Sidecars outlast the containers that they serve, and those that started after them. */
static bool must_outlast_another(const struct pod_view *view, const struct member *member)
{
    if (member->role != ROLE_SIDECAR || !view->is_ending)
        return false;
    EACH_MEMBER (other, view)
        if (other > member && other->is_running && other->role != ROLE_EPHEMERAL)
            return true;
    return false;
}

static void stop(struct pass *pass, const struct member *member)
{
    const json_t *hook = js_get(member->spec, "lifecycle.preStop");
    int64_t deadline = js_int(member->notes, "kill.deadline");
    bool is_hook_due = hook && !js_bool(member->notes, "hooked") && pass->view->now < deadline;
    json_t *step;

    if (js_is(member->job, "kind", "preStop") && !has_come(pass, deadline))
        return;
    if (js_is(member->job, "kind", "stop") && js_int(member->job, "deadline") == deadline)
        return;
    if (is_hook_due) {
        step = add(pass, "preStop", member);
        js_set(step, "hook", steps_handler(pass->view, member->spec, hook));
    } else if ((!must_outlast_another(pass->view, member) || has_come(pass, deadline)) &&
               has_come(pass, failure_retry_at(member->failure, "stop"))) {
        step = add(pass, "stop", member);
    } else {
        return;
    }
    js_set_int(step, "deadline", deadline);
}

static void sync_running(struct pass *pass, const struct member *member)
{
    size_t steps = json_array_size(pass->next.list);

    check_for_kill(pass, member);
    if (json_array_size(pass->next.list) > steps)
        return;
    if (js_get(member->notes, "kill"))
        stop(pass, member);
    else if (!pass->cgroup && member_is_resizing(pass->view, member) &&
             slot_is_free(pass, member->name, "resize"))
        add(pass, "resize", member);
}

/* True if it is under way, so that the containers after it wait. */
static bool launch(struct pass *pass, const struct member *member)
{
    const struct pod_view *view = pass->view;
    const char *image = js_str(member->spec, "image");
    bool has_image = js_is(js_get(js_get(view->notes, "image"), member->name), "name", image);
    const char *kind = has_image ? "start" : "pull";

    if (!member->is_due)
        return false;
    if (member->job || member->created)
        return !member->failure;
    if (!has_come(pass, member->due_at)) {
        js_set_str(add(pass, "backOff", member), "message",
                   scratch_printf("Back-off restarting failed container %s in pod %s", member->name,
                                  pod_label(view->pod)));
        return false;
    }
    if (js_is(member->failure, "reason", "ErrImagePull"))
        has_come(pass, js_int(member->failure, "at") + PULL_ERROR_SHOWN);
    if (!has_come(pass, failure_retry_at(member->failure, kind)))
        return false;

    json_t *step = add(pass, kind, member);
    js_set_int(step, "attempt",
               member->latest ? js_int(member->latest, "metadata.attempt") + 1 : 0);
    js_set_int(step, "streak", member->streak);
    js_set_count(step, "round", member->role == ROLE_EPHEMERAL ? 0 : view->round);
    return !member->failure;
}

static void launch_due(struct pass *pass)
{
    const struct pod_view *view = pass->view;
    bool is_held = view->is_round_blocked;

    EACH_MEMBER (member, view) {
        if (member->role == ROLE_EPHEMERAL)
            launch(pass, member);
        else if (!is_held && (view_is_initialized(view) || member <= view->members + view->turn))
            is_held = launch(pass, member);
    }
}

/* The pod's limits rise before its containers' do, and fall after them. */
static json_t *cgroup_change(const struct pod_view *view)
{
    const json_t *has = js_get(view->notes, "cgroup");
    json_t *wants = sizing_of_pod(view->pod);

    EACH_MEMBER (member, view)
        if (member_is_resizing(view, member))
            sizing_raise(wants, has ? has : json_object());
    return json_equal(has, wants) && !js_bool(view->notes, "cgroupInDoubt") ? NULL : wants;
}

static void sync_sandbox(struct pass *pass, bool may_start)
{
    const struct pod_view *view = pass->view;
    const json_t *old = view_sandbox_to_stop(view), *newest = json_array_get(view->sandboxes, 0);

    EACH_MEMBER (member, view)
        if ((member->is_running && !member->in_sandbox) || js_is(member->job, "kind", "start"))
            return;
    if (view->is_ending && !view->is_over)
        return;
    if (old && slot_is_free(pass, SLOT_SANDBOX, "stop")) {
        js_set_str(add(pass, "stopSandbox", NULL), "id", js_str(old, "id"));
    } else if (!old && !view->sandbox && !view->is_ending && may_start &&
               slot_is_free(pass, SLOT_SANDBOX, "run")) {
        js_set_int(add(pass, "runSandbox", NULL), "attempt",
                   newest ? js_int(newest, "metadata.attempt") + 1 : 0);
    }
}

static const json_t *dead_container(const struct pod_view *view, bool keep_none)
{
    const char *name = "";
    size_t newer = 0;

    EACH_MEMBER (member, view)
        if (member->created && !member->job)
            return member->created;
    JS_EACH (instance, view->containers) {
        newer = js_is(instance, "metadata.name", name) ? newer : 0;
        name = js_str(instance, "metadata.name");
        if (keep_none || (js_int(instance, "state") == CONTAINER_EXITED &&
                          newer >= KEPT_INSTANCES && !js_get(js_get(view->notes, "busy"), name)))
            return instance;
        newer += js_int(instance, "state") != CONTAINER_CREATED;
    }
    return NULL;
}

static void remove_dead(struct pass *pass)
{
    const struct pod_view *view = pass->view;
    /* An evicted pod gives back the disk that its containers and their logs take. */
    bool keep_none =
        view->is_settled && (view->is_gone || js_is(view->stored, "status.reason", "Evicted"));
    const json_t *container = dead_container(view, keep_none), *sandbox = NULL;

    JS_EACH (each, view->sandboxes)
        if ((each_index || keep_none) && js_int(each, "state") != SANDBOX_READY &&
            each != view_sandbox_to_stop(view) &&
            !js_find(view->containers, "sandbox_id", js_str(each, "id")))
            sandbox = each;
    if ((!container && !sandbox) || !slot_is_free(pass, SLOT_REMOVAL, "remove"))
        return;

    json_t *step = add(pass, container ? "remove" : "removeSandbox", NULL);
    js_copy_fields(step, container ? container : sandbox, "id log_path metadata");
}

static void watch_deadline(struct pass *pass)
{
    const struct pod_view *view = pass->view;
    int64_t seconds = js_int(view->pod, "spec.activeDeadlineSeconds");

    if (seconds && has_come(pass, js_time(view->notes, "startTime") + seconds * SECOND))
        js_set(add(pass, "end", NULL), "ending",
               json_pack("{ss ss}", "reason", "DeadlineExceeded", "message",
                         "Pod was active on the node longer than the specified deadline"));
}

struct next_steps steps_for(const struct pod_view *view, bool may_start)
{
    struct pass pass = {view, {json_array(), INT64_MAX}};

    if (!view->is_ending)
        watch_deadline(&pass);
    if (json_array_size(pass.next.list))
        return pass.next;
    if (!view->is_ending)
        pass.cgroup = cgroup_change(view);
    EACH_MEMBER (member, view)
        if (member->is_running)
            sync_running(&pass, member);
    sync_sandbox(&pass, may_start && !pass.cgroup);
    if (view->sandbox && may_start)
        launch_due(&pass);
    remove_dead(&pass);
    /* Last, so that the containers do not go untended while it fails. */
    if (pass.cgroup)
        js_set(add(&pass, "cgroup", NULL), "limits", pass.cgroup);
    return pass.next;
}
