#include "node/pod/view.h"

#include "base/int.h"
#include "kube/object.h"
#include "model/pod.h"
#include "model/resources.h"
#include "node/cri/cri.h"
#include "node/pod/spec.h"

#include <string.h>

#define FIRST_BACK_OFF (10 * SECOND)
#define LONGEST_BACK_OFF (5 * MINUTE)

const char *instance_annotation(const json_t *instance, const char *key)
{
    return js_str(js_entry(instance, "annotations", key), "");
}

static const json_t *notes_on(const struct pod_view *view, const char *id)
{
    return js_entry(view->notes, "instances", id);
}

static const char *reported_id(const json_t *reported)
{
    const char *id = js_str(reported, "containerID"), *scheme_end = strstr(id, "://");

    return scheme_end ? scheme_end + 3 : id;
}

/* What the API server holds about the latest instance. It outlasts a restart of the node. */
static const json_t *stored_status(const struct pod_view *view, const struct member *member)
{
    const json_t *stored = pod_container_status(js_get(view->stored, "status"), member->name);

    return text_eq(reported_id(stored), member->id) ? stored : NULL;
}

/* The instance that the status tells of, as one that has exited; NULL if there never was one. */
static json_t *lost_instance(const struct pod_view *view, const json_t *reported)
{
    const json_t *state =
        js_get(reported, js_get(reported, "state.waiting") ? "lastState" : "state");
    const json_t *end = js_get(state, "terminated"), *run = end ? end : js_get(state, "running");
    int64_t started_at = js_time(run, "startedAt") * CRI_NANOS;

    if (!run)
        return NULL;

    json_t *lost = json_pack(
        "{ss sb si s{sI} s{ss} ss sI sI sI ss ss}", "id", reported_id(reported), "lost", true,
        "state", CONTAINER_EXITED, "metadata", "attempt", js_int(reported, "restartCount"), "image",
        "image", js_str(reported, "image"), "image_ref", js_str(reported, "imageID"), "started_at",
        started_at, "finished_at", js_time(end, "finishedAt") * CRI_NANOS, "exit_code",
        end ? js_int(end, "exitCode") : 137, "reason",
        end ? js_str(end, "reason") : "ContainerStatusUnknown", "message",
        end ? js_str(end, "message") : LOST_MESSAGE);
    /* A status has whole seconds. */
    if (view->sandbox && started_at + SECOND * CRI_NANOS > js_int(view->sandbox, "created_at"))
        js_set_str(lost, "sandbox_id", js_str(view->sandbox, "id"));
    return lost;
}

static void find_instances(const struct pod_view *view, struct member *member, bool is_cut_short)
{
    /* Until its postStart hook has run, a container does not count as running. */
    bool hides_new = js_is(member->job, "kind", "start") ||
                     (js_is(member->job, "kind", "postStart") && !is_cut_short);

    JS_EACH (instance, view->containers) {
        if (!js_is(instance, "metadata.name", member->name) ||
            (hides_new && js_int(instance, "metadata.attempt") >= js_int(member->job, "attempt")))
            continue;
        if (js_int(instance, "state") == CONTAINER_CREATED)
            member->created = instance;
        else if (!member->latest)
            member->latest = instance;
        else if (!member->previous)
            member->previous = instance;
    }

    const json_t *lost = lost_instance(view, member->reported);
    if (lost && (!member->latest ||
                 js_int(member->latest, "metadata.attempt") < js_int(lost, "metadata.attempt"))) {
        member->previous = member->latest;
        member->latest = lost;
    }
}

/* Of the first rule that matches how it has exited; "" for none. */
static const char *restart_action(const struct member *member)
{
    JS_EACH (rule, member->has_exited ? js_get(member->spec, "restartPolicyRules") : NULL)
        if (pod_exit_code_matches(js_get(rule, "exitCodes"), js_int(member->latest, "exit_code")))
            return js_str(rule, "action");
    return "";
}

