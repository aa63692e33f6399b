/* The operations on a pod's sandboxes. */
#include "node/pod/operations.h"

#include "base/file.h"
#include "node/container/configs.h"
#include "node/cri/runtime.h"
#include "node/pod/planners.h"
#include "node/pod/pods.h"
#include "node/pod/support.h"
#include "node/pod/user_namespace.h"

/* "" for the default one. NULL with ERR_RETRY until the classes are known. */
static const char *runtime_handler(struct node *node, const json_t *pod, struct err *err)
{
    const char *name = js_str(pod, "spec.runtimeClassName");
    struct pods *pods = node->pods;

    if (!*name)
        return "";
    if (!pods->runtime_classes) {
        pods->runtime_classes = cluster_cache(node->cluster, &RES_RUNTIME_CLASSES);
        cache_subscribe(pods->runtime_classes,
                        (struct cache_listener){NULL, pods_on_cache_state, node});
    }
    if (cache_has(pods->runtime_classes, name))
        return js_str(cache_get(pods->runtime_classes, name), "handler");
    return err_null(err,
                    cache_state(pods->runtime_classes) == CACHE_LOADING ? ERR_RETRY : ERR_NOT_FOUND,
                    "RuntimeClass \"%s\" not found", name);
}

static void fail_to_run(struct job *job, const char *message)
{
    job_event(job, "Warning", "FailedCreatePodSandBox", "Failed to create pod sandbox: %s",
              message);
    job_fail(job, "CreatePodSandboxError", message);
}

static void on_run(void *job, const struct grpc_status *status, json_t *reply)
{
    reply ? job_succeed(job) : fail_to_run(job, status->text);
}

/* Admission did not know the handler of the pod's RuntimeClass, and the runtime may have changed.
 * A pod that has had a sandbox goes on, unless it could lose its user namespace. */
static bool reject_if_unsupported(const struct pod_context *context, const char *handler)
{
    const struct pod_view *view = context->view;
    const char *lack =
        support_lacked_by_pod(view->pod, runtime_traits(context->record->node), handler);

    if (!lack || (json_array_size(view->sandboxes) && !pod_has_user_namespace(view->pod)))
        return false;
    admit_reject(context->record,
                 json_pack("{ss so}", "reason", "Unsupported", "message", js_string(lack)));
    return true;
}

void operate_run_sandbox(const struct pod_context *context, const json_t *step)
{
    struct err err = {0};
    const char *handler = runtime_handler(context->record->node, context->view->pod, &err);

    if (handler ? reject_if_unsupported(context, handler) : err.kind == ERR_RETRY)
        return;

    bool may_run = handler && (!pod_has_user_namespace(context->view->pod) ||
                               user_namespace_claim(context->record, &err));
    json_t *config = may_run ? config_of_sandbox(context, js_int(step, "attempt"), &err) : NULL;
    struct job *job = job_begin(context->record, SLOT_SANDBOX, "run", step);

    if (json_array_size(context->view->containers))
        job_event(job, "Normal", "SandboxChanged",
                  "Pod sandbox changed, it will be killed and re-created.");
    if (config && file_make_dirs(js_str(config, "log_directory"), 0755, &err))
        job_call(job, "RunPodSandbox",
                 json_pack("{so ss}", "config", config, "runtime_handler", handler),
                 2 * CRI_TIMEOUT, on_run);
    else
        fail_to_run(job, err.text);
}

static void on_stopped(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct job *job = arg;

    if (reply || status->code == GRPC_NOT_FOUND) {
        record_note(job->record, json_true(), "instances.%s.stopped", js_str(job->details, "id"));
        job_succeed(job);
    } else {
        job_event(job, "Warning", "FailedKillPod", "error killing pod: %s", status->text);
        job_fail(job, "KillPodSandboxError", status->text);
    }
}

void operate_stop_sandbox(const struct pod_context *context, const json_t *step)
{
    struct job *job = job_begin(context->record, SLOT_SANDBOX, "stop", step);

    job_call(job, "StopPodSandbox", job_request(job), CRI_TIMEOUT, on_stopped);
}

static void on_removed(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct job *job = arg;

    if (reply) {
        record_note(job->record, NULL, "instances.%s", js_str(job->details, "id"));
        job_succeed(job);
    } else {
        job_fail(job, "RemovePodSandboxError", status->text);
    }
}

void operate_remove_sandbox(const struct pod_context *context, const json_t *step)
{
    struct job *job = job_begin(context->record, SLOT_REMOVAL, "remove", step);

    job_call(job, "RemovePodSandbox", job_request(job), CRI_TIMEOUT, on_removed);
}
