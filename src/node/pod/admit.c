/* The planner that admits pods, oldest first, and grants their resizes. */
#include "node/pod/planners.h"

#include "model/pod.h"
#include "node/cri/runtime.h"
#include "node/events.h"
#include "node/pod/pods.h"
#include "node/resources/cgroups.h"
#include "node/resources/eviction.h"
#include "node/resources/fit.h"
#include "node/resources/machine.h"
#include "reconcile/diff.h"

#include <string.h>

/* Of a step. Its plan may have waited for the API server, and the pod may be gone by now. */
static struct pod_record *record_of(struct node *node, const json_t *step)
{
    return record_get(node, js_str(step, "uid"));
}

static void note_start(struct pod_record *record)
{
    json_t *stored = js_get(record_stored(record), "status.startTime");

    if (!js_get(record_notes(record), "startTime"))
        record_note(record, stored ? stored : json_string(clock_format(clock_now())), "startTime");
}

static bool grant(void *node, const json_t *step, struct err *err UNUSED)
{
    struct pod_record *record = record_of(node, step);

    if (record) {
        note_start(record);
        record_note(record, js_get(step, "allocated"), "allocated");
        record_note(record, js_get(step, "resize"), "resize");
        record_note(record, json_true(), "admitted");
    }
    return true;
}

void admit_reject(struct pod_record *record, const json_t *objection)
{
    const char *reason = js_str(objection, "reason"), *message = js_str(objection, "message");

    note_start(record);
    record_note(record,
                json_pack("{ss ss}", "reason", reason, "message",
                          scratch_printf("Pod was rejected: %s", message)),
                "rejected");
    events_add(record->node, record_wanted(record), NULL, "Warning", reason, "%s", message);
}

static bool reject(void *node, const json_t *step, struct err *err UNUSED)
{
    if (record_of(node, step))
        admit_reject(record_of(node, step), step);
    return true;
}

static bool preempt(void *node, const json_t *step, struct err *err UNUSED)
{
    static const char message[] = "Preempted in order to admit critical pod";
    struct pod_record *record = record_of(node, step);

    if (record && !js_get(record_notes(record), "ending")) {
        record_note(record,
                    json_pack("{ss ss ss}", "reason", "Preempting", "message", message,
                              "disruption",
                              "Pod was preempted by Kubelet to accommodate a critical pod."),
                    "ending");
        events_add(node, record_wanted(record), NULL, "Warning", "Preempting", message);
    }
    return true;
}

static bool balance(void *node, const json_t *room, struct err *err)
{
    return cgroups_balance(node, machine_capacity(node), js_get(room, "allocatable"),
                           js_get(room, "active"), err) ||
           err->kind == ERR_RETRY;
}

static const struct operation GRANT = {"admit", grant}, REJECT = {"reject", reject},
                              PREEMPT = {"preempt", preempt}, BALANCE = {"size kubepods", balance};

static void plan_on(struct plan *plan, const struct operation *operation, struct node *node,
                    const json_t *pod, json_t *step)
{
    js_set_str(step, "uid", obj_uid(pod));
    plan_operate(plan, operation, node, step);
}

/* With `status`, what its running containers have there comes before what the spec asks. */
static json_t *allocation(const json_t *pod, const json_t *status)
{
    json_t *allocated = json_object();

    JS_EACH (container, pod_sized_containers(pod)) {
        const char *name = js_str(container, "name");
        const json_t *shown = pod_container_status(status, name);
        json_t *resources = js_get(js_len(shown, "resources") ? shown : container, "resources");

        json_object_set(allocated, name, resources ? resources : json_object());
    }
    return allocated;
}

static struct room current_room(const struct node *node)
{
    const json_t *own = cache_get(node->node_cache, node->options.name);
    /* An administrator may have added resources to the Node. */
    json_t *allocatable = js_union(js_get(own, "status.capacity"), machine_allocatable(node));
    json_t *pressures = json_array();
    const char *conditions = "MemoryPressure DiskPressure PIDPressure";

    for (const char *name; (name = text_next(&conditions, ' '));)
        if (eviction_pressure(node, name))
            json_array_append(pressures, json_string(name));
    return (struct room){own,
                         allocatable,
                         pods_active(node),
                         runtime_traits(node),
                         pressures,
                         node->pods->has_apparmor,
                         .is_shutting_down = node->is_shutting_down};
}

static int oldest_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    const char *paths = "metadata.creationTimestamp metadata.name metadata.uid";
    int order = 0;

    for (const char *path; !order && (path = text_next(&paths, ' '));)
        order = strcmp(js_str(a, path), js_str(b, path));
    return order;
}