static bool restarts_all(const struct member *member)
{
    return text_eq(restart_action(member), "RestartAllContainers");
}

/* One that the runtime has lost has no annotations, and a status has whole seconds. */
static int64_t round_of(const json_t *instance)
{
    int64_t round = 0;

    if (js_bool(instance, "lost"))
        return js_int(instance, "started_at") / CRI_NANOS + SECOND;
    text_to_int(instance_annotation(instance, ANNOTATION_ROUND), &round);
    return round;
}

static bool restarts(const struct pod_view *view, const struct member *member)
{
    const char *policy = js_str(member->spec, "restartPolicy");
    int64_t code = js_int(member->latest, "exit_code");

    if (member->role == ROLE_EPHEMERAL)
        return false;
    if (member->is_outdated || restarts_all(member))
        return true;
    if (member->role == ROLE_INIT && !code)
        return !member->in_sandbox;
    if (js_bool(member->notes, "kill.restart") || *restart_action(member))
        return true;
    if (!*policy)
        policy = js_str(view->pod, "spec.restartPolicy");
    return text_eq(policy, "OnFailure") ? code != 0 : !text_eq(policy, "Never");
}

static void work_out_back_off(const struct pod_view *view, struct member *member)
{
    int64_t finished_at = js_int(member->latest, "finished_at") / CRI_NANOS, streak = 0;
    int64_t lasted = finished_at - js_int(member->latest, "created_at") / CRI_NANOS;
    bool is_changed =
        !js_is(member->spec, "image", instance_annotation(member->latest, ANNOTATION_IMAGE)) ||
        member_is_resized(view, member, "cpu") || member_is_resized(view, member, "memory");
    bool is_rerun = !restarts_all(member) &&
                    (member->is_outdated || (member->role == ROLE_INIT && member->has_succeeded));

    if (!is_changed && !is_rerun && lasted <= 2 * LONGEST_BACK_OFF)
        text_to_int(instance_annotation(member->latest, ANNOTATION_STREAK), &streak);
    member->streak = streak + 1;
    if (streak > 0) {
        member->back_off = clock_backoff((unsigned)streak - 1, FIRST_BACK_OFF, LONGEST_BACK_OFF);
        member->due_at = finished_at + member->back_off;
    }
}

static bool probe_passes(const struct pod_view *view, const struct member *member,
                         const char *probe, const char *result)
{
    if (!js_get(member->spec, probe))
        return true;
    return js_bool(js_get(member->notes, result) ? member->notes : stored_status(view, member),
                   result);
}

static void describe_member(const struct pod_view *view, struct member *member, bool is_cut_short)
{
    member->name = js_str(member->spec, "name");
    member->reported = pod_container_status(view->status, member->name);
    member->job = js_get(js_get(view->notes, "busy"), member->name);
    member->failure = js_get(js_get(view->notes, "failed"), member->name);
    if (js_get(member->failure, "image") &&
        !js_find(pod_images_of(view->pod, member->spec), "image", js_str(member->failure, "image")))
        member->failure = NULL;
    find_instances(view, member, is_cut_short);
    member->id = js_str(member->latest, "id");
    member->notes = notes_on(view, member->id);
    member->has_exited = js_int(member->latest, "state") == CONTAINER_EXITED;
    member->is_outdated =
        member->latest && member->role != ROLE_EPHEMERAL && round_of(member->latest) < view->round;
    member->has_succeeded =
        member->has_exited && !js_int(member->latest, "exit_code") && !member->is_outdated;
    member->is_running = member->latest && !member->has_exited;
    member->in_sandbox = view->sandbox && !member->is_outdated &&
                         js_is(member->latest, "sandbox_id", js_str(view->sandbox, "id"));
    member->is_started = js_int(member->latest, "state") == CONTAINER_RUNNING &&
                         probe_passes(view, member, "startupProbe", "started");
    member->is_ready = member->is_started && member->in_sandbox &&
                       probe_passes(view, member, "readinessProbe", "ready");
    member->is_due = !member->latest || (member->has_exited && restarts(view, member));
    if (member->has_exited)
        work_out_back_off(view, member);
}

