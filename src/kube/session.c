#include "kube/session.h"

#include "base/int.h"
#include "net/loop.h"

#include <stdio.h>
#include <string.h>

#define MANAGER "fieldManager=sublet"
#define APPLY "application/apply-patch+yaml"
#define SHORTEST_PAUSE (SECOND / 10)
#define LONGEST_PAUSE (2 * SECOND)

enum {
    MAX_IN_FLIGHT = 16,
    PAGE = 250,
};

struct pending {
    struct kube_reply *reply;
    struct arena *arena;
    size_t *unanswered;
};

bool session_connect(struct session *session, const char *peer, const char *path,
                     const char *context, struct err *err)
{
    struct kubeconfig config;

    if (!kubeconfig_load(&config, path, context, err))
        return false;
    session->context_namespace = scratch_strdup(config.namespace ? config.namespace : "default");
    session->peer = peer;
    session->server = scratch_strdup(config.server);
    session->client = kube_client_new(peer, &config, MAX_IN_FLIGHT, err);
    return session->client != NULL;
}

void session_close(struct session *session)
{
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
    const struct pending *pending = arg;
    SCRATCH_IN(pending->arena);

    *pending->reply = (struct kube_reply){
        reply->status,
        {scratch_strndup(reply->body.start, reply->body.len), reply->body.len},
        scratch_strdup(reply->reason),
        scratch_strdup(reply->message),
    };
    if (!--*pending->unanswered)
        loop_stop();
}

void session_send_all(struct session *session, struct session_call *calls, size_t count)
{
    struct pending *pending = scratch_alloc(count * sizeof *pending);
    size_t unanswered = count;

    for (size_t i = 0; i < count; i++) {
        pending[i] = (struct pending){&calls[i].reply, scratch_arena(), &unanswered};
        calls[i].request.on_done = on_reply;
        calls[i].request.arg = &pending[i];
        kube_send(session->client, &calls[i].request);
    }
    while (unanswered)
        loop_run();
}

/* True if it is an object. */
static bool check_reply(struct session *session, const struct kube_reply *reply, struct err *err)
{
    session->status = reply->status;
    if (kube_ok(reply) && *reply->body.start == '{' && !scan_is_cut_short(reply->body))
        return true;
    explain(session->peer, reply, err);
    return false;
}

