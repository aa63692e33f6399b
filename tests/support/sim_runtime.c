#include "support/sim_runtime.h"

#include "net/loop.h"
#include "node/cri/cri.h"
#include "node/cri/message.h"
#include "support/sim_internal.h"

#include <string.h>

struct sim sim;
static struct arena *memory;
static struct buf calls;
static uint64_t dice;
static bool is_shuffled;
static unsigned serial;

struct call {
    struct call *next;
    struct timer timer;
    const char *method;
    const json_t *request;
    const ProtobufCMessageDescriptor *reply_type;
    grpc_reply_fn *done;
    void *arg;
    struct arena arena;
};

static struct call *in_flight;

void sim_runtime_reset(uint64_t seed)
{
    memory = scratch_arena();
    sim = (struct sim){
        .sandboxes = json_array(), .containers = json_array(), .passing = "true", .failing = ""};
    dice = seed;
    is_shuffled = seed;
    serial = 0;
    buf_free(&calls);
}

const char *sim_take_calls(void)
{
    const char *text = calls.len ? buf_scratch(&calls) + 2 : "";

    buf_free(&calls);
    return text;
}

static void log_call(const char *verb, const char *what)
{
    buf_printf(&calls, "; %s%s%s", verb, *what ? " " : "", what);
}

static const char *uid_of(const json_t *item)
{
    return js_str(json_object_get(js_get(item, "labels"), LABEL_POD_UID), "");
}

static void exit_with(json_t *container, int64_t code, int64_t time)
{
    SCRATCH_IN(memory);

    if (js_int(container, "state") == CONTAINER_EXITED)
        return;
    js_set_int(container, "state", CONTAINER_EXITED);
    js_set_int(container, "exit_code", code);
    js_set_int(container, "finished_at", time * CRI_NANOS);
    js_set_str(container, "reason", code ? "Error" : "Completed");
}

static void let_time_pass(void)
{
    JS_EACH (container, sim.containers)
        if (js_get(container, "ends_at") && js_int(container, "ends_at") <= clock_now())
            exit_with(container, js_int(container, "ends_with"), js_int(container, "ends_at"));
}

size_t sim_running(const char *uid, const char *name)
{
    size_t count = 0;

    let_time_pass();
    JS_EACH (container, sim.containers)
        count += js_int(container, "state") == CONTAINER_RUNNING &&
                 text_eq(uid_of(container), uid) &&
                 (!name || js_is(container, "metadata.name", name));
    return count;
}

void sim_kill(json_t *item)
{
    SCRATCH_IN(memory);

    if (js_get(item, "pod_sandbox_id") && js_int(item, "state") == CONTAINER_RUNNING)
        exit_with(item, 137, clock_now());
    else if (!js_get(item, "pod_sandbox_id"))
        js_set_int(item, "state", SANDBOX_NOT_READY);
}

static json_t *part(const json_t *item, const char *fields)
{
    json_t *shown = json_object();

    js_copy_fields(shown, item, fields);
    return shown;
}

static json_t *listing(const json_t *request, const json_t *items, const char *fields)
{
    const json_t *uid = json_object_get(js_get(request, "filter.label_selector"), LABEL_POD_UID);
    json_t *list = json_array();

    JS_EACH (item, items)
        if (!uid || js_is(uid, "", uid_of(item)))
            json_array_append(list, part(item, fields));
    return list;
}

/* As in containerd, a name and an attempt are taken until what has them is removed. */
static json_t *make(json_t *items, const json_t *request)
{
    const json_t *config = js_get(request, "config");

    JS_EACH (item, items)
        if (json_equal(js_get(item, "metadata"), js_get(config, "metadata")) &&
            text_eq(uid_of(item), uid_of(config)))
            return NULL;

    SCRATCH_IN(memory);
    json_t *item = js_copy(request);

    js_copy_fields(item, js_get(item, "config"), "metadata labels annotations");
    js_set_str(item, "id", scratch_printf("id%u", ++serial));
    js_set_int(item, "created_at", clock_now() * CRI_NANOS);
    js_set(item, "linux.namespaces.options",
           js_get(item, "config.linux.security_context.namespace_options"));
    if (items == sim.sandboxes)
        js_set_str(item, "network.ip", scratch_printf("10.0.0.%u", serial));
    else
        js_set(item, "image", js_get(item, "config.image"));
    json_array_append(items, item);
    log_call(items == sim.sandboxes ? "run" : "create",
             items == sim.sandboxes ? "" : js_str(item, "metadata.name"));
    return part(item, "id");
}

static json_t *start(json_t *container)
{
    const json_t *args = js_get(container, "config.args");
    const json_t *sandbox = js_find(sim.sandboxes, "id", js_str(container, "pod_sandbox_id"));
    int64_t code, lifetime;
    SCRATCH_IN(memory);

    if (!sandbox || js_int(sandbox, "state") != SANDBOX_READY ||
        js_int(container, "state") != CONTAINER_CREATED)
        return NULL;
    if (sim.on_start)
        sim.on_start(container);
    js_set_int(container, "state", CONTAINER_RUNNING);
    js_set_int(container, "started_at", clock_now() * CRI_NANOS);
    if (text_to_int(js_str(json_array_get(args, 0), ""), &code) &&
        text_to_int(js_str(json_array_get(args, 1), ""), &lifetime)) {
        js_set_int(container, "ends_with", code);
        js_set_int(container, "ends_at", clock_now() + lifetime);
    }
    log_call("start", js_str(container, "metadata.name"));
    return json_object();
}

static void drop(json_t *items, const json_t *gone)
{
    JS_EACH (item, items)
        if (item == gone)
            json_array_remove(items, item_index);
}

