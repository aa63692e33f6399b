#include "kube/client.h"

#include "base/log.h"
#include "base/metrics.h"
#include "kube/endpoint.h"
#include "net/loop.h"

#include <string.h>

static const struct metric api_requests_metric = {"sublet_api_requests_total",
                                                  "Requests to API servers; code 0 is no answer."};

#define MAX_RETRY_WAIT MINUTE
/* A background request that takes longer lets the next one start. */
#define BACKGROUND_TURN SECOND

enum {
    MAX_RETRIES = 10,
    MAX_UNINVITED_RETRIES = 3, /* of a 429 without Retry-After */
    MAX_STATUS_BYTES = 1 << 20,
    BACKGROUND_SLOTS = 8,
    CALLS_PER_LANE = 90,       /* kube-apiserver allows a connection 100 streams */
    WATCH_BUFFER_BYTES = 8192, /* a reply's headers must fit */
    REQUEST_BUFFER_BYTES = 16384,
};

TAILQ_HEAD(call_list, kube_call);

/* Calls that share one HTTP/2 connection. Watches have lanes of their own, so that no event waits
 * behind a large reply. We fill them ourselves: once a connection is full, libcurl would open
 * another for each call of a burst. Background requests have their own too. */
struct lane {
    struct lane *next;
    struct kube_client *client;
    struct fetch_pool *pool;
    struct call_list calls;
    unsigned call_count;
    bool background;
    struct kube_call *probe;
    struct timer silence;
};

/* Calls start in order, while a slot is free. */
struct slots {
    struct call_list queue;
    unsigned taken, count;
};

struct kube_client {
    char *name;
    struct endpoint endpoint;
    struct lane *lanes; /* the first is for requests */
    struct slots foreground, background;
    struct call_list held;
    bool (*may_write)(void *arg);
    void *may_write_arg;
    bool is_resting;
};

struct kube_call {
    struct lane *lane;
    struct call_list *list;
    TAILQ_ENTRY(kube_call) link;
    char *method, *path, *body, *content_type, *accept;
    int64_t timeout;
    void (*on_line)(void *arg, struct span line);
    void (*on_done)(void *arg, const struct kube_reply *reply);
    void *arg;

    struct credentials_wait wait;
    struct identity *identity;
    struct curl_slist *headers;
    struct fetch fetch;
    struct timer timer; /* the deadline while it is sent, or else the next attempt */
    int64_t sent_at;
    size_t scanned; /* bytes that are known to hold no end of line */
    unsigned retries;
    struct slots *slots; /* of which it holds one, or NULL */
    struct timer turn;
    bool is_guarded, renewed, severed, delivering, cancelled;
};

static void attempt(struct kube_call *call);
static void start_probe(struct lane *lane);
static void on_silence(void *arg);

static void move_to(struct kube_call *call, struct call_list *list)
{
    if (call->list)
        TAILQ_REMOVE(call->list, call, link);
    call->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, call, link);
}

static void admit(struct slots *slots)
{
    for (struct kube_call *call;
         slots->taken < slots->count && (call = TAILQ_FIRST(&slots->queue));) {
        slots->taken++;
        call->slots = slots;
        move_to(call, &call->lane->calls);
        if (call->lane->background)
            timer_start(&call->turn, BACKGROUND_TURN);
        attempt(call);
    }
}

static void release_slot(void *arg)
{
    struct kube_call *call = arg;
    struct slots *slots = call->slots;

    timer_stop(&call->turn);
    call->slots = NULL;
    if (slots) {
        slots->taken--;
        admit(slots);
    }
}

static void end_attempt(struct kube_call *call)
{
    credentials_stop_waiting(&call->wait);
    timer_stop(&call->timer);
    fetch_stop(&call->fetch);
    curl_slist_free_all(call->headers);
    identity_release(call->identity);
    call->headers = NULL;
    call->identity = NULL;
    call->severed = false;
}

static void free_call(struct kube_call *call)
{
    end_attempt(call);
    move_to(call, NULL);
    call->lane->call_count--;
    release_slot(call);
    free(call->method);
    free(call->path);
    free(call->body);
    free(call->content_type);
    free(call->accept);
    free(call);
}

void kube_cancel(struct kube_call *call)
{
    if (call->delivering)
        call->cancelled = true;
    else
        free_call(call);
}

