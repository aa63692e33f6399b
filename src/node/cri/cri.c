#include "node/cri/cri.h"

#include "node/cri.pb-c.h"
#include "node/cri/message.h"

#include <assert.h>
#include <sys/queue.h>

struct method {
    const char *name, *path;
    const ProtobufCMessageDescriptor *request, *reply;
};

#define METHOD(service, name, request, reply)                                                      \
    {                                                                                              \
#name, "/runtime.v1." #service "Service/" #name, &cri__##request##__descriptor,            \
            &cri__##reply##__descriptor                                                            \
    }

static const struct method methods[] = {
    METHOD(Runtime, Version, empty, version_reply),
    METHOD(Runtime, Status, status_request, status_reply),
    METHOD(Runtime, RuntimeConfig, empty, runtime_config_reply),
    METHOD(Runtime, UpdateRuntimeConfig, update_runtime_config, empty),
    METHOD(Image, ImageStatus, image_request, image_status_reply),
    METHOD(Image, PullImage, pull_image, pull_image_reply),
    METHOD(Image, ListImages, empty, list_images_reply),
    METHOD(Image, RemoveImage, image_request, empty),
    METHOD(Image, ImageFsInfo, empty, image_fs_info_reply),
    METHOD(Runtime, RunPodSandbox, run_sandbox, id),
    METHOD(Runtime, PodSandboxStatus, id, sandbox_status_reply),
    METHOD(Runtime, ListPodSandbox, list_sandboxes, list_sandboxes_reply),
    METHOD(Runtime, StopPodSandbox, id, empty),
    METHOD(Runtime, RemovePodSandbox, id, empty),
    METHOD(Runtime, CreateContainer, create_container, id),
    METHOD(Runtime, StartContainer, id, empty),
    METHOD(Runtime, ContainerStatus, id, container_status_reply),
    METHOD(Runtime, ListContainers, list_containers, list_containers_reply),
    METHOD(Runtime, StopContainer, stop_container, empty),
    METHOD(Runtime, RemoveContainer, id, empty),
    METHOD(Runtime, UpdateContainerResources, update_container, empty),
    METHOD(Runtime, ReopenContainerLog, id, empty),
    METHOD(Runtime, ExecSync, exec_sync, exec_sync_reply),
    METHOD(Runtime, Exec, exec, url),
    METHOD(Runtime, Attach, attach, url),
    METHOD(Runtime, PortForward, port_forward, url),
    METHOD(Runtime, ListContainerStats, empty, container_stats_reply),
};

struct call {
    LIST_ENTRY(call) entry;
    cri_reply_fn *done;
    void *arg;
};

struct cri {
    struct grpc_client *client;
    LIST_HEAD(, call) calls;
};

struct cri *cri_new(const char *socket_path, struct err *err)
{
    struct grpc_client *client =
        grpc_client_new(scratch_printf("unix://%s", socket_path), NULL, err);

    return client ? NEW_WITH(struct cri, client) : NULL;
}

void cri_free(struct cri *cri)
{
    if (!cri)
        return;
    grpc_client_free(cri->client);
    for (struct call *call = LIST_FIRST(&cri->calls), *next; call; call = next) {
        next = LIST_NEXT(call, entry);
        free(call);
    }
    free(cri);
}

static void send_call(struct cri *cri, const char *name, const json_t *request, int64_t timeout,
                      grpc_reply_fn *done, void *arg)
{
    SCRATCH;
    const struct method *method = methods;

    while (!text_eq(method->name, name)) {
        method++;
        assert(method < methods + COUNT(methods));
    }
    grpc_client_call(cri->client,
                     &(struct grpc_request){method->path,
                                            message_from_json(method->request, request),
                                            method->reply, timeout},
                     done, arg);
}

static void on_reply(void *arg, const struct grpc_status *status, const void *reply)
{
    struct call call = *(struct call *)arg;

    LIST_REMOVE((struct call *)arg, entry);
    free(arg);
    if (call.done)
        call.done(call.arg, status, reply ? message_to_json(reply) : NULL);
}

void cri_call(struct cri *cri, const char *method, const json_t *request, int64_t timeout,
              cri_reply_fn *done, void *arg)
{
    struct call *call = NEW_WITH(struct call, .done = done, .arg = arg);

    LIST_INSERT_HEAD(&cri->calls, call, entry);
    send_call(cri, method, request, timeout, on_reply, call);
}

void cri_call_plain(struct cri *cri, const char *method, grpc_reply_fn *done, void *arg)
{
    send_call(cri, method, NULL, 30 * SECOND, done, arg);
}

void cri_forget(struct cri *cri, const void *arg)
{
    for (struct call *call = LIST_FIRST(&cri->calls); call; call = LIST_NEXT(call, entry))
        if (call->arg == arg)
            call->done = NULL;
}
