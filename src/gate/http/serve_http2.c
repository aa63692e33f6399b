/* HTTP/2 towards a client. nghttp2 checks the messages, and ends a connection that floods it with
 * resets, pings, settings or continuations. */
#include "base/text.h"
#include "gate/http/protocol.h"
#include "net/grpc_link.h"

#include <inttypes.h>
#include <nghttp2/nghttp2.h>
#include <string.h>
#include <sys/queue.h>

enum {
    MAX_STREAMS = 1000,
    MAX_HEAD = 128 << 10,
    /* How much of requests' bodies a client may send ahead. */
    STREAM_WINDOW = 256 << 10,
    CONNECTION_WINDOW = 1 << 20,
};

struct stream {
    LIST_ENTRY(stream) entry;
    int32_t id;
    struct exchange *exchange;
    size_t unconsumed; /* bytes of the request that count against the client's windows */
    bool has_sent_head, is_deferred;
};

struct server {
    struct protocol_link *link;
    nghttp2_session *session;
    LIST_HEAD(, stream) streams;
};

static void free_stream(struct stream *stream)
{
    LIST_REMOVE(stream, entry);
    exchange_free(stream->exchange);
    free(stream);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct server *self = arg;

    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    struct stream *stream = NEW_WITH(struct stream, .id = frame->hd.stream_id,
                                     .exchange = exchange_new(self->link->due));
    LIST_INSERT_HEAD(&self->streams, stream, entry);
    return nghttp2_session_set_stream_user_data(session, stream->id, stream);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame,
                     const uint8_t *name_bytes, size_t name_len, const uint8_t *value_bytes,
                     size_t value_len, uint8_t flags UNUSED, void *arg UNUSED)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    const char *name = (const char *)name_bytes, *value = (const char *)value_bytes;
    bool ok = true;

    if (!stream || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    struct message *request = &stream->exchange->request;
    if (text_eq(name, ":method"))
        buf_add(&request->method, value, value_len);
    else if (text_eq(name, ":path"))
        buf_add(&request->target, value, value_len);
    else if (text_eq(name, ":authority"))
        ok = message_add_bytes(request, "host", strlen("host"), value, value_len);
    else if (text_eq(name, "content-length"))
        ok = text_to_int(value, &request->length) && request->length >= 0;
    else if (*name != ':' && !(text_eq(name, "host") && message_header(request, "host")))
        ok = message_add_bytes(request, name, name_len, value, value_len);
    return ok && message_head_size(request) <= MAX_HEAD ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct server *self = arg;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;

    struct message *request = &stream->exchange->request;
    request->is_complete = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        if (!message_is_valid_request(request))
            return nghttp2_submit_rst_stream(session, 0, stream->id, NGHTTP2_PROTOCOL_ERROR);
        if (request->is_complete)
            request->length = 0;
        request->has_head = true;
        self->link->on_exchange(self->link->arg, stream->exchange);
    }
    exchange_tell_handler(stream->exchange);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t id, const uint8_t *bytes,
                   size_t len, void *arg UNUSED)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);

    if (!stream)
        return nghttp2_session_consume_connection(session, len);
    stream->unconsumed += len;
    return evbuffer_add(stream->exchange->request.body, bytes, len);
}

