#include "node/pod/sandbox_jobs.h"

#include "base/file.h"
#include "node/container/configs.h"
#include "node/pod/pods.h"

static const struct resource RES_RUNTIME_CLASSES = {"node.k8s.io/v1", "RuntimeClass",
                                                    "runtimeclasses", false};

static void on_classes_state(void *pods)
{
    SCRATCH;

    pods_enqueue_all(((struct pods *)pods)->node);
}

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
                        (struct cache_listener){NULL, on_classes_state, pods});
    }
    if (cache_has(pods->runtime_classes, name))
        return js_str(cache_get(pods->runtime_classes, name), "handler");
    err_set(err, cache_state(pods->runtime_classes) == CACHE_LOADING ? ERR_RETRY : ERR_NOT_FOUND,
            "RuntimeClass \"%s\" not found", name);
    return NULL;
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

bool operate_run_sandbox(void *target, const json_t *step, struct err *err)
{
    const struct pod_scene *scene = target;
    const char *handler = runtime_handler(scene->record->node, scene->view->pod, err);

    if (!handler && err->kind == ERR_RETRY)
        return true;

    json_t *config = handler ? config_of_sandbox(scene, js_int(step, "attempt"), err) : NULL;
    struct job *job = job_begin(scene->record, SLOT_SANDBOX, "run", step);

    if (json_array_size(scene->view->containers))
        job_event(job, "Normal", "SandboxChanged",
                  "Pod sandbox changed, it will be killed and re-created.");
    if (config && file_make_dirs(js_str(config, "log_directory"), 0755, err))
        job_call(job, "RunPodSandbox",
                 json_pack("{so ss}", "config", config, "runtime_handler", handler),
                 2 * CRI_TIMEOUT, on_run);
    else
        fail_to_run(job, err->text);
    return true;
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

bool operate_stop_sandbox(void *target, const json_t *step, struct err *err UNUSED)
{
    job_call(job_begin(((struct pod_scene *)target)->record, SLOT_SANDBOX, "stop", step),
             "StopPodSandbox", json_pack("{ss}", "id", js_str(step, "id")), CRI_TIMEOUT,
             on_stopped);
    return true;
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

bool operate_remove_sandbox(void *target, const json_t *step, struct err *err UNUSED)
{
    job_call(job_begin(((struct pod_scene *)target)->record, SLOT_REMOVAL, "remove", step),
             "RemovePodSandbox", json_pack("{ss}", "id", js_str(step, "id")), CRI_TIMEOUT,
             on_removed);
    return true;
}
