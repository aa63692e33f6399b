#include "gate/call.h"

#include "base/digest.h"
#include "base/int.h"
#include "base/log.h"
#include "gate/routine.h"
#include "store/store.h"

#include <string.h>

#define HOLD_LIMIT (5 * MINUTE)
/* For a request's body to come. The API server allows a whole request as long. */
#define UPLOAD_LIMIT MINUTE
#define FIRST_RETRY (SECOND / 10)
#define LONGEST_RETRY (5 * SECOND)
/* The API server's own for a watch that names none, of which it takes up to twice as long. */
#define USUAL_WATCH (30 * MINUTE)
/* The API server sends a bookmark two seconds before a watch's end. */
#define PROBE_LENGTH (4 * SECOND)
#define PROBE_INTERVAL (10 * SECOND)
/* Leader election tries every two seconds, and a watch is followed by the next at once. */
#define NEXT_REQUEST (3 * SECOND)

/* An API server that has just started is busy with every watch and list, and a leader cannot wait.
 */
#define AFTER_WAKE (30 * SECOND)

#define NEW_RIGHTS "its rights or its account changed a moment ago"

enum {
    MAX_HEAD_BYTES = 32 << 20,
    MAX_FOR_ONE_STRANGER = 128,
    MAX_REOPENINGS = 20,
    MAX_DESCRIPTION = 200,
};

/* Without the query, which may hold a command and its secrets. */
static void describe(const struct routine *routine, const char *why, struct need *need)
{
    const struct call *call = routine->call;
    const struct message *request = &call->exchange->request;
    const char *verb = routine->info.kind == REQUEST_WATCH ? "WATCH" : request->method.data;
    int len = (int)int_min((int64_t)strcspn(request->target.data, "?"), MAX_DESCRIPTION);

    need->at = clock_monotonic();
    need->peer = call->client->peer;
    xreplace(&need->user, text_one_line(text_cut(routine->credential.user, MAX_DESCRIPTION)));
    xreplace(&need->request, scratch_printf("%.20s %.*s", verb, len, request->target.data));
    xreplace(&need->why, why);
}

void call_describe(struct call *call, const char *why, struct need *need)
{
    struct routine routine = routine_of(call);

    describe(&routine, why, need);
    need->at = call->began_at;
}

static void drop_upstream(struct call *call)
{
    upstream_release(call->upstream);
    call->upstream = NULL;
    message_free(&call->answer);
    call->has_answer = false;
}

static bool is_watching(const struct call *call)
{
    return call->watch && call->exchange->reply.has_head;
}

/* The tenant must not sleep before the client's first request from `time` on. */
static void expect_next(const struct routine *routine, const char *why, int64_t time)
{
    struct proxy *proxy = routine->call->proxy;

    describe(routine, why, &proxy->expected);
    proxy->expected_by =
        int_max(proxy->expected_by, int_max(time, clock_monotonic()) + NEXT_REQUEST);
}

static void note_leader(const struct routine *routine)
{
    struct leader *leader = leaders_find(&routine->call->proxy->leaders, &routine->credential);

    if (!routine_precedent(routine))
        expect_next(routine, NEW_RIGHTS, routine_earliest(routine));
    if (!leader)
        return;
    /* Older clients read the Lease first, and the renewal needs a precedent of its own. */
    if (leader->issued_at && leader->issued_at < routine->credential.issued_at)
        expect_next(routine, "its token changed a moment ago", 0);
    leader->issued_at = int_max(leader->issued_at, routine->credential.issued_at);
    describe(routine, "it has not used its pod's renewed token yet", &leader->need);
}

static bool is_for_lease(const struct routine *routine)
{
    return routine->info.kind == REQUEST_LEASE_READ || routine->info.kind == REQUEST_LEASE_WRITE;
}

static void end_watching(const struct routine *routine)
{
    struct call *call = routine->call;
    const char *why = call->exchange->reply.is_complete ? call_unsettled(call) : NULL;

    positions_remember(&call->proxy->positions, &routine->info, call->watch);
    if (why)
        expect_next(routine, why, 0);
}

static void release_stranger(void *arg)
{
    struct proxy_client *client = arg;

    client->stranger_count--;
    client->proxy->stranger_count--;
}

static void recognize(struct call *call)
{
    call->client->is_known = true;
    if (call->is_stranger)
        release_stranger(call->client);
    call->is_stranger = false;
}