json_t *session_send(struct session *session, struct kube_request request, struct err *err)
{
    struct session_call call = {request};

    session_send_all(session, &call, 1);
    return check_reply(session, &call.reply, err)
               ? js_parse(call.reply.body.start, call.reply.body.len, err)
               : NULL;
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

const char *session_list_path(const struct resource *resource, const char *namespace,
                              struct session_query query, int page_size)
{
    return scratch_printf("%s?limit=%d&labelSelector=%s&fieldSelector=%s",
                          resource_path(resource, namespace, NULL, NULL), page_size,
                          text_url_escape(query.labels ? query.labels : ""),
                          text_url_escape(query.fields ? query.fields : ""));
}

static struct session_call page_call(const struct session_listing *listing, const char *next)
{
    const struct session_query *query = &listing->query;
    const char *path = session_list_path(listing->resource, listing->namespace, *query,
                                         query->page_size ? query->page_size : PAGE);

    return (struct session_call){
        {.path = scratch_printf("%s&continue=%s", path, text_url_escape(next)),
         .accept = query->metadata_only ? ACCEPT_METADATA_LIST : NULL}};
}

void session_list_begin(struct session *session, struct session_listing *listings, size_t count)
{
    struct session_call *calls = scratch_alloc(count * sizeof *calls);

    for (size_t i = 0; i < count; i++) {
        calls[i] = page_call(&listings[i], "");
        listings[i].first_page = &calls[i].reply;
    }
    session_send_all(session, calls, count);
}

/* Only the items that are kept outlast their page. */
json_t *session_list_finish(struct session *session, const struct session_listing *listing,
                            struct err *err)
{
    struct arena *callers = scratch_arena();
    const struct session_query *query = &listing->query;
    size_t room = query->limit ? query->limit : SIZE_MAX;
    json_t *kept = json_array();
    const char *next = "";

    do {
        SCRATCH;
        struct session_call call = page_call(listing, next);

        if (!*next && listing->first_page)
            call.reply = *listing->first_page;
        else
            session_send_all(session, &call, 1);
        if (!check_reply(session, &call.reply, err))
            return NULL;

        struct span items = scan_get(call.reply.body, "items");
        for (struct span item = {0}; room && scan_next_item(items, &item);) {
            SCRATCH;
            const struct span bytes = scan_without(item, "metadata.managedFields");
            json_t *tree = js_parse(bytes.start, bytes.len, NULL);

            if (!json_is_object(tree) || (query->keep && !query->keep(tree, query->arg)))
                continue;
            js_set_str(tree, "apiVersion", listing->resource->api_version);
            js_set_str(tree, "kind", listing->resource->kind);
            SCRATCH_IN(callers);
            json_array_append(kept, js_copy(tree));
            room--;
        }
        SCRATCH_IN(callers);
        next = scan_str(call.reply.body, "metadata.continue");
    } while (*next && room);
    return kept;
}

json_t *session_list(struct session *session, const struct resource *resource,
                     const char *namespace, struct session_query query, struct err *err)
{
    return session_list_finish(session, &(struct session_listing){resource, namespace, query}, err);
}

static json_t *send_write(struct session *session, const char *method, const char *content_type,
                          const char *path, const char *query, const json_t *body, struct err *err)
{
    const char *target = scratch_printf("%s?%s" MANAGER, path, query);

    return session_send(session, (struct kube_request){method, target, js_dump(body), content_type},
                        err);
}

static const char *path_of(const struct resource *resource, const json_t *object)
{
    return resource_path(resource, obj_namespace(object), obj_name(object), NULL);
}

json_t *session_create(struct session *session, const struct resource *resource,
                       const json_t *object, struct err *err)
{
    const char *path = resource_path(resource, obj_namespace(object), NULL, NULL);

    return send_write(session, "POST", NULL, path, "", object, err);
}

json_t *session_apply(struct session *session, const struct resource *resource,
                      const json_t *object, struct err *err)
{
    return send_write(session, "PATCH", APPLY, path_of(resource, object), "force=true&", object,
                      err);
}

bool session_try_apply(struct session *session, const struct resource *resource,
                       const json_t *object, struct err *err)
{
    return send_write(session, "PATCH", APPLY, path_of(resource, object), "dryRun=All&force=true&",
                      object, err);
}

json_t *session_patch(struct session *session, const struct resource *resource,
                      const char *namespace, const char *name, const json_t *patch, struct err *err)
{
    return send_write(session, "PATCH", "application/merge-patch+json",
                      resource_path(resource, namespace, name, NULL), "", patch, err);
}

bool session_delete(struct session *session, const struct resource *resource, const json_t *object,
                    struct err *err)
{
    json_t *options = json_pack("{ss}", "propagationPolicy", "Background");
    const char *path = path_of(resource, object);

    js_set(options, "preconditions.uid", js_get(object, "metadata.uid"));
    return session_send(session, (struct kube_request){"DELETE", path, js_dump(options)}, err) ||
           session->status == STATUS_NOT_FOUND ||
           (session->status == STATUS_CONFLICT && strstr(err->text, "UID"));
}

const char *session_describe(const struct resource *resource, const json_t *object)
{
    const json_t *finalizers = js_get(object, "metadata.finalizers");

    return scratch_printf("%s %s%s%s", resource->kind, obj_key(object),
                          finalizers ? ", held by the finalizers " : "",
                          finalizers ? js_dump(finalizers) : "");
}

bool session_give_up(const char *left, struct err *err)
{
    return err_set(err, ERR_RETRY,
                   "after --timeout the host still has %s; run this again to go on waiting", left);
}

bool session_remove(struct session *session, const struct resource *resource, const json_t *object,
                    struct err *err)
{
    const struct poll poll = session_poll(session);
    json_t *stored;

    if (!object || !session_delete(session, resource, object, err))
        return !object;
    do {
        if (!session_find(session, resource, obj_namespace(object), obj_name(object), &stored, err))
            return false;
        if (!obj_deleting(stored))
            return true;
    } while (session_pause(&poll));
    return session_give_up(session_describe(resource, stored), err);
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

bool session_was_withheld(const struct session *session)
{
    return session->status == STATUS_NOT_FOUND || session->status == STATUS_FORBIDDEN;
}

void session_progress(const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    (void)fprintf(stderr, "%s\n", text_one_line(scratch_vprintf(fmt, args)));
    va_end(args);
}
