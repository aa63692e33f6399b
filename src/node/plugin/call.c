#include "node/plugin/call.h"

#include "node/cri/message.h"
#include "node/plugin.pb-c.h"

#include <assert.h>
#include <string.h>

#define WATCHER "/pluginregistration.Registration/"
#define DEVICES "/v1beta1.DevicePlugin/"
#define CSI "/csi.v1.Node/"
#define TYPES(request, reply) &plugin__##request##__descriptor, &plugin__##reply##__descriptor

static const struct method {
    const char *path;
    const ProtobufCMessageDescriptor *request, *reply;
    int64_t timeout; /* 0 for a stream */
} methods[] = {
    {WATCHER "GetInfo", TYPES(empty, info), 10 * SECOND},
    {WATCHER "NotifyRegistrationStatus", TYPES(verdict, empty), 10 * SECOND},
    {DEVICES "GetDevicePluginOptions", TYPES(empty, device_options), 10 * SECOND},
    {DEVICES "ListAndWatch", TYPES(empty, device_list)},
    {DEVICES "GetPreferredAllocation", TYPES(device_offers, device_choices), 30 * SECOND},
    {DEVICES "Allocate", TYPES(device_choices, device_grants), 2 * MINUTE},
    {DEVICES "PreStartContainer", TYPES(device_ids, empty), 30 * SECOND},
    {CSI "NodeGetInfo", TYPES(empty, node_info), 2 * MINUTE},
    {CSI "NodeGetCapabilities", TYPES(empty, node_capabilities), 2 * MINUTE},
    {CSI "NodeStageVolume", TYPES(stage, empty), 2 * MINUTE},
    {CSI "NodePublishVolume", TYPES(publish, empty), 2 * MINUTE},
    {CSI "NodeExpandVolume", TYPES(expand, empty), 2 * MINUTE},
    {CSI "NodeUnpublishVolume", TYPES(volume_at, empty), 2 * MINUTE},
    {CSI "NodeUnstageVolume", TYPES(volume_at, empty), 2 * MINUTE},
};

static const struct method *method_named(const char *name)
{
    const struct method *method = methods;

    while (!text_eq(strrchr(method->path, '/') + 1, name)) {
        method++;
        assert(method < methods + COUNT(methods));
    }
    return method;
}

void plugin_call_cancel(struct plugin_call *call)
{
    grpc_client_free(call->client);
    timer_stop(&call->end);
    free(call->outcome);
    *call = (struct plugin_call){call->on_message};
}

bool plugin_call_is_running(const struct plugin_call *call)
{
    return call->done;
}

/* From a timer, since a client cannot be freed in its own callback. */
static void deliver(void *arg)
{
    struct plugin_call *call = arg, ended = *call;
    struct grpc_status status = {GRPC_OK};
    json_t *reply = call->code ? NULL : js_parse_text(call->outcome);

    if (call->code)
        grpc_fail(&status, call->code, "%s", call->outcome);
    plugin_call_cancel(call);
    ended.done(ended.arg, &status, reply);
}

static void on_reply(void *arg, const struct grpc_status *status, const void *reply)
{
    struct plugin_call *call = arg;

    call->code = status->code;
    call->outcome = xstrdup(reply ? js_dump(message_to_json(reply)) : status->text);
    timer_start(&call->end, 0);
}

static void on_streamed(void *arg, const void *message)
{
    const struct plugin_call *call = arg;

    call->on_message(call->arg, message_to_json(message));
}

void plugin_call_start(struct plugin_call *call, const char *socket, const char *name,
                       const json_t *request, plugin_reply_fn *done, void *arg)
{
    SCRATCH;
    const struct method *method = method_named(name);
    struct grpc_status status;
    struct err err;

    plugin_call_cancel(call);
    *call = (struct plugin_call){call->on_message,
                                 done,
                                 arg,
                                 grpc_client_new(scratch_printf("unix://%s", socket), NULL, &err),
                                 {deliver, call}};
    if (!call->client) {
        grpc_fail(&status, GRPC_INVALID_ARGUMENT, "%s", err.text);
        on_reply(call, &status, NULL);
        return;
    }
    grpc_client_call(call->client,
                     &(struct grpc_request){
                         method->path, message_from_json(method->request, request), method->reply,
                         method->timeout, method->timeout ? NULL : on_streamed},
                     on_reply, call);
}
