/* HTTP/1.1 towards a client: one exchange at a time, and after an upgrade a relay. */
#include "base/text.h"
#include "gate/http/http1.h"
#include "gate/http/protocol.h"
#include "net/relay.h"

#include <string.h>

struct server {
    struct protocol_link *link;
    struct exchange *exchange;
    struct http1_reader reader;
    struct http1_writer writer;
    struct relay *relay;
    bool is_announced, is_head_request, has_sent_head, is_last, is_closing;
};

static struct evbuffer *output_of(const struct server *self)
{
    return bufferevent_get_output(self->link->stream);
}

static void end_exchange(struct server *self)
{
    http1_reader_free(&self->reader);
    exchange_free(self->exchange);
    *self = (struct server){self->link, .is_closing = self->is_last};
}

static void refuse(struct server *self)
{
    bool is_oversized = self->reader.parser.http_errno == HPE_HEADER_OVERFLOW;

    if (!self->has_sent_head)
        evbuffer_add_printf(
            output_of(self), "HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
            is_oversized ? "431 Request Header Fields Too Large" : "400 Bad Request");
    self->is_last = true;
    end_exchange(self);
}

static void announce(struct server *self)
{
    const struct message *request = &self->exchange->request;
    const char *expectation = message_header(request, "expect");

    self->is_announced = true;
    self->is_head_request = text_eq(request->method.data, "HEAD");
    /* What follows an upgrade that is refused was not meant as a request. */
    self->is_last =
        !self->reader.keeps_alive || request->is_upgrade || !self->reader.parser.http_minor;
    if (expectation && !strcasecmp(expectation, "100-continue") && !request->is_complete &&
        self->reader.parser.http_minor)
        evbuffer_add_printf(output_of(self), "HTTP/1.1 100 Continue\r\n\r\n");
    self->link->on_exchange(self->link->arg, self->exchange);
}

static bool receive(struct server *self)
{
    struct evbuffer *input = bufferevent_get_input(self->link->stream);
    struct message *request = &self->exchange->request;
    size_t before = evbuffer_get_length(input);

    do {
        if (self->writer.is_done)
            evbuffer_drain(request->body, evbuffer_get_length(request->body));
        if (!http1_read(&self->reader, input))
            return false;
    } while (self->writer.is_done && !request->is_complete && evbuffer_get_length(input));
    if (request->has_head && !self->is_announced)
        announce(self);
    if (evbuffer_get_length(input) != before)
        exchange_tell_handler(self->exchange);
    return true;
}

static void send_head(struct server *self)
{
    const struct message *reply = &self->exchange->reply;
    AUTO_BUF struct buf head = {0};

    if (self->is_head_request || reply->status < 200 || reply->status == 204 ||
        reply->status == 304) {
        evbuffer_drain(reply->body, evbuffer_get_length(reply->body));
        self->writer = (struct http1_writer){HTTP1_SIZED};
    } else if (reply->length >= 0) {
        self->writer = (struct http1_writer){HTTP1_SIZED, reply->length};
    } else {
        self->writer.framing = self->reader.parser.http_minor ? HTTP1_CHUNKED : HTTP1_UNTIL_CLOSE;
    }
    buf_printf(&head, "HTTP/1.1 %d %s\r\n", reply->status, http_status_str(reply->status));
    MESSAGE_EACH_HEADER (name, value, reply) {
        if (!message_is_hop_by_hop(name))
            buf_printf(&head, "%s: %s\r\n", name, value);
    }
    if (self->is_last && !reply->is_upgrade)
        buf_add_str(&head, "Connection: close\r\n");
    http1_end_head(&self->writer, reply, &head);
    evbuffer_add(output_of(self), head.data, head.len);
    self->has_sent_head = true;
}

static void on_relay_end(void *arg)
{
    struct server *self = arg;

    self->relay = NULL;
    event_active(self->link->due, 0, 0);
}

static void send_reply(struct server *self)
{
    struct exchange *exchange = self->exchange;
    struct message *reply = &exchange->reply;
    size_t before = evbuffer_get_length(reply->body);
    bool was_done = self->writer.is_done;

    if (reply->has_head && !self->has_sent_head)
        send_head(self);
    if (exchange->tunnel) {
        self->relay = relay_start(self->link->stream, exchange->tunnel, on_relay_end, self);
        self->link->stream = exchange->tunnel = NULL;
    } else if ((reply->has_head && !http1_write(&self->writer, reply, output_of(self))) ||
               (reply->is_broken && !evbuffer_get_length(reply->body))) {
        self->is_last = true;
        end_exchange(self);
    } else if (self->writer.is_done && exchange->request.is_complete) {
        end_exchange(self);
    } else if (self->writer.is_done && !was_done) {
        exchange_tell_connection(exchange); /* to drop the rest of the request */
    } else if (evbuffer_get_length(reply->body) != before) {
        exchange_tell_handler(exchange);
    }
}

static bool begin_exchange(struct server *self)
{
    if (self->is_closing || !evbuffer_get_length(bufferevent_get_input(self->link->stream)) ||
        evbuffer_get_length(output_of(self)) >= MESSAGE_WINDOW)
        return false;
    self->exchange = exchange_new(self->link->due);
    http1_reader_start(&self->reader, HTTP_REQUEST, &self->exchange->request);
    return true;
}

static enum protocol_state advance(void *arg)
{
    struct server *self = arg;

    while (self->link->stream && (self->exchange || begin_exchange(self))) {
        if (receive(self))
            send_reply(self);
        else
            refuse(self);
        if (self->exchange)
            break;
    }
    if (!self->link->stream)
        return self->relay ? PROTOCOL_BUSY : PROTOCOL_FAILED;
    if (self->is_closing)
        return PROTOCOL_CLOSING;
    return self->is_announced && !self->writer.is_done ? PROTOCOL_BUSY : PROTOCOL_IDLE;
}

static void *start(struct protocol_link *link)
{
    return NEW_WITH(struct server, link);
}

static void leave(void *arg)
{
    struct server *self = arg;

    self->is_last = true;
    end_exchange(self);
}

static void free_server(void *arg)
{
    struct server *self = arg;

    relay_free(self->relay);
    end_exchange(self);
    free(self);
}

const struct protocol serve_http1 = {start, advance, leave, free_server};