static void finish(struct kube_call *call, const struct kube_reply *reply)
{
    void (*on_done)(void *, const struct kube_reply *) = call->on_done;
    void *arg = call->arg;

    log_debug("%s: %s %s: %d %s", call->lane->client->name, call->method, call->path, reply->status,
              reply->reason);
    free_call(call);
    if (on_done)
        on_done(arg, reply);
}

static void fail(struct kube_call *call, const char *reason, const char *message)
{
    finish(call, &(struct kube_reply){.body = {"", 0}, .reason = reason, .message = message});
}

static void fail_with(struct kube_call *call, const char *reason, const char *problem)
{
    fail(call, reason,
         scratch_printf("%s: %s", call->lane->client->endpoint.config.server, problem));
}

static void fail_disconnected(struct kube_call *call)
{
    fail_with(call, "NoAnswer",
              call->severed ? "the server stopped answering" : "the connection was lost");
}

static void fail_too_large(struct kube_call *call, const char *what, size_t limit)
{
    fail_with(call, "TooLarge",
              scratch_printf("%s is larger than the limit of %zu bytes", what, limit));
}

static void explain_refusal(struct kube_reply *reply)
{
    const json_t *status = reply->body.len > MAX_STATUS_BYTES
                               ? NULL
                               : js_parse(reply->body.start, reply->body.len, NULL);
    const char *text = text_cut(reply->body.start, 200);

    reply->reason = js_str(status, "reason");
    reply->message = js_str(status, "message");
    if (*reply->message)
        return;
    text = text_one_line(scratch_strndup(text, strcspn(text, "\r\n")));
    reply->message = scratch_printf("HTTP status %d%s%s", reply->status, *text ? ": " : "", text);
}

static void finish_answered(struct kube_call *call, int status)
{
    AUTO_BUF struct buf body = call->fetch.received;
    struct kube_reply reply = {status, {buf_str(&body), body.len}, "", ""};

    call->fetch.received = (struct buf){0};
    if (!kube_ok(&reply))
        explain_refusal(&reply);
    finish(call, &reply);
}

static void deliver_line(struct kube_call *call, char *start, char *end)
{
    SCRATCH;

    if (end > start && end[-1] == '\r')
        end--;
    *end = '\0';
    call->delivering = true;
    if (end > start)
        call->on_line(call->arg, (struct span){start, end - start});
    call->delivering = false;
}

/* False if that ended the call. */
static bool deliver_lines(struct kube_call *call)
{
    size_t limit = call->lane->client->endpoint.limits.line_bytes, used = 0;
    struct buf *text = &call->fetch.received;

    while (!call->cancelled && call->scanned < text->len) {
        char *end = memchr(text->data + call->scanned, '\n', text->len - call->scanned);

        call->scanned = end ? (size_t)(end - text->data) : text->len;
        if (call->scanned - used > limit) {
            fail_too_large(call, "a watch event", limit);
            return false;
        }
        if (end) {
            deliver_line(call, text->data + used, end);
            used = ++call->scanned;
        }
    }
    if (call->cancelled) {
        free_call(call);
        return false;
    }
    buf_consume(text, used);
    call->scanned -= used;
    return true;
}

static void on_watch_data(void *arg)
{
    struct kube_call *call = arg;

    if (fetch_status(&call->fetch) == 200)
        deliver_lines(call);
}

/* How long to wait before the next attempt, or -1 for none. Other 5xx than 503 may follow a write
 * that was made. */
static int64_t retry_wait(const struct kube_call *call, int status)
{
    bool unapplied =
        status == 429 || status == 503 || (status >= 500 && text_eq(call->method, "GET"));
    struct curl_header *header;
    curl_off_t seconds = 0;

    if (!unapplied || call->retries >= MAX_RETRIES)
        return -1;
    if (curl_easy_header(call->fetch.easy, "Retry-After", 0, CURLH_HEADER, -1, &header))
        return status == 429 && call->retries < MAX_UNINVITED_RETRIES
                   ? clock_backoff(call->retries, SECOND / 4, SECOND)
                   : -1;
    curl_easy_getinfo(call->fetch.easy, CURLINFO_RETRY_AFTER, &seconds);
    if (seconds <= 0)
        return 0;
    return seconds < MAX_RETRY_WAIT / SECOND ? seconds * SECOND : MAX_RETRY_WAIT;
}

/* A waiting call keeps its slot, so an overloaded server sees fewer requests. */
static bool try_again(struct kube_call *call, int status)
{
    int64_t wait = retry_wait(call, status);

    if (status == 401 && !call->renewed &&
        credentials_renew(call->lane->client->endpoint.credentials, call->identity))
        call->renewed = true;
    else if (wait >= 0 && call != call->lane->probe)
        call->retries++;
    else
        return false;
    end_attempt(call);
    timer_start(&call->timer, wait);
    return true;
}

