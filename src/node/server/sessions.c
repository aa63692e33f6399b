#include "node/server/sessions.h"

#include "kube/streams/spdy_pings.h"
#include "model/pod.h"
#include "net/loop.h"
#include "net/relay.h"
#include "net/url.h"
#include "node/cri/cri.h"
#include "node/cri/runtime.h"

#include <errno.h>
#include <string.h>
#include <sys/queue.h>

struct sessions {
    struct node *node;
    LIST_HEAD(, session) all;
};

/* It waits for the URL, then for the connection, and then relays. */
struct session {
    LIST_ENTRY(session) link;
    struct node *node;
    struct http_call *call;
    char *method, *upgrade;
    struct bufferevent *runtime;
    struct relay *relay;
    struct spdy_pings pings;
};

static void end(struct session *session, const char *failure)
{
    if (session->call)
        http_reply_text(session->call, 500, failure);
    if (session->runtime)
        bufferevent_free(session->runtime);
    cri_forget(session->node->cri, session);
    relay_free(session->relay);
    spdy_pings_stop(&session->pings);
    LIST_REMOVE(session, link);
    free(session->method);
    free(session->upgrade);
    free(session);
}

static void abandon(void *session)
{
    end(session, "the node is stopping");
}

static void on_relayed(void *arg)
{
    struct session *session = arg;

    session->relay = NULL;
    abandon(session);
}

static void on_connected(struct bufferevent *runtime, short what, void *arg)
{
    struct session *session = arg;
    SCRATCH;

    if (!(what & BEV_EVENT_CONNECTED)) {
        end(session, scratch_printf("reach the runtime's streaming server: %s", strerror(errno)));
        return;
    }
    address_tune_connection(bufferevent_getfd(runtime));

    struct bufferevent *client = http_call_take(session->call);
    struct relay_options options = {0};
    if (spdy_is_asked_for(session->upgrade))
        options = spdy_pings_start(&session->pings, client, SPDY_PING_PAUSE);
    session->relay = relay_start_with(runtime, client, &options, on_relayed, session);
    session->call = NULL;
    session->runtime = NULL;
}

static void on_url(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct session *session = arg;
    struct address address;
    struct url url;

    if (!reply) {
        end(session, status->text);
        return;
    }
    if (!url_parse(js_str(reply, "url"), &url) || !text_eq(url.scheme, "http") ||
        !address_parse(&address, url_host_port(url.host, url.port))) {
        end(session, "the runtime's streaming server must speak plain HTTP at an IP address; set "
                     "it to 127.0.0.1 in the runtime's configuration");
        return;
    }
    session->runtime =
        bufferevent_socket_new(loop_base(), -1, BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    bufferevent_setcb(session->runtime, NULL, NULL, on_connected, session);
    evbuffer_add_printf(bufferevent_get_output(session->runtime),
                        "%s %s HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\n%s\r\n",
                        session->method, url.path, url.authority, session->upgrade);
    if (bufferevent_socket_connect(session->runtime, &address.any, (int)address_size(&address)))
        on_connected(session->runtime, BEV_EVENT_ERROR, session);
}

static json_t *port_forward(const struct node *node, const char *target, const json_t *pod,
                            struct err *err)
{
    const json_t *sandbox = json_array_get(runtime_sandboxes(node, obj_uid(pod)), 0);
    json_t *question = json_pack("{ss}", "id", js_str(sandbox, "id"));
    int64_t port;

    if (!sandbox)
        return err_null(err, ERR_NOT_FOUND, "pod not found (\"%s\")", obj_key(pod));
    for (const char *list; (list = http_target_next_value(&target, "port"));) {
        for (const char *item; (item = text_next(&list, ','));) {
            if (!text_to_int(item, &port) || port < 1 || port > UINT16_MAX)
                return err_null(err, ERR_INVALID, "\"%s\" is not a port", item);
            js_append(question, "port", json_integer(port));
        }
    }
    return question;
}

static json_t *exec_or_attach(const json_t *run, const char *target, bool is_exec, struct err *err)
{
    bool tty = http_target_is_set(target, "tty"), input = http_target_is_set(target, "input");
    bool output = http_target_is_set(target, "output");
    bool errors = !tty && http_target_is_set(target, "error");
    json_t *question = json_pack("{ss sb sb sb sb}", "id", js_str(run, "id"), "tty", tty, "stdin",
                                 input, "stdout", output, "stderr", errors);

    if (!input && !output && !errors)
        return err_null(err, ERR_INVALID, "you must specify at least 1 of stdin, stdout, stderr");
    for (const char *word; is_exec && (word = http_target_next_value(&target, "command"));) {
        if (!json_string(word))
            return err_null(err, ERR_INVALID, "the command is not valid UTF-8");
        js_append(question, "cmd", json_string(word));
    }
    return question;
}

static json_t *question_for(const struct node *node, const char *target, const char *operation,
                            const json_t *pod, const char *container, struct err *err)
{
    if (!container)
        return port_forward(node, target, pod, err);

    const json_t *run = js_find(runtime_containers(node, obj_uid(pod)), "metadata.name", container);
    if (js_int(run, "state") != CONTAINER_RUNNING)
        return err_null(err, ERR_NOT_FOUND, "container not found (\"%s\")", container);

    json_t *question = exec_or_attach(run, target, text_eq(operation, "exec"), err);
    /* A container has a terminal or none, whatever the client would like. */
    if (question && text_eq(operation, "attach") &&
        !js_bool(js_find(pod_containers(pod), "name", container), "tty"))
        js_del(question, "tty");
    return question;
}

void sessions_serve(struct sessions *sessions, struct http_call *call, const json_t *request,
                    const char *operation, const json_t *pod, const char *container)
{
    struct node *node = sessions->node;
    struct err err = {0};
    const json_t *question =
        question_for(node, js_str(request, "target"), operation, pod, container, &err);

    if (!*js_str(request, "upgrade")) {
        http_reply_text(call, 400, "Upgrade request required");
        return;
    }
    if (!question) {
        http_reply_text(call, err.kind == ERR_INVALID ? 400 : 500, err.text);
        return;
    }

    struct session *session = NEW_WITH(struct session, .node = node, .call = call,
                                       .method = xstrdup(js_str(request, "method")),
                                       .upgrade = xstrdup(js_str(request, "upgrade")));
    LIST_INSERT_HEAD(&sessions->all, session, link);
    http_call_observe(call, abandon, session);
    cri_call(node->cri,
             !container                   ? "PortForward"
             : text_eq(operation, "exec") ? "Exec"
                                          : "Attach",
             question, CRI_TIMEOUT, on_url, session);
}

struct sessions *sessions_new(struct node *node)
{
    return NEW_WITH(struct sessions, node);
}

void sessions_free(struct sessions *sessions)
{
    for (struct session *session = LIST_FIRST(&sessions->all), *next; session; session = next) {
        next = LIST_NEXT(session, link);
        abandon(session);
    }
    free(sessions);
}
