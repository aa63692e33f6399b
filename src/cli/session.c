#include "cli/session.h"

#include "base/int.h"
#include "net/loop.h"
#include "spec/settings.h"

#include <stdio.h>
#include <string.h>

#define MANAGER "fieldManager=sublet"
#define METADATA_LIST "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
#define SHORTEST_PAUSE (SECOND / 10)
#define LONGEST_PAUSE (2 * SECOND)

enum {
    MAX_IN_FLIGHT = 4,
    PAGE = 500,
    STATUS_UNAUTHORIZED = 401,
};

struct pending {
    struct session *session;
    struct arena *arena;
    json_t *reply;
    struct err *err;
};

bool session_open(struct session *session, const struct args *args, struct err *err)
{
    return session_open_in(session, args, flags_get(args, "namespace"), err);
}

bool session_open_in(struct session *session, const struct args *args, const char *namespace,
                     struct err *err)
{
    struct kubeconfig config;

    session->namespace = namespace;
    if ((session->namespace && !settings_check_namespace(session->namespace, err)) ||
        !kubeconfig_load(&config, flags_get(args, "kubeconfig"), flags_get(args, "context"), err))
        return false;
    session->context_namespace = scratch_strdup(config.namespace ? config.namespace : "default");
    session->peer = "host";
    session->server = scratch_strdup(config.server);
    session->client = kube_client_new("host", &config, MAX_IN_FLIGHT, err);
    return session->client != NULL;
}

bool session_open_timed(struct session *session, const struct args *args, struct err *err)
{
    if (!clock_parse_duration(flags_get(args, "timeout"), &session->timeout) || !session->timeout)
        return flags_reject(args, "timeout", "a duration such as 10m", err);
    return session_open(session, args, err);
}

void session_close(struct session *session)
{
    if (session->client)
        kube_client_free(session->client);
    session->client = NULL;
}

static void explain(const char *peer, const struct kube_reply *reply, struct err *err)
{
    const char *message = text_cut(reply->message, 500);

    if (!reply->status)
        err_set(err, ERR_RETRY, "cannot reach the %s: %s", peer, message);
    else if (reply->status == STATUS_UNAUTHORIZED)
        err_set(err, ERR_FAILED,
                "the %s does not accept your credentials; log in again, or check --kubeconfig",
                peer);
    else if (kube_ok(reply))
        err_set(err, ERR_FAILED, "the %s is no Kubernetes API server; check --kubeconfig", peer);
    else
        err_set(err,
                reply->status == STATUS_NOT_FOUND ? ERR_NOT_FOUND
                : reply->status >= 500            ? ERR_RETRY
                                                  : ERR_FAILED,
                "%s", message);
}

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct pending *pending = arg;
    SCRATCH_IN(pending->arena);

    pending->session->status = reply->status;
    pending->reply = kube_ok(reply) ? js_parse(reply->body.start, reply->body.len, NULL) : NULL;
    if (!pending->reply)
        explain(pending->session->peer, reply, pending->err);
    loop_stop();
}

json_t *session_send(struct session *session, struct kube_request request, struct err *err)
{
    struct pending pending = {session, scratch_arena(), .err = err};

    request.on_done = on_reply;
    request.arg = &pending;
    kube_send(session->client, &request);
    loop_run();
    return pending.reply;
}

json_t *session_get(struct session *session, const struct resource *resource, const char *namespace,
                    const char *name, struct err *err)
{
    return session_send(
        session, (struct kube_request){.path = resource_path(resource, namespace, name, NULL)},
        err);
}

bool session_find(struct session *session, const struct resource *resource, const char *namespace,
                  const char *name, json_t **object, struct err *err)
{
    *object = session_get(session, resource, namespace, name, err);
    return *object || session->status == STATUS_NOT_FOUND;
}