static bool stores_nothing(const struct kube_call *call)
{
    return text_eq(call->method, "GET") || text_starts(call->path, "/apis/authorization.k8s.io/") ||
           text_starts(call->path, "/apis/authentication.k8s.io/");
}

/* An API server turns a client without credentials away with a GOAWAY, and with a reset if the body
 * is still on its way. libcurl 7.88 then loses the status. Over HTTP/1.1 it does not. */
static bool ask_again(struct kube_call *call)
{
    if (call->fetch.over_http1 || call->on_line || call == call->lane->probe ||
        !stores_nothing(call))
        return false;
    call->fetch.over_http1 = true;
    end_attempt(call);
    timer_start(&call->timer, 0);
    return true;
}

/* Without a Content-Length, a proxy that gives up, or a stream reset that libcurl overlooks, looks
 * like the end of a reply. Half a list must never pass for a whole one. */
static bool is_cut_short(const struct kube_call *call)
{
    const struct buf *body = &call->fetch.received;
    curl_off_t length = -1;
    char *type = NULL;

    curl_easy_getinfo(call->fetch.easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    curl_easy_getinfo(call->fetch.easy, CURLINFO_CONTENT_TYPE, &type);
    return length < 0 && type && text_starts(type, "application/json") &&
           !text_eq(call->method, "HEAD") &&
           scan_is_cut_short((struct span){body->data, body->len});
}

static void finish_watch(struct kube_call *call)
{
    if (is_cut_short(call))
        buf_free(&call->fetch.received);
    call->scanned = 0;
    buf_add_char(&call->fetch.received, '\n');
    if (deliver_lines(call))
        finish_answered(call, 200);
}

static void on_transfer_done(void *arg, CURLcode result)
{
    struct kube_call *call = arg;
    const struct kube_client *client = call->lane->client;
    int status = fetch_status(&call->fetch);

    /* A server that turns a client away may hang up before it has finished saying why. */
    if (result != CURLE_OK && (status == 401 || status == 403)) {
        buf_free(&call->fetch.received);
        result = CURLE_OK;
    }
    if (result != CURLE_OK)
        status = 0;

    metrics_add(&api_requests_metric, 1, "server", client->name, "method", call->method, "code",
                scratch_printf("%d", status), NULL);
    if (result == CURLE_FILESIZE_EXCEEDED) {
        fail_too_large(call, "the reply", call->fetch.limit);
    } else if (result == CURLE_ABORTED_BY_CALLBACK || (result != CURLE_OK && call->severed)) {
        fail_disconnected(call);
    } else if (result != CURLE_OK) {
        if (result != CURLE_PARTIAL_FILE || !ask_again(call))
            fail(call, "NoAnswer", endpoint_explain(&client->endpoint, &call->fetch, result));
    } else if (call->on_line && status == 200) {
        finish_watch(call);
    } else if ((status == 200 || status == 201) && is_cut_short(call)) {
        fail_with(call, "NoAnswer", "the reply was cut short");
    } else if (!try_again(call, status)) {
        finish_answered(call, status);
    }
}

static void add_header(struct kube_call *call, const char *line)
{
    call->headers = curl_slist_append(call->headers, text_one_line(line));
}

static void set_request(struct kube_call *call, CURL *easy)
{
    const struct endpoint *endpoint = &call->lane->client->endpoint;

    JS_EACH (line, endpoint_headers(endpoint, call->identity))
        add_header(call, js_str(line, ""));
    add_header(call,
               scratch_printf("Accept: %s", call->accept ? call->accept : "application/json"));
    if (call->body) {
        add_header(call,
                   scratch_printf("Content-Type: %s",
                                  call->content_type ? call->content_type : "application/json"));
        add_header(call, "Expect:");
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call->body);
        curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)REQUEST_BUFFER_BYTES);
    }
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)text_eq(call->method, "HEAD"));
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE,
                     (long)(call->on_line ? WATCH_BUFFER_BYTES : REQUEST_BUFFER_BYTES));
    /* Share a connection that is being made, if it turns out to speak HTTP/2. */
    curl_easy_setopt(easy, CURLOPT_PIPEWAIT, (long)endpoint->uses_tls);
}