static void end(struct call *call)
{
    SCRATCH;
    struct proxy *proxy = call->proxy;
    struct exchange *exchange = call->exchange;

    if (call->why || call->watch) {
        struct routine routine = routine_of(call);

        if (call->why)
            describe(&routine, call->why, &proxy->last_need);
        if (is_watching(call))
            end_watching(&routine);
    }
    drop_upstream(call);
    store_swap_abandon(call->swap);
    watch_free(call->watch);
    buf_free(&call->copy);
    timer_stop(&call->timer);
    event_free(call->due);
    LIST_REMOVE(call, entry);
    proxy->call_count--;
    proxy->head_bytes -= call->head_bytes;
    exchange->handler_due = NULL;
    exchange->on_close = call->is_stranger ? release_stranger : NULL;
    exchange->arg = call->client;
    message_forget_head(&exchange->request);
    free(call);
}

static void on_close(void *call)
{
    const struct exchange *exchange = ((struct call *)call)->exchange;

    end(call);
    if (exchange->on_close)
        exchange->on_close(exchange->arg);
}

static void refuse(struct message *reply, int code, const char *reason, const char *message)
{
    const char *body = js_dump(json_pack("{ss ss s{} ss ss ss si}", "apiVersion", "v1", "kind",
                                         "Status", "metadata", "status", "Failure", "reason",
                                         reason, "message", message, "code", code));

    message_add(reply, "Content-Type", "application/json");
    message_add(reply, "Retry-After", "1");
    message_reply(reply, code, body, strlen(body));
}

static void begin_watching(const struct routine *routine)
{
    int64_t timeout = routine->info.timeout;

    routine->call->deadline =
        clock_monotonic() + (timeout ? timeout : USUAL_WATCH + (int64_t)random_below(USUAL_WATCH));
}

static void forward(const struct routine *routine)
{
    struct call *call = routine->call;
    struct proxy *proxy = call->proxy;
    const struct client_certificate *certificate = &call->client->certificate;
    struct message *request = &call->exchange->request;
    const char *target = request->target.data;
    int64_t now = clock_now();

    call->asked_at = clock_monotonic();
    if (is_watching(call)) {
        int64_t left = int_max(call->deadline - call->asked_at, 1);

        target = watch_open(call->watch, &routine->info, &proxy->changes,
                            call->is_probing ? int_min(left, PROBE_LENGTH) : left);
    } else {
        call->deadline = call->asked_at + UPLOAD_LIMIT;
        if (call->watch && !proxy->options.is_stored(proxy->options.arg, routine->info.group,
                                                     routine->info.version)) {
            watch_free(call->watch);
            call->watch = NULL;
            call->why = "another server offers that API";
        }
        if (call->watch)
            target =
                watch_open(call->watch, &routine->info, &proxy->changes, routine->info.timeout);
    }
    message_init(&call->answer);
    call->upstream = upstream_send(
        client_certificate_is_valid(certificate, now) ? &proxy->front_proxy : &proxy->plain,
        &(struct upstream_request){&proxy->target,
                                   credential_forward(certificate, request, target,
                                                      call->watch ? "accept-encoding" : "", now),
                                   request, &call->answer, call->due});
}

/* For a watch that is open and has no request at the API server. */
static void keep_watching(const struct routine *routine)
{
    struct call *call = routine->call;
    struct proxy *proxy = call->proxy;

    if (routine->lease_watch && call->watch->position)
        lease_watch_follow(routine->lease_watch, &proxy->changes, call->watch,
                           call->exchange->reply.body);
    if (clock_monotonic() >= call->deadline || !call->watch->position)
        call->exchange->reply.is_complete = true;
    else if (proxy_is_open(proxy))
        forward(routine);
    else if (proxy->state == PROXY_ASLEEP && !routine_is_current(routine))
        proxy->options.wake(proxy->options.arg);
}

static bool may_answer(const struct routine *routine)
{
    const struct proxy *proxy = routine->call->proxy;

    if (routine->call->why)
        return false;
    if (proxy->state == PROXY_AWAKE)
        return is_for_lease(routine) && proxy->awake_at &&
               clock_monotonic() < proxy->awake_at + AFTER_WAKE;
    return is_for_lease(routine) || !proxy_is_open(proxy);
}

/* False if the API server is needed. */
static bool answer_alone(const struct routine *routine)
{
    if (!may_answer(routine) || !routine_answer(routine))
        return false;
    if (!routine->credential.is_anonymous)
        recognize(routine->call);
    if (is_for_lease(routine))
        note_leader(routine);
    if (routine->call->watch) {
        begin_watching(routine);
        keep_watching(routine);
    }
    return true;
}

