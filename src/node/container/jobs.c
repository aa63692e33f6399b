#include "node/pod/operations.h"

#include "base/file.h"
#include "base/int.h"
#include "node/container/configs.h"
#include "node/container/handler.h"
#include "node/cri/runtime.h"
#include "node/events.h"
#include "node/pod/steps.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define SHORTEST_GRACE (2 * SECOND)
#define LONGEST_HOOK (24 * HOUR)

/* Log collectors look for these links, in the folder beside that of the logs themselves. */
static const char *log_link(const struct pod_record *record, const char *name, const char *id)
{
    const char *folder = scratch_printf("%s/../containers", record->node->options.log_dir);
    const char *file =
        scratch_printf("%s_%s_%s-%s", key_name(record->key), key_namespace(record->key), name, id);

    return file_make_dirs(folder, 0755, &(struct err){0})
               ? scratch_printf("%s/%.251s.log", folder, file)
               : "";
}

static void on_post_start(void *arg, enum verdict verdict, const char *output UNUSED)
{
    struct job *job = arg;

    job->hook = NULL;
    /* The output is left out, since it may hold secrets. */
    if (verdict > VERDICT_BAD_STATUS) {
        job_event(job, "Warning", "FailedPostStartHook", "PostStartHook failed");
        record_note(job->record, json_string("postStart"), "instances.%s.broken",
                    js_str(job->details, "id"));
    }
    job_succeed(job);
}

static void fail_to_start(struct job *job, const char *reason, const char *message)
{
    job_event(job, "Warning", "Failed", "Error: %s", message);
    job_fail(job, reason, message);
}

static void on_started(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct job *job = arg;
    const char *id = js_str(job->details, "id");

    if (!reply) {
        fail_to_start(job, "RunContainerError", status->text);
        return;
    }
    job_event(job, "Normal", "Started", "Started container %s", job->slot);
    (void)!symlink(js_str(job->details, "log"), log_link(job->record, job->slot, id));
    if (!js_get(job->details, "hook")) {
        job_succeed(job);
        return;
    }
    job_become(job, "postStart");
    runtime_refresh(job->record->node, job->record->uid);
    job->hook = attempt_start(job->record->node, id, js_get(job->details, "hook"), LONGEST_HOOK,
                              on_post_start, job);
}

static void on_created(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct job *job = arg;

    record_note(job->record, NULL, "image.%s", job->slot);
    if (!reply) {
        fail_to_start(job, "CreateContainerError", status->text);
        return;
    }
    job_remember(job, "id", js_get(reply, "id"));
    job_event(job, "Normal", "Created", "Created container: %s", job->slot);
    job_call(job, "StartContainer", job_request(job), CRI_TIMEOUT, on_started);
}

static json_t *creation_request(const struct pod_context *context, const json_t *step,
                                const struct container_setup *setup, struct err *err)
{
    const struct pod_view *view = context->view;
    const char *name = js_str(step, "name");
    json_t *sandbox = config_of_sandbox(context, js_int(view->sandbox, "metadata.attempt"), err);
    json_t *config =
        sandbox ? config_of_container(context, step, js_get(js_get(view->notes, "image"), name),
                                      setup, err)
                : NULL;

    if (!config ||
        !file_make_dirs(scratch_printf("%s/%s", js_str(sandbox, "log_directory"), name), 0755, err))
        return NULL;
    return json_pack("{ss so so}", "pod_sandbox_id", js_str(view->sandbox, "id"), "config", config,
                     "sandbox_config", sandbox);
}

void operate_start(const struct pod_context *context, const json_t *step)
{
    const struct pod_view *view = context->view;
    struct node *node = context->record->node;
    const json_t *container = step_container(context, step);
    const json_t *hook = js_get(container, "lifecycle.postStart");
    const char *name = js_str(step, "name"), *image = js_str(container, "image");
    struct container_setup setup = {0};
    struct err err = {0};
    enum setup_state state = setup_container(node, view->pod, container, view->pod_ips,
                                             js_int(step, "attempt"), &setup, &err);
    const json_t *request =
        state == SETUP_READY ? creation_request(context, step, &setup, &err) : NULL;

    if (request) {
        struct job *job = job_begin(context->record, name, "start", step);

        job_remember(job, "image", json_string(image));
        job_remember(job, "hook", hook ? steps_handler(view, container, hook) : NULL);
        job_remember(
            job, "log",
            js_string(scratch_printf("%s/%s", js_str(request, "sandbox_config.log_directory"),
                                     js_str(request, "config.log_path"))));
        job_call(job, "CreateContainer", request, CRI_TIMEOUT, on_created);
    } else if (state != SETUP_PENDING &&
               job_note_failure(context->record, name, "setup", "CreateContainerConfigError",
                                err.text, image)) {
        events_add(node, view->pod, name, "Warning", "Failed", "Error: %s", err.text);
    }
}

