#include "gate/routine.h"

#include "base/metrics.h"
#include "store/store.h"

#include <string.h>

static const struct metric answers_metric = {"sublet_gate_answers_total",
                                             "Requests that the gate answered by itself."};

#define METRICS_PAGE                                                                               \
    "# HELP sublet_asleep 1 while the tenant sleeps.\n"                                            \
    "# TYPE sublet_asleep gauge\n"                                                                 \
    "sublet_asleep 1\n"

struct routine routine_of(struct call *call)
{
    const struct proxy_options *options = &call->proxy->options;
    const struct message *request = &call->exchange->request;
    struct routine routine = {
        call, request_info(request),
        credential_of(&call->client->certificate, request, options->issuer, clock_now())};

    if (options->store && routine.info.kind && routine.credential.is_local)
        routine.key = precedent_key(&routine.credential, &routine.info, request);
    routine.lease_watch = lease_watch_of(&routine.info, request);
    return routine;
}

bool routine_is_current(const struct routine *routine)
{
    const struct changes *changes = &routine->call->proxy->changes;
    const struct scope scope = {routine->info.plural, routine->info.namespace};
    int64_t position = routine->call->watch->position;

    return position && (changes_none_since(changes, scope, position) ||
                        (routine->lease_watch &&
                         lease_watch_can_follow(routine->lease_watch, changes, position)));
}

static const char *lease_key(const struct routine *routine)
{
    return changes_lease_key(&routine->call->proxy->changes, routine->info.namespace,
                             routine->info.name);
}

static struct lease stored_lease(const struct routine *routine)
{
    return changes_lease(&routine->call->proxy->changes, lease_key(routine));
}

static enum lease_format reply_format(const struct call *call)
{
    const char *accept = message_header(&call->exchange->request, "accept");

    return accept ? lease_format(accept) : LEASE_JSON;
}

static bool renew(const struct routine *routine, struct buf *value)
{
    const struct message *request = &routine->call->exchange->request;
    const char *type = message_header(request, "content-type");
    size_t len = evbuffer_get_length(request->body);

    return request->is_complete && (int64_t)len == request->length && !text_eq(type, "*/*") &&
           reply_format(routine->call) &&
           lease_renew(stored_lease(routine), lease_format(type),
                       (struct span){(const char *)evbuffer_pullup(request->body, -1), len}, value);
}

const char *routine_exception(const struct routine *routine)
{
    const struct request_info *info = &routine->info;
    AUTO_BUF struct buf scrap = {0};

    if (!info->kind)
        return "only the API server can answer it";
    if (!routine->call->proxy->options.store)
        return "the tenant's store or its API server's flags allow no answers during sleep";
    if (info->kind == REQUEST_WATCH && text_eq(info->plural, "leases") && !routine->lease_watch)
        return "it watches Leases in a form that only the API server can send";
    if (info->kind == REQUEST_LEASE_WRITE && !renew(routine, &scrap))
        return "it does more than renew the Lease";
    if (info->kind == REQUEST_LEASE_READ &&
        !lease_encode(stored_lease(routine), reply_format(routine->call), &scrap))
        return "nobody renews that Lease";
    return NULL;
}

const char *routine_objection(const struct routine *routine)
{
    const struct proxy_options *options = &routine->call->proxy->options;
    const struct request_info *info = &routine->info;

    if (info->version && !options->is_stored(options->arg, info->group, info->version))
        return "another server offers that API";
    return options->objection(options->arg, info, &routine->credential);
}

int64_t routine_earliest(const struct routine *routine)
{
    return precedent_earliest(&routine->call->proxy->changes, &routine->credential, &routine->info);
}

const struct precedent *routine_precedent(const struct routine *routine)
{
    const struct precedent *precedent =
        routine->key ? precedents_find(&routine->call->proxy->precedents, routine->key) : NULL;

    return precedent && precedent->asked_at >= routine_earliest(routine) ? precedent : NULL;
}

static void reply_with(struct call *call, const char *type, const char *body, size_t len)
{
    message_add(&call->exchange->reply, "Cache-Control", "no-cache, private");
    message_add(&call->exchange->reply, "Content-Type", type);
    message_reply(&call->exchange->reply, 200, body, len);
}

static bool reply_with_lease(struct call *call, struct lease lease)
{
    AUTO_BUF struct buf body = {0};

    if (!lease_encode(lease, reply_format(call), &body))
        return false;
    reply_with(call, lease_media_type(reply_format(call)), body.data, body.len);
    return true;
}

/* The value waits in `copy`, since another renewal may share the commit. */
static void on_renewed(void *arg, int64_t revision)
{
    struct call *call = arg;

    call->swap = NULL;
    call->swap_failed =
        !revision ||
        !reply_with_lease(call, (struct lease){{call->copy.data, call->copy.len}, revision});
    buf_free(&call->copy);
    event_active(call->due, 0, 0);
}

static bool start_renewal(const struct routine *routine)
{
    struct call *call = routine->call;
    struct lease lease = stored_lease(routine);

    buf_free(&call->copy);
    if (call->swap_failed || !renew(routine, &call->copy))
        return false;
    if (call->copy.len == lease.value.len &&
        !memcmp(call->copy.data, lease.value.start, lease.value.len))
        return reply_with_lease(call, lease);
    call->swap = store_swap(call->proxy->options.store, lease_key(routine), lease.revision,
                            &call->copy, !call->proxy->has_target, on_renewed, call);
    return true;
}

static bool accept_watch(const struct routine *routine, const struct precedent *precedent)
{
    struct call *call = routine->call;
    struct message *reply = &call->exchange->reply;

    if (!call->watch || !routine_is_current(routine))
        return false;
    buf_add(&reply->headers, precedent->headers.data, precedent->headers.len);
    reply->status = precedent->status;
    reply->has_head = true;
    return true;
}

static bool answer(const struct routine *routine, const struct precedent *precedent)
{
    struct message *reply = &routine->call->exchange->reply;

    switch (routine->info.kind) {
    case REQUEST_WATCH:
        return accept_watch(routine, precedent);
    case REQUEST_LEASE_WRITE:
        return start_renewal(routine);
    case REQUEST_LEASE_READ:
        return reply_with_lease(routine->call, stored_lease(routine));
    case REQUEST_METRICS:
        reply_with(routine->call, METRICS_TYPE, METRICS_PAGE, strlen(METRICS_PAGE));
        return true;
    default:
        buf_add(&reply->headers, precedent->headers.data, precedent->headers.len);
        message_reply(reply, precedent->status, precedent->body.data, precedent->body.len);
        return true;
    }
}

bool routine_answer(const struct routine *routine)
{
    static const char *const labels[] = {
        [REQUEST_HEALTH] = "health",     [REQUEST_DISCOVERY] = "discovery",
        [REQUEST_METRICS] = "metrics",   [REQUEST_LEASE_READ] = "lease",
        [REQUEST_LEASE_WRITE] = "lease", [REQUEST_WATCH] = "watch"};
    const struct precedent *precedent = routine_precedent(routine);

    if (!precedent || !answer(routine, precedent))
        return false;
    metrics_add(&answers_metric, 1, "request", labels[routine->info.kind], NULL);
    return true;
}