static void list_members(struct pod_view *view, bool is_cut_short)
{
    const json_t *specs = pod_containers(view->pod);
    size_t inits = js_len(view->pod, "spec.initContainers");

    view->member_count = json_array_size(specs);
    view->members = scratch_alloc((view->member_count + 1) * sizeof *view->members);
    JS_EACH (spec, specs) {
        struct member *member = &view->members[spec_index];

        member->spec = spec;
        if (spec_index < inits)
            member->role = js_is(spec, "restartPolicy", "Always") ? ROLE_SIDECAR : ROLE_INIT;
        else
            member->role = spec_index < inits + js_len(view->pod, "spec.containers")
                               ? ROLE_MAIN
                               : ROLE_EPHEMERAL;
        describe_member(view, member, is_cut_short);
    }
}

/* A member that has run in this sandbox proves that those before it have had their turn. */
static void find_turn(struct pod_view *view)
{
    size_t inits = js_len(view->pod, "spec.initContainers");

    view->turn = 0;
    for (size_t i = 0; i < view->member_count; i++)
        if (view->members[i].in_sandbox && view->members[i].role != ROLE_EPHEMERAL)
            view->turn = i < inits ? i : inits;
    for (; view->turn < inits; view->turn++) {
        const struct member *member = &view->members[view->turn];
        bool is_through = member->role == ROLE_SIDECAR ? member->is_started : member->has_succeeded;

        if (!member->in_sandbox || !is_through)
            break;
    }
    for (size_t i = 0; i < view->turn; i++)
        view->members[i].is_due &= view->members[i].role == ROLE_SIDECAR;
}

bool view_is_initialized(const struct pod_view *view)
{
    return view->turn == js_len(view->pod, "spec.initContainers");
}

static void find_sandbox(struct pod_view *view)
{
    const json_t *newest = json_array_get(view->sandboxes, 0);
    bool on_host = js_bool(view->pod, "spec.hostNetwork");

    view->pod_ips = js_select_all(newest, "network.ip network.additional_ips[].ip");
    if (newest && js_int(newest, "state") == SANDBOX_READY &&
        (on_host || json_array_size(view->pod_ips)))
        view->sandbox = newest;
    if (on_host)
        view->pod_ips = js_copy(view->host_ips);
    else if (!view->sandbox)
        view->pod_ips = js_select(view->status, "podIPs[].ip");
}

static bool has_completed(const struct pod_view *view)
{
    bool all_done = true, any_ran = false;

    EACH_MEMBER (member, view) {
        bool is_done = member->has_exited && !member->is_due;

        if (member->role == ROLE_INIT && is_done && js_int(member->latest, "exit_code"))
            return true;
        all_done &= member->role != ROLE_MAIN || is_done;
        any_ran |= member->latest != NULL;
    }
    /* A new sandbox would mean running something twice. */
    return all_done ||
           (any_ran && !view->sandbox && js_is(view->pod, "spec.restartPolicy", "Never"));
}

static int64_t exit_time(const struct member *member)
{
    return js_int(member->latest, "finished_at") / CRI_NANOS;
}

/* The round that an exit in this one calls for, or 0. A sidecar that was stopped because the pod
 * had completed calls for none. */
static int64_t next_round(const struct pod_view *view)
{
    int64_t next = 0, last_exit = 0;

    EACH_MEMBER (member, view)
        if (member->role == ROLE_INIT || member->role == ROLE_MAIN)
            last_exit = int_max(last_exit, exit_time(member));
    EACH_MEMBER (member, view)
        if (!member->is_outdated && restarts_all(member) &&
            (!has_completed(view) || exit_time(member) < last_exit))
            next = int_max(next, int_max(exit_time(member), round_of(member->latest) + 1));
    return next ? int_max(next, view->round + 1) : 0;
}

