#include "net/http_server.h"

#include "base/text.h"
#include "net/loop.h"

#include <string.h>
#include <sys/queue.h>

enum {
    /* For a request that has begun, and for a reply that the client does not read. */
    STALL_SECONDS = 60,
    MAX_REASON = 500,
};

struct http_server {
    struct http_service service;
    LIST_HEAD(, http_call) calls;
};

/* One for each connection, which carries one request at a time. */
struct http_call {
    LIST_ENTRY(http_call) link;
    struct http_server *server;
    struct bufferevent *stream; /* NULL once lost */
    size_t awaited;             /* bytes of a request whose head has come */
    bool with_handler, closing;
    void (*on_left)(void *arg);
    void *arg;
};

static void lose(struct http_call *call)
{
    SCRATCH;

    LIST_REMOVE(call, link);
    bufferevent_free(call->stream);
    call->stream = NULL;
    if (!call->with_handler)
        free(call);
    else if (call->on_left)
        call->on_left(call->arg);
}

static void expect_more(struct http_call *call, bool soon)
{
    const struct timeval stall = {STALL_SECONDS, 0};

    bufferevent_set_timeouts(call->stream, soon ? &stall : NULL, &stall);
}

static void send_reply(struct http_call *call, int status, const char *reason,
                       const char *content_type, const char *body)
{
    call->with_handler = false;
    call->on_left = NULL;
    if (!call->stream) {
        free(call);
        return;
    }
    evbuffer_add_printf(bufferevent_get_output(call->stream),
                        "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s\r\n%s",
                        status, reason, content_type, strlen(body),
                        call->closing ? "Connection: close\r\n" : "", body);
}

void http_reply(struct http_call *call, int status, const char *content_type, const char *body)
{
    send_reply(call, status, status < 400 ? "OK" : "Failed", content_type, body);
}

void http_reply_text(struct http_call *call, int status, const char *text)
{
    http_reply(call, status, "text/plain; charset=utf-8", text);
}

void http_refuse_tunnel(struct http_call *call, int status, const char *text)
{
    call->closing = true;
    send_reply(call, status, text_cut(text_one_line(text), MAX_REASON), "text/plain", "");
}

static void reject(struct http_call *call, int status, const char *text)
{
    call->closing = true;
    bufferevent_disable(call->stream, EV_READ);
    http_reply_text(call, status, text);
}

static void dispatch(struct http_call *call, const struct http_head *head)
{
    const struct http_service *service = &call->server->service;
    struct evbuffer *input = bufferevent_get_input(call->stream);
    const char *connection = http_header(head, "Connection");
    size_t len = call->awaited - head->size;
    char *body = scratch_alloc(len + 1);

    evbuffer_drain(input, head->size);
    evbuffer_remove(input, body, len);
    call->awaited = 0;
    call->with_handler = true;
    /* Its reply has a body, which the client would take for the start of the next. */
    call->closing =
        text_eq(head->method, "HEAD") || (connection && !strcasecmp(connection, "close"));
    expect_more(call, false);
    service->handle(service->arg, call, head, body, len);
}

static void read_request(struct http_call *call)
{
    const struct http_service *service = &call->server->service;
    struct evbuffer *input = bufferevent_get_input(call->stream);
    struct http_head head;
    enum http_progress progress = http_peek_head(input, service->head_limit, &head);

    if (progress == HTTP_PARTIAL)
        return;
    if (progress == HTTP_OVERSIZED) {
        reject(call, 431, "the request's header is too large");
    } else if (progress == HTTP_MALFORMED || !head.method) {
        reject(call, 400, "the request is malformed");
    } else if (http_header(&head, "Transfer-Encoding")) {
        reject(call, 411, "a body needs a Content-Length");
    } else if (head.content_length > (int64_t)service->body_limit) {
        reject(call, 413, "the request's body is too large");
    } else {
        call->awaited = head.size + (head.content_length > 0 ? (size_t)head.content_length : 0);
        if (evbuffer_get_length(input) >= call->awaited)
            dispatch(call, &head);
    }
}

static void on_progress(struct bufferevent *stream, void *arg)
{
    struct http_call *call = arg;
    size_t received = evbuffer_get_length(bufferevent_get_input(stream));
    SCRATCH;

    if (call->with_handler || evbuffer_get_length(bufferevent_get_output(stream))) {
        /* Reading goes on only to notice that the client has left. */
        if (received > call->server->service.head_limit + call->server->service.body_limit)
            lose(call);
    } else if (call->closing) {
        lose(call);
    } else if (received) {
        expect_more(call, true);
        if (received >= call->awaited)
            read_request(call);
    }
}

static void on_event(struct bufferevent *stream UNUSED, short what, void *call)
{
    if (!(what & BEV_EVENT_CONNECTED))
        lose(call);
}

struct http_server *http_server_new(const struct http_service *service)
{
    struct http_server *server = NEW(struct http_server);

    server->service = *service;
    return server;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    for (struct http_call *call = LIST_FIRST(&server->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        lose(call);
    }
    free(server);
}

static void make_room(struct http_server *server)
{
    struct http_call *call, *oldest = NULL;
    size_t count = 0;

    LIST_FOREACH (call, &server->calls, link) {
        count++;
        if (!call->with_handler)
            oldest = call;
    }
    if (oldest && count >= server->service.connection_limit)
        lose(oldest);
}

void http_server_adopt(struct http_server *server, struct bufferevent *stream)
{
    struct http_call *call = NEW(struct http_call);

    if (server->service.connection_limit)
        make_room(server);
    *call = (struct http_call){.server = server, .stream = stream};
    LIST_INSERT_HEAD(&server->calls, call, link);
    bufferevent_setcb(stream, on_progress, on_progress, on_event, call);
    bufferevent_enable(stream, EV_READ | EV_WRITE);
}

void http_call_observe(struct http_call *call, void (*on_left)(void *arg), void *arg)
{
    call->on_left = on_left;
    call->arg = arg;
}

struct bufferevent *http_call_stream(const struct http_call *call)
{
    return call->stream;
}

void http_call_make_last(struct http_call *call)
{
    call->closing = true;
}

struct bufferevent *http_call_take(struct http_call *call)
{
    struct bufferevent *stream = call->stream;

    if (stream) {
        LIST_REMOVE(call, link);
        bufferevent_setcb(stream, NULL, NULL, NULL, NULL);
        bufferevent_set_timeouts(stream, NULL, NULL);
    }
    free(call);
    return stream;
}