static void on_pre_stop(void *arg, enum verdict verdict, const char *output UNUSED)
{
    struct job *job = arg;

    job->hook = NULL;
    if (verdict > VERDICT_BAD_STATUS)
        job_event(job, "Warning", "FailedPreStopHook", "PreStopHook failed");
    job_succeed(job);
}

void operate_pre_stop(const struct pod_context *context, const json_t *step)
{
    struct pod_record *record = context->record;
    struct job *job = job_begin(record, js_str(step, "name"), "preStop", step);

    record_note(record, json_true(), "instances.%s.hooked", js_str(step, "id"));
    job->hook = attempt_start(record->node, js_str(step, "id"), js_get(step, "hook"),
                              int_max(js_int(step, "deadline") - clock_now(), 1), on_pre_stop, job);
}

static void on_stopped(void *job, const struct grpc_status *status, json_t *reply)
{
    if (reply || status->code == GRPC_NOT_FOUND) {
        job_succeed(job);
    } else {
        job_event(job, "Warning", "FailedKillPod", "error killing pod: %s", status->text);
        job_fail(job, "KillContainerError", status->text);
    }
}

void operate_stop(const struct pod_context *context, const json_t *step)
{
    struct job *job = job_begin(context->record, js_str(step, "name"), "stop", step);
    int64_t grace = int_max(js_int(step, "deadline") - clock_now(), SHORTEST_GRACE);
    json_t *request = job_request(job);

    js_set_int(request, "timeout", (grace + SECOND - 1) / SECOND);
    job_call(job, "StopContainer", request, grace + CRI_TIMEOUT, on_stopped);
}

static void on_resized(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct job *job = arg;

    if (!reply) {
        job_fail(job, "Error", status->text);
        return;
    }
    record_note(job->record, js_get(job->details, "resources"), "instances.%s.resources",
                js_str(job->details, "id"));
    job_succeed(job);
}

/* On cgroup v2, a limit below what is in use would kill the container. */
static void on_usage(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct job *job = arg;
    const json_t *stats =
        js_find(js_get(reply, "stats"), "attributes.id", js_str(job->details, "id"));
    int64_t used = js_int(stats, "memory.working_set_bytes.value");
    int64_t limit = js_int(job->details, "linux.memory_limit_in_bytes");
    json_t *request = job_request(job);

    js_set(request, "linux", js_get(job->details, "linux"));
    if (limit && used > limit)
        job_fail(job, "Error",
                 scratch_printf("cannot decrease memory limits: container \"%s\" uses more than "
                                "%" PRId64 " bytes",
                                job->slot, limit));
    else
        job_call(job, "UpdateContainerResources", request, CRI_TIMEOUT, on_resized);
}

void operate_resize(const struct pod_context *context, const json_t *step)
{
    const json_t *container = step_container(context, step);
    const json_t *resources = js_get(container, "resources");
    struct job *job = job_begin(context->record, js_str(step, "name"), "resize", step);

    job_remember(job, "resources", resources ? resources : json_object());
    job_remember(job, "linux", config_of_resources(context, container));
    job_call(job, "ListContainerStats", NULL, CRI_TIMEOUT, on_usage);
}

/* With the files that rotation made of it. */
static void remove_log(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *folder = scratch_strndup(path, slash ? (size_t)(slash - path) : 0);
    const char **names =
        slash && text_ends(path, ".log") ? file_list(folder, &(struct err){0}) : NULL;

    for (; names && *names; names++)
        if (text_starts(*names, slash + 1))
            unlink(scratch_printf("%s/%s", folder, *names));
}

static void on_removed(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct job *job = arg;
    struct pod_record *record = job->record;
    const char *id = js_str(job->details, "id"), *name = js_str(job->details, "metadata.name");

    if (!reply) {
        job_fail(job, "RemoveContainerError", status->text);
        return;
    }
    remove_log(js_str(job->details, "log_path"));
    unlink(log_link(record, name, id));
    unlink(setup_termination_log(record->node, record->uid, name,
                                 js_int(job->details, "metadata.attempt")));
    record_note(record, NULL, "instances.%s", id);
    job_succeed(job);
}

void operate_remove(const struct pod_context *context, const json_t *step)
{
    struct job *job = job_begin(context->record, SLOT_REMOVAL, "remove", step);

    job_call(job, "RemoveContainer", job_request(job), CRI_TIMEOUT, on_removed);
}