static void hold(const struct routine *routine)
{
    struct call *call = routine->call;
    struct proxy *proxy = call->proxy;

    call->deadline = call->began_at + HOLD_LIMIT;
    if (proxy->state != PROXY_ASLEEP)
        return;
    /* Others like it are likely to follow, and each would wake the tenant again. */
    describe(routine, call->why ? call->why : "it woke the tenant", &proxy->last_need);
    proxy->options.wake(proxy->options.arg);
}

static bool is_held_health_check(const struct call *call)
{
    const char *target = call->exchange->request.target.data;

    return call->proxy->holds_health_checks &&
           text_among(scratch_strndup(target + 1, strcspn(target + 1, "/?")),
                      "healthz livez readyz");
}

static void dispatch(struct call *call)
{
    struct routine routine = routine_of(call);

    if (is_watching(call)) {
        keep_watching(&routine);
        return;
    }
    if (routine.info.kind == REQUEST_LEASE_WRITE && !call->exchange->request.is_complete)
        return;
    if (!call->why)
        call->why = routine_exception(&routine);
    if (routine.info.kind == REQUEST_WATCH && call->proxy->options.store && !call->watch &&
        !call->asked_at) {
        call->watch = watch_new(&routine.info, &call->exchange->request);
        call->watch->follows_leases = routine.lease_watch != NULL;
        positions_recall(&call->proxy->positions, &routine.info, call->watch);
    }
    if (answer_alone(&routine))
        return;
    if (clock_monotonic() >= call->began_at + HOLD_LIMIT)
        refuse(&call->exchange->reply, 503, "ServiceUnavailable",
               proxy_is_open(call->proxy) ? "the gate cannot connect to the API server"
                                          : "the API server is not running");
    else if (proxy_is_open(call->proxy) && !is_held_health_check(call))
        forward(&routine);
    else
        hold(&routine);
}

static void retry_later(struct call *call)
{
    drop_upstream(call);
    call->retry_pause = int_min(int_max(2 * call->retry_pause, FIRST_RETRY), LONGEST_RETRY);
    call->retry_at = clock_monotonic() + call->retry_pause;
    if (!is_watching(call))
        call->deadline = call->began_at + HOLD_LIMIT;
}

/* Learns from the head of the API server's answer. */
static void judge(const struct routine *routine)
{
    struct call *call = routine->call;
    struct proxy *proxy = call->proxy;
    enum request_kind kind = routine->info.kind;
    int status = call->answer.status;
    const char *why = "the API server did not allow it";

    if (!kind || !proxy->options.store)
        return;
    if (status == 200 || (status == 304 && kind == REQUEST_DISCOVERY))
        why = routine_objection(routine);
    /* A watch that is open stays so whatever becomes of its credential. */
    if (!why && !routine->key && !call->watch)
        why = "only the API server can verify its credential";
    if (why && !call->why)
        call->why = why;
    if (!routine->key)
        return;

    bool is_informed = proxy->options.is_informed(proxy->options.arg);
    if (why)
        precedents_remove(&proxy->precedents, routine->key);
    else if (is_informed && (kind == REQUEST_HEALTH || kind == REQUEST_DISCOVERY))
        call->is_copied = true;
    else if (is_informed)
        precedents_add(&proxy->precedents, routine->key, call->asked_at, &call->answer, NULL);
    if (!why && is_for_lease(routine))
        note_leader(routine);
}

static void note_user(const struct routine *routine)
{
    struct call *call = routine->call;
    struct proxy *proxy = call->proxy;
    bool lists = routine->info.kind == REQUEST_WATCH && !routine->info.revision;

    if (call->why || lists)
        describe(routine, call->why ? call->why : "it starts with a list", &proxy->last_need);
    if (routine->credential.is_anonymous || call->answer.status == 401)
        return;
    recognize(call);
    if ((call->why || lists) && !routine->credential.is_service_account)
        proxy->options.on_user(proxy->options.arg, &call->client->peer);
}

static void take_first_head(const struct routine *routine)
{
    struct call *call = routine->call;
    struct message *answer = &call->answer, *reply = &call->exchange->reply;

    judge(routine);
    if (call->watch && answer->status == 200 && watch_read_head(call->watch, answer)) {
        begin_watching(routine);
    } else {
        if (call->watch && !call->why)
            call->why = "it is a watch in another encoding than JSON or protobuf";
        watch_free(call->watch);
        call->watch = NULL;
        reply->length = answer->length;
    }
    note_user(routine);
    buf_add(&reply->headers, answer->headers.data, answer->headers.len);
    reply->status = answer->status;
    reply->is_upgrade = answer->is_upgrade;
    reply->has_head = true;
}