/* Each container bears its round, so a restart of the node finds a restart of all where it was. */
static void find_round(struct pod_view *view, bool is_cut_short)
{
    JS_EACH (instance, view->containers)
        view->round = int_max(view->round, round_of(instance));
    list_members(view, is_cut_short);
    find_turn(view);

    int64_t next = is_cut_short ? 0 : next_round(view);
    if (next) {
        view->round = next;
        view->is_round_due = true;
        list_members(view, is_cut_short);
        find_turn(view);
    }
    EACH_MEMBER (member, view)
        view->is_round_blocked |= (member->is_outdated && member->is_running) ||
                                  (member->role != ROLE_EPHEMERAL &&
                                   text_among(js_str(member->job, "kind"), "start postStart") &&
                                   js_int(member->job, "round") < view->round);
}

const json_t *view_sandbox_to_stop(const struct pod_view *view)
{
    JS_EACH (sandbox, view->sandboxes)
        if ((sandbox != view->sandbox || view->is_ending) &&
            !js_bool(notes_on(view, js_str(sandbox, "id")), "stopped"))
            return sandbox;
    return NULL;
}

void view_complete(struct pod_view *view)
{
    bool is_cut_short = obj_deleting(view->pod) || js_get(view->notes, "ending") ||
                        js_get(view->notes, "rejected") ||
                        text_among(js_str(view->status, "phase"), "Succeeded Failed") ||
                        (!pod_is_static(view->pod) && pod_is_finished(view->stored));

    find_sandbox(view);
    find_round(view, is_cut_short);
    view->is_over = view->is_ending = is_cut_short || has_completed(view);
    for (size_t i = 0; i < view->member_count; i++) {
        struct member *member = &view->members[i];

        member->is_due &= !view->is_ending;
        view->is_over &=
            !member->is_running && (!member->job || js_is(member->job, "kind", "pull"));
    }
    view->is_settled =
        view->is_over && !js_get(view->notes, "busy." SLOT_SANDBOX) && !view_sandbox_to_stop(view);
}

const json_t *member_resources(const struct pod_view *view, const struct member *member)
{
    const char *at_creation = instance_annotation(member->latest, ANNOTATION_RESOURCES);
    const json_t *stored = stored_status(view, member);

    if (js_get(member->notes, "resources"))
        return js_get(member->notes, "resources");
    if (js_get(stored, "state.running") && js_len(stored, "resources"))
        return js_get(stored, "resources");
    return *at_creation ? js_parse_text(at_creation) : js_get(member->spec, "resources");
}

bool member_is_resized(const struct pod_view *view, const struct member *member, const char *name)
{
    const json_t *has = member_resources(view, member), *wants = js_get(member->spec, "resources");
    const char *sides = "requests limits";

    for (const char *side; (side = text_next(&sides, ' '));)
        if (amounts_get(js_get(has, side), name).nanos !=
            amounts_get(js_get(wants, side), name).nanos)
            return true;
    return false;
}

bool member_is_resizing(const struct pod_view *view, const struct member *member)
{
    return member->is_running &&
           (member_is_resized(view, member, "cpu") || member_is_resized(view, member, "memory"));
}

int64_t failure_retry_at(const json_t *failure, const char *kind)
{
    unsigned earlier = (unsigned)js_int(failure, "count") - 1;

    if (!js_is(failure, "kind", kind))
        return 0;
    return js_int(failure, "at") + (js_is(failure, "reason", "ErrImagePull")
                                        ? clock_backoff(earlier, FIRST_BACK_OFF, LONGEST_BACK_OFF)
                                        : clock_backoff(earlier, SECOND, FIRST_BACK_OFF));
}