static json_t *on_container(const char *method, const json_t *request, json_t *container)
{
    const char *name = js_str(container, "metadata.name");

    if (text_eq(method, "ContainerStatus"))
        return json_pack("{so}", "status",
                         part(container, "id metadata state created_at started_at finished_at "
                                         "exit_code reason image annotations"));
    if (text_eq(method, "StartContainer"))
        return start(container);
    if (text_eq(method, "ExecSync")) {
        const char *word = js_str(json_array_get(js_get(request, "cmd"), 0), "");

        if (text_eq(word, "hook"))
            log_call("hook", name);
        return json_pack("{si}", "exit_code", !text_among(word, sim.passing));
    }
    if (text_eq(method, "StopContainer")) {
        exit_with(container, 0, clock_now());
        log_call("stop", name);
    } else if (text_eq(method, "RemoveContainer")) {
        drop(sim.containers, container);
        log_call("remove", name);
    } else {
        assert_string_equal(method, "UpdateContainerResources");
        log_call("resize", name);
    }
    return json_object();
}

static json_t *on_sandbox(const char *method, json_t *sandbox)
{
    SCRATCH_IN(memory);

    if (text_eq(method, "PodSandboxStatus"))
        return json_pack(
            "{so}", "status",
            part(sandbox, "id metadata state created_at network linux runtime_handler"));
    JS_EACH (container, sim.containers)
        if (js_is(container, "pod_sandbox_id", js_str(sandbox, "id")))
            exit_with(container, 137, clock_now());
    if (js_get(sandbox, "network"))
        log_call("halt", "");
    js_set_int(sandbox, "state", SANDBOX_NOT_READY);
    js_del(sandbox, "network");
    if (text_eq(method, "RemovePodSandbox"))
        drop(sim.sandboxes, sandbox);
    return json_object();
}

static json_t *on_image(const char *method, const char *image)
{
    bool is_there = !text_eq(image, sim.absent_image);

    if (text_eq(method, "ImageStatus"))
        return is_there ? json_pack("{s{ss}}", "image", "id", image) : json_object();
    log_call("pull", image);
    return is_there ? json_pack("{ss}", "image_ref", image) : NULL;
}

static json_t *modern_traits(const char *method)
{
    if (text_eq(method, "Version"))
        return J("{'runtime_name': 'containerd', 'runtime_version': 'v2.2.0'}");
    return J("{'runtime_handlers': [{'features': {'user_namespaces': true}}, {'name': 'old'}]}");
}

static json_t *answer(const char *method, const json_t *request)
{
    json_t *container = js_find(sim.containers, "id", js_str(request, "id"));
    json_t *sandbox = js_find(sim.sandboxes, "id", js_str(request, "id"));

    let_time_pass();
    if (js_get(request, "id"))
        return container ? on_container(method, request, container)
                         : (sandbox ? on_sandbox(method, sandbox) : NULL);
    if (js_get(request, "image"))
        return on_image(method, js_str(request, "image.image"));
    if (js_get(request, "config"))
        return make(text_eq(method, "RunPodSandbox") ? sim.sandboxes : sim.containers, request);
    if (text_eq(method, "ListPodSandbox"))
        return json_pack("{so}", "items", listing(request, sim.sandboxes, "id metadata state"));
    if (text_eq(method, "ListContainers"))
        return json_pack("{so}", "containers",
                         listing(request, sim.containers, "id pod_sandbox_id state labels"));
    if (sim.is_modern && text_among(method, "Status Version"))
        return modern_traits(method);
    if (js_bool(request, "verbose") && sim.settings)
        return json_pack("{s{ss}}", "info", "config", sim.settings);
    return text_eq(method, "Version") ? json_pack("{ss}", "runtime_name", "sim") : json_object();
}

static void free_call(struct call *call)
{
    struct call **link = &in_flight;

    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    timer_stop(&call->timer);
    arena_free(&call->arena);
    free(call);
}

static bool is_faulty(void)
{
    return sim.fault_percent && seeded_below(&dice, 200) < sim.fault_percent;
}

static void serve(void *arg)
{
    struct call *call = arg;
    bool is_heard = !sim.is_down && !text_among(call->method, sim.failing) && !is_faulty();
    const json_t *reply = is_heard ? answer(call->method, call->request) : NULL;
    AUTO_BUF struct buf bytes = {0};

    if (reply && !is_faulty()) {
        grpc_pack(message_from_json(call->reply_type, reply), &bytes);
        call->done(call->arg, &(struct grpc_status){0},
                   grpc_unpack(call->reply_type, bytes.data, bytes.len));
    } else {
        call->done(call->arg, &(struct grpc_status){GRPC_UNAVAILABLE, "no luck"}, NULL);
    }
    free_call(call);
}

void simulated_call(struct grpc_client *client, const struct grpc_request *request,
                    grpc_reply_fn *done, void *arg) __asm__("__wrap_grpc_client_call");

void simulated_call(struct grpc_client *client UNUSED, const struct grpc_request *request,
                    grpc_reply_fn *done, void *arg)
{
    struct call *call = NEW(struct call);
    const char *method = strrchr(request->path, '/') + 1;

    *call = (struct call){in_flight, {serve, call}, method, NULL, request->reply_type, done, arg};
    in_flight = call;
    {
        SCRATCH_IN(&call->arena);

        call->request = message_to_json(request->message);
    }
    timer_start(&call->timer, (text_eq(method, "StopContainer") ? SECOND : 1) +
                                  (is_shuffled ? seeded_below(&dice, 150) : 0));
}

void sim_runtime_hang_up(void)
{
    while (in_flight)
        free_call(in_flight);
}