/* The client can no longer be told of a refusal. It will hear of it when it watches again. */
static void take_later_head(const struct routine *routine)
{
    struct call *call = routine->call;
    struct message *reply = &call->exchange->reply;

    /* The kind's cache is not ready yet. */
    if (call->answer.status == 429) {
        retry_later(call);
        return;
    }
    call->retry_pause = 0;
    judge(routine);
    reply->is_complete = call->answer.status != 200 ||
                         !watch_read_head(call->watch, &call->answer) ||
                         !text_eq(message_header(reply, "content-type"),
                                  message_header(&call->answer, "content-type"));
}

static void pass_events(struct call *call)
{
    struct message *answer = &call->answer, *reply = &call->exchange->reply;
    enum watch_result result = WATCH_GOING;

    if (evbuffer_get_length(answer->body)) {
        struct request_info info = request_info(&call->exchange->request);

        result = watch_pass(call->watch, &call->proxy->changes,
                            (struct scope){info.plural, info.namespace}, answer->body, reply->body);
    }
    if (result == WATCH_TOO_EARLY && call->retries++ < MAX_REOPENINGS) {
        drop_upstream(call);
    } else if (result == WATCH_GOING && answer->is_complete && call->is_probing) {
        call->is_probing = false;
        drop_upstream(call);
    } else {
        /* Even after a crash: the client has had whole events, and goes on from the last. */
        reply->is_complete = result != WATCH_GOING || answer->is_complete || answer->is_broken;
    }
}

static void pass_body(struct call *call)
{
    struct message *answer = &call->answer, *reply = &call->exchange->reply;
    size_t len = evbuffer_get_length(answer->body);

    if (call->is_copied && call->copy.len + len > PRECEDENT_MAX_BODY) {
        call->is_copied = false;
        call->why = "its answer is too large to keep";
    }
    if (call->is_copied && len)
        buf_add(&call->copy, evbuffer_pullup(answer->body, -1), len);
    evbuffer_add_buffer(reply->body, answer->body);
    reply->is_broken = answer->is_broken;
    reply->is_complete = answer->is_complete && !answer->is_broken;
    if (call->is_copied && reply->is_complete) {
        const char *key = routine_of(call).key;

        if (key)
            precedents_add(&call->proxy->precedents, key, call->asked_at, answer, &call->copy);
    }
}

static bool is_over(const struct call *call)
{
    return call->exchange->reply.is_complete || call->exchange->reply.is_broken;
}

/* True if there may be more to do at once. */
static bool pump(struct call *call)
{
    struct exchange *exchange = call->exchange;

    if (!upstream_advance(call->upstream)) {
        if (call->retry_pause == LONGEST_RETRY && !call->proxy->has_warned) {
            log_warn("the gate cannot connect to the API server: %s",
                     upstream_failure(call->upstream));
            call->proxy->has_warned = true;
        }
        retry_later(call);
        return false;
    }
    if (call->answer.has_head && !call->has_answer) {
        struct routine routine = routine_of(call);

        call->has_answer = true;
        if (is_watching(call))
            take_later_head(&routine);
        else
            take_first_head(&routine);
    }
    if (!call->upstream || is_over(call) ||
        evbuffer_get_length(exchange->reply.body) >= MESSAGE_WINDOW)
        return false;
    if (exchange->reply.is_upgrade) {
        exchange->tunnel = upstream_take(call->upstream);
        call->upstream = NULL;
        return false;
    }

    bool had_bytes = evbuffer_get_length(call->answer.body) > 0;
    if (is_watching(call))
        pass_events(call);
    else
        pass_body(call);
    return had_bytes || !call->upstream;
}

static void set_timer(struct call *call)
{
    const struct exchange *exchange = call->exchange;
    int64_t now = clock_monotonic();

    if (call->swap || exchange->reply.is_upgrade ||
        (call->upstream && exchange->request.is_complete))
        timer_stop(&call->timer);
    else
        timer_start(&call->timer, (call->retry_at ? call->retry_at : call->deadline) - now);
}

