#include "kube/streams/exchange.h"

#include "kube/endpoint.h"
#include "kube/stream.h"
#include "net/loop.h"

#define TIMEOUT MINUTE

enum {
    MAX_HEAD = 64 << 10,
    MAX_REFUSAL = 64 << 10
};

struct kube_exchange {
    struct kube_client *client;
    char *method, *target, *headers;
    void (*on_answer)(void *arg, const struct kube_answer *answer);
    void *arg;
    struct timer timeout;
    struct kube_dial *dial;
    struct bufferevent *bytes;
    const struct identity *identity;
    bool renewed;
};

void kube_exchange_cancel(struct kube_exchange *exchange)
{
    if (!exchange)
        return;
    if (exchange->dial)
        kube_stream_cancel(exchange->dial);
    if (exchange->bytes)
        bufferevent_free(exchange->bytes);
    timer_stop(&exchange->timeout);
    free(exchange->method);
    free(exchange->target);
    free(exchange->headers);
    free(exchange);
}

static void finish(struct kube_exchange *exchange, const struct kube_answer *answer)
{
    struct kube_exchange ended = *exchange;

    kube_exchange_cancel(exchange);
    ended.on_answer(ended.arg, answer);
}

static void fail(struct kube_exchange *exchange, int status, const char *failure)
{
    finish(exchange, &(struct kube_answer){status, .failure = failure});
}

static void on_timeout(void *exchange)
{
    fail(exchange, 0, "no answer came within a minute");
}

static void hand_over(struct kube_exchange *exchange, const struct http_head *head)
{
    struct bufferevent *bytes = exchange->bytes;

    exchange->bytes = NULL;
    bufferevent_setcb(bytes, NULL, NULL, NULL, NULL);
    evbuffer_drain(bufferevent_get_input(bytes), head->size);
    finish(exchange, &(struct kube_answer){head->status, bytes, head});
}

/* The body is a Status, or a kubelet's plain text. */
static void read_refusal(struct kube_exchange *exchange, const struct http_head *head, bool ended)
{
    struct evbuffer *input = bufferevent_get_input(exchange->bytes);
    size_t len = evbuffer_get_length(input) - head->size;
    const char *received = (char *)evbuffer_pullup(input, -1) + head->size;
    bool whole = head->content_length >= 0 && len >= (size_t)head->content_length;
    AUTO_BUF struct buf body = {0};

    if (http_header(head, "Transfer-Encoding"))
        whole = http_unchunk(received, len, &body) != HTTP_PARTIAL;
    else
        buf_add(&body, received, len);
    if (!whole && !ended && len < MAX_REFUSAL)
        return;

    const json_t *status = js_parse(buf_str(&body), body.len, NULL);
    const char *text = *js_str(status, "message") ? js_str(status, "message") : buf_str(&body);
    fail(exchange, head->status, *text ? text : scratch_printf("HTTP status %d", head->status));
}

static void on_open(void *arg, const struct kube_stream *stream, const char *failure);

static void read_answer(struct kube_exchange *exchange, bool ended)
{
    SCRATCH;
    struct http_head head;
    enum http_progress progress =
        http_peek_head(bufferevent_get_input(exchange->bytes), MAX_HEAD, &head);

    if (progress == HTTP_PARTIAL) {
        if (ended)
            fail(exchange, 0, "the connection was lost");
    } else if (progress != HTTP_COMPLETE || !head.status) {
        fail(exchange, 0, "the reply is malformed");
    } else if (head.status == 200 || head.status == 101) {
        hand_over(exchange, &head);
    } else if (head.status == 401 && !exchange->renewed &&
               credentials_renew(kube_client_endpoint(exchange->client)->credentials,
                                 exchange->identity)) {
        exchange->renewed = true;
        bufferevent_free(exchange->bytes);
        exchange->bytes = NULL;
        exchange->dial = kube_stream_open(exchange->client, on_open, exchange);
    } else {
        read_refusal(exchange, &head, ended);
    }
}

static void on_read(struct bufferevent *bytes UNUSED, void *exchange)
{
    read_answer(exchange, false);
}

static void on_event(struct bufferevent *bytes UNUSED, short what UNUSED, void *exchange)
{
    read_answer(exchange, true);
}

static void on_open(void *arg, const struct kube_stream *stream, const char *failure)
{
    struct kube_exchange *exchange = arg;

    exchange->dial = NULL;
    if (!stream) {
        fail(exchange, 0, scratch_strdup(failure));
        return;
    }
    exchange->bytes = stream->bytes;
    exchange->identity = stream->identity;
    evbuffer_add_printf(bufferevent_get_output(stream->bytes), "%s %s%s HTTP/1.1\r\n%s%s\r\n",
                        exchange->method, stream->path_prefix, exchange->target, stream->headers,
                        exchange->headers);
    bufferevent_setcb(stream->bytes, on_read, NULL, on_event, exchange);
    bufferevent_enable(stream->bytes, EV_READ | EV_WRITE);
}

struct kube_exchange *kube_exchange_start(struct kube_client *client,
                                          const struct kube_exchange_request *request)
{
    struct kube_exchange *exchange = NEW(struct kube_exchange);

    *exchange = (struct kube_exchange){
        .client = client,
        .method = xstrdup(request->method),
        .target = xstrdup(request->target),
        .headers = xstrdup(request->headers),
        .on_answer = request->on_answer,
        .arg = request->arg,
        .timeout = {on_timeout, exchange},
    };
    timer_start(&exchange->timeout, TIMEOUT);
    exchange->dial = kube_stream_open(client, on_open, exchange);
    return exchange;
}
