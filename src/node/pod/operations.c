#include "node/pod/operations.h"

#include "node/container/probes.h"
#include "node/events.h"
#include "node/pod/manifests.h"
#include "node/pod/planners.h"
#include "node/pod/pods.h"
#include "node/resources/cgroups.h"
#include "node/volume/volumes.h"

#include <assert.h>

static void report(const struct pod_context *context, const json_t *step)
{
    struct pod_record *record = context->record;
    struct pods *pods = record->node->pods;
    const char *status = js_dump(js_get(step, "status"));

    if (!text_eq(status, record->status)) {
        xreplace(&record->status, status);
        reconciler_enqueue(pods->reports, record->uid);
        if (record->is_static)
            reconciler_enqueue(pods->mirrors, record->key);
    }
    if (context->view->is_settled) {
        record->is_finished = true;
        reconciler_enqueue(pods->admission, "all");
    }
}

static void probe(const struct pod_context *context, const json_t *step)
{
    probes_keep(context->record, js_get(step, "probes"));
}

static void note_kill(const struct pod_context *context, const json_t *step)
{
    record_note(context->record, js_get(step, "kill"), "instances.%s.kill", js_str(step, "id"));
    if (js_get(step, "message"))
        events_add(context->record->node, context->view->pod, js_str(step, "name"), "Normal",
                   "Killing", "%s", js_str(step, "message"));
}

static void tell_of_back_off(const struct pod_context *context, const json_t *step)
{
    const char *path = scratch_printf("instances.%s.told", js_str(step, "id"));

    if (!js_bool(context->view->notes, path))
        events_add(context->record->node, context->view->pod, js_str(step, "name"), "Warning",
                   "BackOff", "%s", js_str(step, "message"));
    record_note(context->record, json_true(), "%s", path);
}

static void end(const struct pod_context *context, const json_t *step)
{
    record_note(context->record, js_get(step, "ending"), "ending");
    if (js_is(step, "ending.reason", "DeadlineExceeded"))
        events_add(context->record->node, context->view->pod, NULL, "Normal", "DeadlineExceeded",
                   "%s", js_str(step, "ending.message"));
}

static void reject(const struct pod_context *context, const json_t *step)
{
    admit_reject(context->record, step);
}

static bool size_cgroup(const struct pod_context *context, const json_t *step, struct err *err)
{
    struct pod_record *record = context->record;
    bool is_set = cgroups_set_pod(record->node, context->view->pod, js_get(step, "limits"), err);

    record_note(record, is_set ? NULL : json_true(), "cgroupInDoubt");
    if (is_set)
        record_note(record, js_get(step, "limits"), "cgroup");
    if (is_set || err->kind == ERR_RETRY)
        return true;
    events_add(record->node, context->view->pod, NULL, "Warning", "FailedCreatePodContainer", "%s",
               err->text);
    return false;
}

static void mount_volumes(const struct pod_context *context, const json_t *step UNUSED)
{
    volumes_prepare(context->record->node, context->view->pod);
}

static void unmount_volumes(const struct pod_context *context, const json_t *step UNUSED)
{
    volumes_release(context->record->node, context->record->uid);
}

static bool clear(const struct pod_context *context, const json_t *step UNUSED, struct err *err)
{
    struct pod_record *record = context->record;

    if (!cgroups_remove_pod(record->node, record->uid, err))
        return err->kind == ERR_RETRY;
    record->is_cleared = true;
    reconciler_enqueue(record->node->pods->reports, record->uid);
    pods_enqueue(record->node, record->uid);
    return true;
}

void operations_forget(void *record)
{
    jobs_cancel(record);
    probes_keep(record, NULL);
    record_free(record);
}

static void forget(const struct pod_context *context, const json_t *step UNUSED)
{
    struct pod_record *record = context->record;
    struct node *node = record->node;
    bool was_static = record->is_static;

    reconciler_enqueue(node->pods->mirrors, record->key);
    operations_forget(map_remove(&node->pods->records, scratch_strdup(record->uid)));
    /* Its manifest may have come back meanwhile. */
    if (was_static)
        manifests_read_soon(node);
}

/* Each has one of the two functions. Most cannot fail, or put their failure in the pod's notes. */
static const struct step_kind {
    const char *name;
    operate_fn *run;
    bool (*attempt)(const struct pod_context *context, const json_t *step, struct err *err);
} kinds[] = {
    {"report", report},
    {"probe", probe},
    {"cgroup", .attempt = size_cgroup},
    {"mount", mount_volumes},
    {"runSandbox", operate_run_sandbox},
    {"pull", operate_pull},
    {"start", operate_start},
    {"backOff", tell_of_back_off},
    {"resize", operate_resize},
    {"reject", reject},
    {"end", end},
    {"kill", note_kill},
    {"preStop", operate_pre_stop},
    {"stop", operate_stop},
    {"stopSandbox", operate_stop_sandbox},
    {"remove", operate_remove},
    {"removeSandbox", operate_remove_sandbox},
    {"unmount", unmount_volumes},
    {"clear", .attempt = clear},
    {"forget", forget},
};

static const struct step_kind *kind_of(const json_t *step)
{
    const struct step_kind *kind = kinds;

    while (!js_is(step, "do", kind->name)) {
        kind++;
        assert(kind < kinds + COUNT(kinds));
    }
    return kind;
}

static bool perform(void *context, const json_t *step, struct err *err)
{
    const struct step_kind *kind = kind_of(step);

    if (kind->attempt)
        return kind->attempt(context, step, err);
    kind->run(context, step);
    return true;
}

void operations_plan(struct plan *plan, struct pod_context *context, const json_t *step)
{
    plan_operate(plan, SCRATCH_NEW(struct operation, kind_of(step)->name, perform), context, step);
}