static void advance(void *arg)
{
    SCRATCH;
    struct call *call = arg;
    struct exchange *exchange = call->exchange;
    size_t unsent = evbuffer_get_length(exchange->request.body);

    /* The call stays, to keep the tenant awake until the tunnel closes. */
    if (exchange->reply.is_upgrade)
        return;
    if (clock_monotonic() >= call->retry_at)
        call->retry_at = 0;
    do {
        if (!call->upstream && !call->swap && !call->retry_at && !is_over(call))
            dispatch(call);
    } while (call->upstream && !is_over(call) && pump(call));
    if (evbuffer_get_length(exchange->request.body) < unsent)
        call->deadline = clock_monotonic() + UPLOAD_LIMIT;
    if (!exchange->request.is_complete && !is_over(call) && clock_monotonic() >= call->deadline)
        exchange->reply.is_broken = true;
    exchange_tell_connection(exchange);
    if (is_over(call))
        end(call);
    else
        set_timer(call);
}

static void on_due(evutil_socket_t fd UNUSED, short what UNUSED, void *call)
{
    advance(call);
}

/* Clients that have not been authenticated yet get only a share. */
static bool has_room(const struct proxy *proxy, bool is_stranger, size_t head_bytes)
{
    size_t share = is_stranger ? 4 : 1;

    return proxy->call_count < proxy->options.max_requests &&
           (!is_stranger || proxy->stranger_count < proxy->options.max_requests / share) &&
           proxy->head_bytes + head_bytes <= MAX_HEAD_BYTES / share;
}

/* So that nobody can keep that share to itself. */
static void evict_oldest_stranger(struct proxy *proxy)
{
    struct proxy_client *client;

    TAILQ_FOREACH (client, &proxy->clients, link)
        if (!client->is_known && client->stranger_count) {
            timer_start(&client->eviction, 0);
            return;
        }
}

void call_start(struct proxy_client *client, struct exchange *exchange)
{
    struct proxy *proxy = client->proxy;
    size_t head_bytes = message_head_size(&exchange->request);
    bool is_greedy = !client->is_known && client->stranger_count >= MAX_FOR_ONE_STRANGER;

    if (is_greedy || !has_room(proxy, !client->is_known, head_bytes)) {
        if (!is_greedy)
            evict_oldest_stranger(proxy);
        message_forget_head(&exchange->request);
        refuse(&exchange->reply, 429, "TooManyRequests", "too many requests are open");
        return;
    }

    struct call *call = NEW(struct call);
    *call = (struct call){.proxy = proxy,
                          .client = client,
                          .exchange = exchange,
                          .due = event_new(loop_base(), -1, 0, on_due, call),
                          .timer = {advance, call},
                          .head_bytes = head_bytes,
                          .is_stranger = !client->is_known,
                          .began_at = clock_monotonic(),
                          .deadline = clock_monotonic() + UPLOAD_LIMIT};
    LIST_INSERT_HEAD(&proxy->calls, call, entry);
    proxy->call_count++;
    proxy->stranger_count += call->is_stranger;
    client->stranger_count += call->is_stranger;
    proxy->head_bytes += head_bytes;
    exchange->handler_due = call->due;
    exchange->on_close = on_close;
    exchange->arg = call;
    call_nudge(call);
}

void call_nudge(const struct call *call)
{
    event_active(call->due, 0, 0);
}

void call_retry_now(struct call *call)
{
    call->retry_at = call->retry_pause = 0;
    call_nudge(call);
}

void call_detach(struct call *call)
{
    if (!is_watching(call) || !call->watch->position)
        return;
    drop_upstream(call);
    call->is_probing = false;
    call->retries = 0;
    call_nudge(call);
}

static bool lacks_precedent(const struct routine *routine)
{
    return routine->key && !routine_precedent(routine);
}

const char *call_unsettled(struct call *call)
{
    SCRATCH;

    if (!is_watching(call))
        return "it has not been answered yet";

    struct routine routine = routine_of(call);
    if (!routine_is_current(&routine))
        return "it may not have been sent the latest change yet";
    return lacks_precedent(&routine) ? NEW_RIGHTS : NULL;
}

void call_settle(struct call *call)
{
    SCRATCH;
    int64_t now = clock_monotonic();

    if (!is_watching(call) || !call->has_answer || !call->watch->position ||
        (call->probed_at && now < call->probed_at + PROBE_INTERVAL) ||
        evbuffer_get_length(call->exchange->reply.body))
        return;

    struct routine routine = routine_of(call);
    bool is_behind = !routine_is_current(&routine);
    if ((is_behind && !call->watch->can_bookmark) ||
        (!is_behind && (!lacks_precedent(&routine) || now < routine_earliest(&routine))))
        return;
    call_detach(call);
    call->is_probing = is_behind;
    call->probed_at = now;
}
