#include "gate/http/upstream.h"

#include "base/text.h"
#include "gate/http/exchange.h"
#include "gate/http/http1.h"
#include "net/loop.h"

#include <errno.h>
#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <unistd.h>

/* Well before the API server closes it, which a request could cross. */
#define IDLE_LIMIT (30 * SECOND)

enum {
    MAX_IDLE = 64
};

struct upstream {
    LIST_ENTRY(upstream) entry;
    struct upstream_pool *pool;
    struct bufferevent *stream; /* NULL if there was no socket to be had */
    struct timer idle;
    bool is_connected, is_reused, write_failed, has_ended;

    /* For one request. */
    struct event *due; /* NULL while it is idle */
    struct message *request;
    struct buf head; /* until it is sent */
    struct http1_writer writer;
    struct http1_reader reader;
    bool has_heard;
};

static void discard(struct upstream *self)
{
    if (self->stream)
        bufferevent_free(self->stream);
    buf_free(&self->head);
    http1_reader_free(&self->reader);
    free(self);
}

static void leave_pool(struct upstream *self)
{
    timer_stop(&self->idle);
    LIST_REMOVE(self, entry);
    self->pool->idle_count--;
}

static void close_idle(void *self)
{
    leave_pool(self);
    discard(self);
}

void upstream_pool_close_idle(struct upstream_pool *pool)
{
    for (struct upstream *each = LIST_FIRST(&pool->idle), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        close_idle(each);
    }
}

static void on_progress(struct bufferevent *stream, void *arg)
{
    struct upstream *self = arg;

    if (self->due)
        event_active(self->due, 0, 0);
    else if (self->has_ended || evbuffer_get_length(bufferevent_get_input(stream)))
        close_idle(self);
}

static void on_event(struct bufferevent *stream, short what, void *arg)
{
    struct upstream *self = arg;

    if (what == BEV_EVENT_CONNECTED) {
        self->is_connected = true;
    } else if (self->due && self->is_connected && !self->write_failed &&
               (what & (BEV_EVENT_READING | BEV_EVENT_WRITING)) == BEV_EVENT_WRITING) {
        /* A refusal may still wait to be read, and `exchange_pace` starts reading again. */
        self->write_failed = true;
        bufferevent_disable(stream, EV_READ | EV_WRITE);
    } else {
        self->has_ended = true;
    }
    on_progress(stream, self);
}

static struct bufferevent *dial(SSL_CTX *context, const struct address *server)
{
    int fd = socket(server->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    SSL *tls = NULL;

    if (fd < 0)
        return NULL;
    if (!connect(fd, &server->any, address_size(server)) || errno == EINPROGRESS)
        tls = SSL_new(context);
    if (!tls) {
        close(fd);
        return NULL;
    }
    address_tune_connection(fd);
    return bufferevent_openssl_socket_new(loop_base(), fd, tls, BUFFEREVENT_SSL_CONNECTING,
                                          BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
}

static struct upstream *find_connection(struct upstream_pool *pool, const struct address *server)
{
    struct upstream *self = LIST_FIRST(&pool->idle);

    if (self) {
        leave_pool(self);
        self->is_reused = true;
        return self;
    }
    self = NEW_WITH(struct upstream, .pool = pool, .stream = dial(pool->tls, server));
    self->idle = (struct timer){close_idle, self};
    self->has_ended = !self->stream;
    if (self->stream) {
        bufferevent_openssl_set_allow_dirty_shutdown(self->stream, true);
        bufferevent_setcb(self->stream, on_progress, on_progress, on_event, self);
        bufferevent_enable(self->stream, EV_READ | EV_WRITE);
    }
    return self;
}

static void start_reading(struct upstream *self, struct message *reply)
{
    http1_reader_start(&self->reader, HTTP_RESPONSE, reply);
    self->reader.answers_head = text_eq(self->request->method.data, "HEAD");
}

struct upstream *upstream_send(struct upstream_pool *pool, const struct upstream_request *request)
{
    struct upstream *self = find_connection(pool, request->server);
    int64_t length = request->request->length;

    self->due = request->due;
    self->request = request->request;
    self->has_heard = false;
    self->writer = (struct http1_writer){length < 0 ? HTTP1_CHUNKED : HTTP1_SIZED, length};
    buf_add_str(&self->head, request->head);
    http1_end_head(&self->writer, self->request, &self->head);
    start_reading(self, request->reply);
    return self;
}

static void transmit(struct upstream *self)
{
    struct evbuffer *output = bufferevent_get_output(self->stream);

    if (self->head.len)
        evbuffer_add(output, self->head.data, self->head.len);
    buf_free(&self->head);
    if (!http1_write(&self->writer, self->request, output))
        self->reader.message->is_broken = true;
}

static void receive(struct upstream *self)
{
    struct evbuffer *input = bufferevent_get_input(self->stream);
    struct message *reply = self->reader.message;

    self->has_heard |= evbuffer_get_length(input) > 0;
    while (http1_read(&self->reader, input) && reply->has_head && reply->status < 200 &&
           !(reply->is_upgrade && self->request->is_upgrade)) {
        bool is_interim = !reply->is_upgrade;

        message_free(reply);
        message_init(reply);
        reply->is_broken = !is_interim;
        start_reading(self, reply);
    }
    if (!self->has_ended)
        exchange_pace(self->stream);
    else if (!evbuffer_get_length(input))
        http1_read_end(&self->reader);
}

bool upstream_advance(struct upstream *self)
{
    if (self->has_ended && self->head.len)
        return false;
    if (!self->is_connected)
        return true;
    if (!self->has_ended && !self->write_failed)
        transmit(self);
    receive(self);
    return !self->has_ended || self->has_heard || !self->is_reused || self->request->length ||
           !text_eq(self->request->method.data, "GET");
}

const char *upstream_failure(const struct upstream *self)
{
    const char *reason = NULL;

    for (unsigned long code; self->stream && (code = bufferevent_get_openssl_error(self->stream));)
        if (!reason)
            reason = ERR_reason_error_string(code);
    return reason ? reason : "the connection was refused or closed";
}

struct bufferevent *upstream_take(struct upstream *self)
{
    struct bufferevent *stream = self->stream;

    bufferevent_setcb(stream, NULL, NULL, NULL, NULL);
    self->stream = NULL;
    discard(self);
    return stream;
}

/* Both messages must have ended exactly, or the next request could be taken for a part of one. */
static bool is_reusable(const struct upstream *self)
{
    const struct message *reply = self->reader.message;

    return !self->has_ended && !self->write_failed && self->writer.is_done &&
           !self->request->is_upgrade && reply->is_complete && !reply->is_broken &&
           self->reader.keeps_alive && !evbuffer_get_length(bufferevent_get_input(self->stream)) &&
           !evbuffer_get_length(bufferevent_get_output(self->stream));
}

void upstream_release(struct upstream *self)
{
    if (!self)
        return;
    if (!is_reusable(self) || self->pool->idle_count >= MAX_IDLE) {
        discard(self);
        return;
    }
    self->due = NULL;
    LIST_INSERT_HEAD(&self->pool->idle, self, entry);
    self->pool->idle_count++;
    timer_start(&self->idle, IDLE_LIMIT);
}