json_t *session_list(struct session *session, const struct resource *resource,
                     const char *namespace, struct session_query query, struct err *err)
{
    const char *path = scratch_printf("%s?limit=%d&labelSelector=%s&fieldSelector=%s&continue=",
                                      resource_path(resource, namespace, NULL, NULL), PAGE,
                                      text_url_escape(query.labels ? query.labels : ""),
                                      text_url_escape(query.fields ? query.fields : ""));
    json_t *items = json_array();
    const char *next = "";

    do {
        const json_t *page = session_send(
            session,
            (struct kube_request){.path = scratch_printf("%s%s", path, text_url_escape(next)),
                                  .accept = query.metadata_only ? METADATA_LIST : NULL},
            err);

        if (!page)
            return NULL;
        JS_EACH (item, js_get(page, "items")) {
            js_set_str(item, "apiVersion", resource->api_version);
            js_set_str(item, "kind", resource->kind);
            json_array_append(items, item);
        }
        next = js_str(page, "metadata.continue");
    } while (*next);
    return items;
}

json_t *session_create(struct session *session, const struct resource *resource,
                       const json_t *object, struct err *err)
{
    const char *path = resource_path(resource, obj_namespace(object), NULL, NULL);

    return session_send(session,
                        (struct kube_request){.method = "POST",
                                              .path = scratch_printf("%s?" MANAGER, path),
                                              .body = js_dump(object)},
                        err);
}

static json_t *apply(struct session *session, const struct resource *resource, const json_t *object,
                     const char *query, struct err *err)
{
    const char *path = resource_path(resource, obj_namespace(object), obj_name(object), NULL);

    return session_send(
        session,
        (struct kube_request){.method = "PATCH",
                              .path = scratch_printf("%s?%sforce=true&" MANAGER, path, query),
                              .body = js_dump(object),
                              .content_type = "application/apply-patch+yaml"},
        err);
}

json_t *session_apply(struct session *session, const struct resource *resource,
                      const json_t *object, struct err *err)
{
    return apply(session, resource, object, "", err);
}

bool session_try_apply(struct session *session, const struct resource *resource,
                       const json_t *object, struct err *err)
{
    return apply(session, resource, object, "dryRun=All&", err);
}

json_t *session_patch(struct session *session, const struct resource *resource,
                      const char *namespace, const char *name, const json_t *patch, struct err *err)
{
    const char *path = resource_path(resource, namespace, name, NULL);

    return session_send(session,
                        (struct kube_request){.method = "PATCH",
                                              .path = scratch_printf("%s?" MANAGER, path),
                                              .body = js_dump(patch),
                                              .content_type = "application/merge-patch+json"},
                        err);
}

bool session_delete(struct session *session, const struct resource *resource, const json_t *object,
                    struct err *err)
{
    json_t *options = json_pack("{ss}", "propagationPolicy", "Background");
    const char *path = resource_path(resource, obj_namespace(object), obj_name(object), NULL);

    js_set(options, "preconditions.uid", js_get(object, "metadata.uid"));
    return session_send(
               session,
               (struct kube_request){.method = "DELETE", .path = path, .body = js_dump(options)},
               err) ||
           session->status == STATUS_NOT_FOUND ||
           (session->status == STATUS_CONFLICT && strstr(err->text, "UID"));
}

struct poll session_poll(const struct session *session)
{
    return (struct poll){clock_monotonic(), session->timeout};
}

static void wake(void *arg UNUSED)
{
    loop_stop();
}

bool session_pause(const struct poll *poll)
{
    int64_t waited = clock_monotonic() - poll->since;
    struct timer timer = {.fire = wake};

    if (waited >= poll->timeout)
        return false;
    timer_start(&timer, int_min(int_max(waited / 40, SHORTEST_PAUSE), LONGEST_PAUSE));
    loop_run();
    return true;
}

void session_progress(const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    (void)fprintf(stderr, "%s\n", text_one_line(scratch_vprintf(fmt, args)));
    va_end(args);
}
