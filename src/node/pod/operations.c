#include "node/pod/operations.h"

#include "node/container/jobs.h"
#include "node/container/probes.h"
#include "node/container/pull_job.h"
#include "node/events.h"
#include "node/pod/admit.h"
#include "node/pod/manifests.h"
#include "node/pod/pods.h"
#include "node/pod/sandbox_jobs.h"
#include "node/resources/cgroups.h"
#include "node/volume/volumes.h"

#include <assert.h>

static bool report(void *target, const json_t *step, struct err *err UNUSED)
{
    const struct pod_scene *scene = target;
    struct pod_record *record = scene->record;
    struct pods *pods = record->node->pods;
    const char *status = js_dump(js_get(step, "status"));

    if (!text_eq(status, record->status)) {
        xreplace(&record->status, status);
        reconciler_enqueue(pods->reports, record->uid);
        if (record->is_static)
            reconciler_enqueue(pods->mirrors, record->key);
    }
    if (scene->view->is_settled) {
        record->is_finished = true;
        reconciler_enqueue(pods->admission, "all");
    }
    return true;
}

static bool probe(void *target, const json_t *step, struct err *err UNUSED)
{
    probes_keep(((struct pod_scene *)target)->record, js_get(step, "probes"));
    return true;
}

static bool doom(void *target, const json_t *step, struct err *err UNUSED)
{
    const struct pod_scene *scene = target;

    record_note(scene->record, js_get(step, "doom"), "instances.%s.doom", js_str(step, "id"));
    if (js_get(step, "message"))
        events_add(scene->record->node, scene->view->pod, js_str(step, "name"), "Normal", "Killing",
                   "%s", js_str(step, "message"));
    return true;
}

static bool tell_of_back_off(void *target, const json_t *step, struct err *err UNUSED)
{
    const struct pod_scene *scene = target;
    const char *path = scratch_printf("instances.%s.told", js_str(step, "id"));

    if (!js_bool(scene->view->notes, path))
        events_add(scene->record->node, scene->view->pod, js_str(step, "name"), "Warning",
                   "BackOff", "%s", js_str(step, "message"));
    record_note(scene->record, json_true(), "%s", path);
    return true;
}

static bool end(void *target, const json_t *step, struct err *err UNUSED)
{
    const struct pod_scene *scene = target;

    record_note(scene->record, js_get(step, "ending"), "ending");
    if (js_is(step, "ending.reason", "DeadlineExceeded"))
        events_add(scene->record->node, scene->view->pod, NULL, "Normal", "DeadlineExceeded", "%s",
                   js_str(step, "ending.message"));
    return true;
}

static bool reject(void *target, const json_t *step, struct err *err UNUSED)
{
    admit_reject(((struct pod_scene *)target)->record, step);
    return true;
}

static bool size_cgroup(void *target, const json_t *step, struct err *err)
{
    const struct pod_scene *scene = target;
    struct pod_record *record = scene->record;
    bool is_set = cgroups_set_pod(record->node, scene->view->pod, js_get(step, "limits"), err);

    record_note(record, is_set ? NULL : json_true(), "cgroupInDoubt");
    if (is_set)
        record_note(record, js_get(step, "limits"), "cgroup");
    if (is_set || err->kind == ERR_RETRY)
        return true;
    events_add(record->node, scene->view->pod, NULL, "Warning", "FailedCreatePodContainer", "%s",
               err->text);
    return false;
}

static bool mount_volumes(void *target, const json_t *step UNUSED, struct err *err UNUSED)
{
    const struct pod_scene *scene = target;

    volumes_prepare(scene->record->node, scene->view->pod);
    return true;
}

static bool unmount_volumes(void *target, const json_t *step UNUSED, struct err *err UNUSED)
{
    const struct pod_record *record = ((struct pod_scene *)target)->record;

    volumes_release(record->node, record->uid);
    return true;
}

static bool clear(void *target, const json_t *step UNUSED, struct err *err)
{
    struct pod_record *record = ((struct pod_scene *)target)->record;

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

static bool forget(void *target, const json_t *step UNUSED, struct err *err UNUSED)
{
    struct pod_record *record = ((struct pod_scene *)target)->record;
    struct node *node = record->node;
    bool was_static = record->is_static;

    reconciler_enqueue(node->pods->mirrors, record->key);
    operations_forget(map_remove(&node->pods->records, scratch_strdup(record->uid)));
    /* Its manifest may have come back meanwhile. */
    if (was_static)
        manifests_read_soon(node);
    return true;
}

static const struct operation operations[] = {
    {"report", report},
    {"probe", probe},
    {"cgroup", size_cgroup},
    {"mount", mount_volumes},
    {"runSandbox", operate_run_sandbox},
    {"pull", operate_pull},
    {"start", operate_start},
    {"backOff", tell_of_back_off},
    {"resize", operate_resize},
    {"reject", reject},
    {"end", end},
    {"doom", doom},
    {"preStop", operate_pre_stop},
    {"stop", operate_stop},
    {"stopSandbox", operate_stop_sandbox},
    {"remove", operate_remove},
    {"removeSandbox", operate_remove_sandbox},
    {"unmount", unmount_volumes},
    {"clear", clear},
    {"forget", forget},
};

void operations_plan(struct plan *plan, struct pod_scene *scene, const json_t *step)
{
    const struct operation *operation = operations;

    while (!js_is(step, "do", operation->name)) {
        operation++;
        assert(operation < operations + COUNT(operations));
    }
    plan_operate(plan, operation, scene, step);
}