static void transmit(struct kube_call *call, struct identity *identity)
{
    struct lane *lane = call->lane;
    const struct endpoint *endpoint = &lane->client->endpoint;
    SCRATCH;
    CURL *easy = endpoint_handle(endpoint, identity, call->path);

    call->identity = identity;
    call->sent_at = clock_monotonic();
    set_request(call, easy);

    fetch_start(&call->fetch, lane->pool, easy);
    timer_start(&call->timer, call->timeout);
    if (!timer_pending(&lane->silence))
        timer_start(&lane->silence, endpoint->limits.silence);
}

static void on_credentials(void *call, struct identity *identity, const char *failure)
{
    if (identity)
        transmit(call, identity);
    else
        fail(call, "NoCredentials", failure);
}

static void attempt(struct kube_call *call)
{
    struct kube_client *client = call->lane->client;

    if (call->is_guarded && client->may_write && !client->may_write(client->may_write_arg)) {
        /* Without its slot, which the guard may need for a read. */
        if (call->slots)
            call->slots->taken--;
        call->slots = NULL;
        move_to(call, &client->held);
        return;
    }

    struct identity *identity = credentials_get(client->endpoint.credentials, &call->wait);
    if (identity)
        transmit(call, identity);
}

void kube_client_guard(struct kube_client *client, bool (*may_write)(void *arg), void *arg)
{
    client->may_write = may_write;
    client->may_write_arg = arg;
}

void kube_client_release(struct kube_client *client, const struct kube_reply *failure)
{
    struct call_list failing = TAILQ_HEAD_INITIALIZER(failing);

    for (struct kube_call *call; (call = TAILQ_FIRST(&client->held));)
        move_to(call, failure ? &failing : &client->foreground.queue);
    for (struct kube_call *call; (call = TAILQ_FIRST(&failing));) {
        SCRATCH;

        finish(call, failure);
    }
    admit(&client->foreground);
}

static void sever(struct lane *lane)
{
    struct kube_call *call;

    fetch_pool_sever(lane->pool);
    TAILQ_FOREACH (call, &lane->calls, link) {
        call->severed = call->identity != NULL;
        if (call->severed)
            timer_start(&call->timer, 0);
    }
}

static void on_deadline(struct kube_call *call)
{
    struct lane *lane = call->lane;
    bool silent = fetch_pool_last_heard(lane->pool) < call->sent_at;

    if (silent && call == lane->probe) {
        log_warn("%s: the API server does not answer; dropping its connections",
                 lane->client->name);
        for (struct lane *each = lane->client->lanes; each; each = each->next)
            sever(each);
    } else if (silent) {
        /* Or calls with short timeouts would keep failing on a dead connection. */
        start_probe(lane);
    }
    fail_with(call, "NoAnswer",
              scratch_printf("no complete answer in %g s", (double)call->timeout / SECOND));
}

static void on_call_timer(void *arg)
{
    struct kube_call *call = arg;

    if (*call->path != '/')
        fail(call, "Invalid", "a request's path must start with a slash");
    else if (!call->identity)
        attempt(call);
    else if (call->severed)
        fail_disconnected(call);
    else
        on_deadline(call);
}

static bool is_write(const struct kube_request *request)
{
    return request->method && !text_eq(request->method, "GET");
}

static struct kube_call *new_call(struct lane *lane, const struct kube_request *request)
{
    struct kube_call *call = NEW(struct kube_call);
    size_t limit = lane->client->endpoint.limits.reply_bytes;

    *call = (struct kube_call){
        .lane = lane,
        .method = xstrdup(request->method ? request->method : "GET"),
        .path = xstrdup(request->path),
        .body = xstrdup(request->body),
        .content_type = xstrdup(request->content_type),
        .accept = xstrdup(request->accept),
        .timeout = request->timeout > 0 ? request->timeout : MINUTE,
        .on_line = request->on_line,
        .on_done = request->on_done,
        .arg = request->arg,
        .is_guarded = is_write(request) && !request->unguarded,
        .wait = {on_credentials, call},
        .fetch = {.limit = request->reply_bytes && request->reply_bytes < limit
                               ? request->reply_bytes
                               : limit,
                  .at_most_once = is_write(request),
                  .on_data = request->on_line ? on_watch_data : NULL,
                  .on_done = on_transfer_done,
                  .arg = call},
        .timer = {on_call_timer, call},
        .turn = {release_slot, call},
    };
    move_to(call, &lane->calls);
    lane->call_count++;
    return call;
}

static struct lane *new_lane(struct kube_client *client)
{
    struct lane *lane = NEW(struct lane);