static json_t *undecided(const struct node *node)
{
    json_t *pods = json_array();

    MAP_EACH (slot, &node->pods->records) {
        const struct pod_record *record = slot->value;
        const json_t *notes = record_notes(record);

        if (!js_get(notes, "admitted") && !js_get(notes, "rejected") && !record->is_finished &&
            !record->is_gone)
            json_array_append(pods, record_wanted(record));
    }
    js_sort(pods, oldest_first, NULL);
    return pods;
}

/* It was admitted before this process started, and is not judged again. */
static bool was_admitted(const struct node *node, const json_t *pod)
{
    return js_get(pod, "status.startTime") ||
           json_array_size(runtime_sandboxes(node, obj_uid(pod)));
}

static bool must_wait(const struct node *node, const struct room *room, const json_t *pod)
{
    if (!pod_is_static(pod))
        return !room->node || cache_state(node->pod_cache) != CACHE_SYNCED;
    /* An earlier version of a static pod may hold its ports and files. */
    MAP_EACH (slot, &node->pods->records) {
        const struct pod_record *other = slot->value;

        if (other->is_gone && !other->is_finished && text_eq(other->key, obj_key(pod)))
            return true;
    }
    JS_EACH (each, runtime_uids(node)) {
        const char *uid = js_str(each, "");
        const json_t *sandbox = json_array_get(runtime_sandboxes(node, uid), 0);

        if (record_get(node, uid))
            continue;
        if (!runtime_knows(node, uid) || (js_is(sandbox, "metadata.name", obj_name(pod)) &&
                                          js_is(sandbox, "metadata.namespace", obj_namespace(pod))))
            return true;
    }
    return false;
}

static void plan_admission(struct plan *plan, struct node *node, struct room *room, json_t *pod)
{
    json_t *allocated = allocation(pod, js_get(pod, "status"));

    JS_EACH (container, pod_sized_containers(pod))
        js_set(container, "resources", js_get(allocated, js_str(container, "name")));
    plan_on(plan, &GRANT, node, pod, json_pack("{so}", "allocated", allocated));
    json_array_append((json_t *)room->active, pod);
}

/* False if the pods after it must wait, since it is about to get what others give up. */
static bool decide(struct plan *plan, struct node *node, struct room *room, json_t *pod)
{
    json_t *objection = fit_objection(room, pod);
    bool is_short = text_starts(js_str(objection, "reason"), "OutOf");
    const json_t *victims = is_short && pod_is_critical(pod) ? fit_victims(room, pod) : NULL;

    JS_EACH (victim, victims)
        plan_on(plan, &PREEMPT, node, victim, json_object());
    if (json_array_size(victims))
        return false;
    if (!objection) {
        plan_admission(plan, node, room, pod);
        return true;
    }
    /* The scheduler may have seen a newer Node. */
    if (!pod_is_static(pod) &&
        text_among(js_str(objection, "reason"), "NodeAffinity TaintToleration Unsupported"))
        plan_confirm_current(plan, node->node_cache, room->node);
    plan_on(plan, &REJECT, node, pod, objection);
    return true;
}

static void decide_resizes(struct plan *plan, struct node *node, struct room *room)
{
    JS_EACH (pod, room->active) {
        const struct pod_record *record = record_get(node, obj_uid(pod));
        json_t *wanted = record_wanted(record), *has = allocation(pod, NULL);
        bool is_resized = !diff_equal(has, allocation(wanted, NULL));

        if (!is_resized && !js_get(record_notes(record), "resize"))
            continue;

        json_t *objection = is_resized ? fit_resize_objection(room, wanted) : NULL;
        plan_on(plan, &GRANT, node, pod,
                json_pack("{so so?}", "allocated", objection ? has : allocation(wanted, NULL),
                          "resize", objection));
        if (!objection)
            json_array_set((json_t *)room->active, pod_index, wanted);
    }
}

void admit_plan(struct plan *plan, void *context, const char *key UNUSED)
{
    struct node *node = context;

    if (!runtime_is_listed(node) || runtime_problem(node))
        return;

    struct room room = current_room(node);
    json_t *new_pods = json_array();

    JS_EACH (pod, undecided(node)) {
        if (!runtime_knows(node, obj_uid(pod))) {
            plan_again_at(plan, plan->now);
            return;
        }
        if (pod_is_finished(pod))
            continue;
        if (was_admitted(node, pod))
            plan_admission(plan, node, &room, pod);
        else if (!obj_deleting(pod))
            json_array_append(new_pods, pod);
    }
    decide_resizes(plan, node, &room);
    JS_EACH (pod, new_pods) {
        if (must_wait(node, &room, pod))
            plan_again_at(plan, plan->now + SECOND);
        else if (!decide(plan, node, &room, pod))
            break;
    }
    plan_operate(plan, &BALANCE, node,
                 json_pack("{sO sO}", "allocatable", room.allocatable, "active", room.active));
}
