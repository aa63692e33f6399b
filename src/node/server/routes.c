#include "node/server/routes.h"

#include "base/metrics.h"
#include "model/pod.h"
#include "net/monitor.h"
#include "node/cri/cri.h"
#include "node/cri/runtime.h"
#include "node/pod/pods.h"
#include "node/resources/machine.h"
#include "node/server/access.h"
#include "node/server/log_streams.h"
#include "node/server/pages.h"
#include "node/server/sessions.h"
#include "node/server/usage_report.h"

#include <string.h>

#define UPGRADE_HEADERS                                                                            \
    "upgrade origin sec-websocket-extensions sec-websocket-key sec-websocket-protocol "            \
    "sec-websocket-version x-stream-protocol-version"

struct routes {
    struct node *node;
    struct access *access;
    struct log_streams *logs;
    struct sessions *sessions;
    struct pages *pages;
};

/* A request until it is answered or handed on. */
struct pending {
    struct routes *routes;
    struct http_call *call;
    struct access_check *check;
    char *request; /* JSON, as sessions.h describes it */
};

/* Frees it, and returns its call. */
static struct http_call *end(struct pending *pending)
{
    struct http_call *call = pending->call;

    http_call_observe(call, NULL, NULL);
    access_cancel(pending->check);
    cri_forget(pending->routes->node->cri, pending);
    free(pending->request);
    free(pending);
    return call;
}

static void on_left(void *pending)
{
    http_reply_text(end(pending), 500, "");
}

static void on_stats(void *arg, const struct grpc_status *status UNUSED, json_t *stats)
{
    const struct node *node = ((struct pending *)arg)->routes->node;
    json_t *started = json_object();

    JS_EACH (container, runtime_all_containers(node))
        if (js_int(container, "state") == CONTAINER_RUNNING)
            json_object_set(started, js_str(container, "id"), js_get(container, "started_at"));
    http_reply(end(arg), 200, METRICS_TYPE, usage_report(machine_last_stats(node), stats, started));
}

/* /OPERATION/NAMESPACE/POD, and /CONTAINER but for portForward. */
static void serve_pod(const struct routes *routes, struct http_call *call, const json_t *request,
                      const char *operation, const char *rest)
{
    const char *namespace = text_next(&rest, '/'), *name = text_next(&rest, '/');
    const char *container = text_next(&rest, '/');
    const json_t *pod = name ? pods_find(routes->node, namespace, name) : NULL;

    if (!name || !container != text_eq(operation, "portForward") || text_next(&rest, '/'))
        http_reply_text(call, 404, "page not found");
    else if (!pod)
        http_reply_text(call, 404, scratch_printf("pod \"%s\" does not exist", name));
    else if (container && !js_find(pod_containers(pod), "name", container))
        http_reply_text(
            call, 404, scratch_printf("container \"%s\" not found in pod \"%s\"", container, name));
    else if (text_eq(operation, "containerLogs"))
        log_streams_serve(routes->logs, call, js_str(request, "target"), pod, container);
    else
        sessions_serve(routes->sessions, call, request, operation, pod, container);
}

static void serve(struct pending *pending, const json_t *request)
{
    const struct routes *routes = pending->routes;
    const char *path = http_target_path(js_str(request, "target")), *rest = path;
    const char *first = text_next(&rest, '/');
    bool upgrades = first && text_among(first, "exec attach portForward");
    AUTO_BUF struct buf body = {0};

    if (!text_among(js_str(request, "method"), upgrades ? "GET POST" : "GET")) {
        http_reply_text(end(pending), 405, "that method is not allowed here");
    } else if (upgrades || text_eq(first, "containerLogs")) {
        serve_pod(routes, end(pending), request, first, rest);
    } else if (pages_include(path)) {
        pages_serve(routes->pages, end(pending), js_str(request, "target"));
    } else if (text_eq(path, "/metrics/resource")) {
        cri_call(routes->node->cri, "ListContainerStats", NULL, 30 * SECOND, on_stats, pending);
    } else {
        int status = monitor_answer(routes->node->monitor, path, &body);

        http_reply(end(pending), status, METRICS_TYPE, buf_str(&body));
    }
}

static void on_verdict(void *arg, int status, const char *refusal)
{
    struct pending *pending = arg;

    pending->check = NULL;
    if (!refusal) {
        serve(pending, js_parse_text(pending->request));
        return;
    }
    http_call_make_last(pending->call);
    http_reply_text(end(pending), status, refusal);
}

static const char *verb_of(const char *method)
{
    return text_among(method, "GET HEAD") ? "get"
           : text_eq(method, "PUT")       ? "update"
           : text_eq(method, "PATCH")     ? "patch"
           : text_eq(method, "DELETE")    ? "delete"
                                          : "create";
}

static bool is_within(const char *path, const char *top)
{
    return text_eq(path, top) || text_starts(path, scratch_printf("%s/", top));
}

static const char *subresources_of(const char *path)
{
    if (is_within(path, "/metrics"))
        return "metrics";
    if (is_within(path, "/stats"))
        return "stats";
    if (is_within(path, "/pods"))
        return "pods proxy";
    return text_among(path, "/healthz /readyz") ? "healthz proxy" : "proxy";
}

static const char *bearer_token(const struct http_head *head)
{
    const char *rest = http_header(head, "Authorization"), *scheme = text_next(&rest, ' ');

    return scheme && !strcasecmp(scheme, "bearer") ? text_next(&rest, ' ') : NULL;
}

void routes_serve(struct routes *routes, struct http_call *call, const struct http_head *head,
                  const json_t *user)
{
    struct pending *pending = NEW(struct pending);
    AUTO_BUF struct buf upgrade = {0};

    if (http_header(head, "Upgrade"))
        http_copy_headers(&upgrade, head, UPGRADE_HEADERS);
    *pending = (struct pending){routes, call};
    pending->request = xstrdup(
        js_dump(json_pack("{ss so so}", "method", head->method, "target", js_string(head->target),
                          "upgrade", js_string(buf_str(&upgrade)))));
    pending->check = access_check(
        routes->access, &(struct access_question){user, bearer_token(head), verb_of(head->method),
                                                  subresources_of(http_target_path(head->target)),
                                                  on_verdict, pending});
    http_call_observe(call, on_left, pending);
}

struct routes *routes_new(struct node *node)
{
    return NEW_WITH(struct routes, node, access_new(node), log_streams_new(node),
                    sessions_new(node), pages_new(node));
}

void routes_free(struct routes *routes)
{
    pages_free(routes->pages);
    sessions_free(routes->sessions);
    log_streams_free(routes->logs);
    access_free(routes->access);
    free(routes);
}