/* The client need not send the rest of a request that has been answered. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *arg UNUSED)
{
    bool is_end = (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
                  (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);

    if (is_end && !nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id))
        return nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int error UNUSED,
                             void *arg UNUSED)
{
    if (frame->hd.type == NGHTTP2_HEADERS)
        return nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code UNUSED,
                           void *arg UNUSED)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);

    if (stream) {
        nghttp2_session_consume_connection(session, stream->unconsumed);
        nghttp2_session_set_stream_user_data(session, id, NULL);
        free_stream(stream);
    }
    return 0;
}

static ssize_t read_reply(nghttp2_session *session UNUSED, int32_t id UNUSED, uint8_t *bytes,
                          size_t room, uint32_t *flags, nghttp2_data_source *source,
                          void *arg UNUSED)
{
    struct stream *stream = source->ptr;
    struct message *reply = &stream->exchange->reply;
    int len = evbuffer_remove(reply->body, bytes, room);

    if (reply->is_complete && !evbuffer_get_length(reply->body)) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        return len;
    }
    if (len > 0) {
        exchange_tell_handler(stream->exchange);
        return len;
    }
    if (reply->is_broken)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->is_deferred = true;
    return NGHTTP2_ERR_DEFERRED;
}

static void send_head(struct server *self, struct stream *stream)
{
    const struct message *reply = &stream->exchange->reply;
    bool is_empty = reply->is_complete && !evbuffer_get_length(reply->body);
    size_t count = 2;

    MESSAGE_EACH_HEADER (name, value, reply) {
        count++;
    }

    nghttp2_nv *fields = scratch_alloc(count * sizeof *fields);
    count = 0;
    fields[count++] = http2_header(":status", scratch_printf("%d", reply->status));
    if (reply->length >= 0)
        fields[count++] = http2_header("content-length", scratch_printf("%" PRId64, reply->length));
    MESSAGE_EACH_HEADER (name, value, reply) {
        if (!message_is_hop_by_hop(name))
            fields[count++] = http2_header(name, value);
    }
    nghttp2_submit_response(self->session, stream->id, fields, count,
                            is_empty ? NULL
                                     : &(nghttp2_data_provider){{.ptr = stream}, read_reply});
}

/* Catches up with what the handler has done. */
static void update(struct server *self, struct stream *stream)
{
    const struct message *reply = &stream->exchange->reply;
    size_t waiting = stream->unconsumed ? evbuffer_get_length(stream->exchange->request.body) : 0;

    if (stream->unconsumed > waiting) {
        nghttp2_session_consume(self->session, stream->id, stream->unconsumed - waiting);
        stream->unconsumed = waiting;
    }
    if (!stream->has_sent_head && (reply->has_head || reply->is_broken)) {
        stream->has_sent_head = true;
        if (reply->has_head)
            send_head(self, stream);
        else
            nghttp2_submit_rst_stream(self->session, 0, stream->id, NGHTTP2_INTERNAL_ERROR);
    }
    if (stream->is_deferred &&
        (reply->is_complete || reply->is_broken || evbuffer_get_length(reply->body))) {
        stream->is_deferred = false;
        nghttp2_session_resume_data(self->session, stream->id);
    }
}

static bool receive(struct server *self)
{
    struct evbuffer *input = bufferevent_get_input(self->link->stream);
    size_t len = evbuffer_get_length(input);

    return !len || (nghttp2_session_mem_recv(self->session, evbuffer_pullup(input, -1), len) >= 0 &&
                    !evbuffer_drain(input, len));
}

/* In one piece, since each piece becomes a TLS record. */
static bool transmit(struct server *self, struct evbuffer *output)
{
    AUTO_BUF struct buf frames = {0};
    const uint8_t *bytes;
    ssize_t len = 0;

    while (evbuffer_get_length(output) + frames.len < MESSAGE_WINDOW &&
           (len = nghttp2_session_mem_send(self->session, &bytes)) > 0)
        buf_add(&frames, bytes, len);
    if (frames.len)
        evbuffer_add(output, frames.data, frames.len);
    return len >= 0;
}

static enum protocol_state advance(void *arg)
{
    struct server *self = arg;
    struct evbuffer *output = bufferevent_get_output(self->link->stream);
    struct stream *stream;

    /* A client that does not read is not listened to, or answers to it would pile up. */
    if (evbuffer_get_length(output) < MESSAGE_WINDOW && !receive(self))
        return PROTOCOL_FAILED;
    LIST_FOREACH (stream, &self->streams, entry)
        update(self, stream);
    if (!transmit(self, output))
        return PROTOCOL_FAILED;
    if (!nghttp2_session_want_read(self->session) && !nghttp2_session_want_write(self->session))
        return PROTOCOL_CLOSING;
    LIST_FOREACH (stream, &self->streams, entry)
        if (stream->exchange->request.has_head)
            return PROTOCOL_BUSY;
    return PROTOCOL_IDLE;
}

static void *start(struct protocol_link *link)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_HEAD},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    struct server *self = NEW_WITH(struct server, link);
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;

    if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options))
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_option_set_no_auto_window_update(options, true);
    nghttp2_option_set_no_closed_streams(options, true);
    if (nghttp2_session_server_new2(&self->session, callbacks, self, options))
        abort();
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(self->session, 0, settings, COUNT(settings));
    nghttp2_session_set_local_window_size(self->session, 0, 0, CONNECTION_WINDOW);
    return self;
}

static void leave(void *self)
{
    nghttp2_session_terminate_session(((struct server *)self)->session, NGHTTP2_NO_ERROR);
}

static void free_server(void *arg)
{
    struct server *self = arg;

    nghttp2_session_del(self->session);
    for (struct stream *each = LIST_FIRST(&self->streams), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        free_stream(each);
    }
    free(self);
}

const struct protocol serve_http2 = {start, advance, leave, free_server};