    *lane =
        (struct lane){.client = client, .pool = fetch_pool_new(), .silence = {on_silence, lane}};
    TAILQ_INIT(&lane->calls);
    return lane;
}

static struct lane *choose_lane(struct kube_client *client, const struct kube_request *request)
{
    struct lane **slot = &client->lanes->next;
    bool background = request->background && !request->on_line;

    /* A lone read, such as the retry of a kind that is missing, is not worth a connection. */
    if (!request->on_line)
        client->is_resting &= !is_write(request) && !client->foreground.taken && *slot;
    if (!background && !request->on_line && !client->is_resting)
        return client->lanes;
    while (*slot && ((*slot)->background != background || (*slot)->call_count >= CALLS_PER_LANE))
        slot = &(*slot)->next;
    if (!*slot)
        *slot = new_lane(client);
    (*slot)->background = background;
    return *slot;
}

struct kube_call *kube_send(struct kube_client *client, const struct kube_request *request)
{
    struct kube_call *call = new_call(choose_lane(client, request), request);
    struct slots *slots = request->background ? &client->background : &client->foreground;

    if (*call->path != '/') {
        timer_start(&call->timer, 0);
    } else if (call->on_line) {
        attempt(call);
    } else {
        move_to(call, &slots->queue);
        admit(slots);
    }
    return call;
}

static void on_probe_done(void *arg, const struct kube_reply *reply UNUSED)
{
    struct lane *lane = arg;

    lane->probe = NULL;
    timer_start(&lane->silence, lane->client->endpoint.limits.silence);
}

/* TCP keepalive ends at the first load balancer, and libcurl does not report answers to pings. */
static void start_probe(struct lane *lane)
{
    if (lane->probe)
        return;
    lane->probe = new_call(
        lane, &(struct kube_request){.path = "/version",
                                     .timeout = lane->client->endpoint.limits.probe_timeout,
                                     .on_done = on_probe_done,
                                     .arg = lane});
    attempt(lane->probe);
}

static void disconnect(struct lane *lane)
{
    struct fetch_pool *old = lane->pool;

    lane->pool = fetch_pool_new();
    fetch_pool_free(old);
}

static void on_silence(void *arg)
{
    struct lane *lane = arg;
    int64_t left = fetch_pool_last_heard(lane->pool) + lane->client->endpoint.limits.silence -
                   clock_monotonic();

    if (lane->background && !lane->call_count)
        disconnect(lane);
    if (TAILQ_EMPTY(&lane->calls))
        return;
    if (left > 0)
        timer_start(&lane->silence, left);
    else
        start_probe(lane);
}

static void free_calls(struct call_list *list)
{
    for (struct kube_call *call = TAILQ_FIRST(list), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        free_call(call);
    }
}

static void free_lane(struct lane *lane)
{
    free_calls(&lane->calls);
    timer_stop(&lane->silence);
    fetch_pool_free(lane->pool);
    free(lane);
}

void kube_client_rest(struct kube_client *client)
{
    client->is_resting = true;
    for (struct lane *lane = client->lanes; lane; lane = lane->next)
        if (!lane->call_count)
            disconnect(lane);
}

struct kube_client *kube_client_new(const char *name, struct kubeconfig *config,
                                    unsigned max_in_flight, struct err *err)
{
    struct kube_client *client = NEW(struct kube_client);

    client->name = xstrdup(name);
    client->foreground.count = max_in_flight ? max_in_flight : 1;
    client->background.count = BACKGROUND_SLOTS;
    TAILQ_INIT(&client->foreground.queue);
    TAILQ_INIT(&client->background.queue);
    TAILQ_INIT(&client->held);
    client->lanes = new_lane(client);
    if (endpoint_init(&client->endpoint, config, err))
        return client;
    err_wrap(err, "%s kubeconfig", name);
    kube_client_free(client);
    return NULL;
}

void kube_client_free(struct kube_client *client)
{
    if (!client)
        return;
    client->foreground.count = client->background.count = 0;
    free_calls(&client->foreground.queue);
    free_calls(&client->background.queue);
    free_calls(&client->held);
    for (struct lane *lane = client->lanes, *next; lane; lane = next) {
        next = lane->next;
        free_lane(lane);
    }
    endpoint_close_streams(&client->endpoint);
    endpoint_free(&client->endpoint);
    free(client->name);
    free(client);
}

struct endpoint *kube_client_endpoint(struct kube_client *client)
{
    return &client->endpoint;
}
