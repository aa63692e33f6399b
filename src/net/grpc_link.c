#include "net/grpc_link.h"

#include "base/arena.h"
#include "net/loop.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <string.h>

enum {
    PREFIX_LEN = 5, /* a compression flag and a length */
    FRAME_HEADER_LEN = 9,
    SOCKET_BACKLOG = 64 << 10,
    RECEIVE_WINDOW = 1 << 20,
    MAX_STREAMS = 4096,
    MAX_HEADER_BYTES = 16 << 10,
};

nghttp2_nv http2_header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

void grpc_stream_attach(struct grpc_stream *stream, struct grpc_link *link)
{
    stream->link = link;
    stream->out = evbuffer_new();
    LIST_INSERT_HEAD(&link->streams, stream, entry);
}

static void close_stream(struct grpc_stream *stream, const char *why)
{
    const struct grpc_link_ops *ops = stream->link->ops;
    SCRATCH;

    LIST_REMOVE(stream, entry);
    buf_free(&stream->in);
    evbuffer_free(stream->out);
    stream->out = NULL;
    stream->link = NULL;
    ops->closed(stream, why);
}

static void resume(struct grpc_stream *stream)
{
    nghttp2_session_resume_data(stream->link->session, stream->id);
    grpc_link_flush(stream->link);
}

static void free_sent(const void *bytes, size_t len UNUSED, void *arg UNUSED)
{
    free((void *)bytes);
}

void grpc_stream_announce(struct grpc_stream *stream, size_t len)
{
    uint8_t prefix[PREFIX_LEN] = {0};
    uint32_t size = htonl(len);

    memcpy(prefix + 1, &size, sizeof size);
    evbuffer_add(stream->out, prefix, sizeof prefix);
}

void grpc_stream_send_part(struct grpc_stream *stream, struct buf *part)
{
    if (part->len > SOCKET_BACKLOG) {
        evbuffer_add_reference(stream->out, part->data, part->len, free_sent, NULL);
        part->data = NULL;
    } else {
        evbuffer_add(stream->out, buf_str(part), part->len);
    }
    buf_free(part);
    resume(stream);
}

void grpc_stream_send(struct grpc_stream *stream, struct buf *message)
{
    grpc_stream_announce(stream, message->len);
    grpc_stream_send_part(stream, message);
}

void grpc_stream_end(struct grpc_stream *stream)
{
    stream->out_complete = true;
    resume(stream);
}

/* Only measures: `write_data` moves the bytes, which spares nghttp2's own frame buffer. */
static ssize_t offer_data(nghttp2_session *session UNUSED, int32_t id UNUSED, uint8_t *to UNUSED,
                          size_t room, uint32_t *flags, nghttp2_data_source *source,
                          void *arg UNUSED)
{
    struct grpc_stream *stream = source->ptr;
    size_t waiting = evbuffer_get_length(stream->out);

    if (!waiting && !stream->out_complete)
        return NGHTTP2_ERR_DEFERRED;
    if (waiting)
        *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (waiting > room)
        return (ssize_t)room;
    if (stream->out_complete) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (stream->link->ops->send_trailers) {
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
            stream->link->ops->send_trailers(stream);
        }
    }
    return (ssize_t)waiting;
}

nghttp2_data_provider grpc_stream_provider(struct grpc_stream *stream)
{
    return (nghttp2_data_provider){.source.ptr = stream, .read_callback = offer_data};
}

static bool socket_is_full(const struct grpc_link *link)
{
    return evbuffer_get_length(bufferevent_get_output(link->socket)) >= SOCKET_BACKLOG;
}

static int write_data(nghttp2_session *session UNUSED, nghttp2_frame *frame UNUSED,
                      const uint8_t *header, size_t len, nghttp2_data_source *source, void *arg)
{
    struct grpc_link *link = arg;
    struct grpc_stream *stream = source->ptr;

    if (socket_is_full(link))
        return NGHTTP2_ERR_WOULDBLOCK;
    bufferevent_write(link->socket, header, FRAME_HEADER_LEN);
    evbuffer_remove_buffer(stream->out, bufferevent_get_output(link->socket), len);
    if (link->ops->drained && !evbuffer_get_length(stream->out))
        link->ops->drained(stream);
    return 0;
}

static ssize_t write_frames(nghttp2_session *session UNUSED, const uint8_t *bytes, size_t len,
                            int flags UNUSED, void *arg)
{
    struct grpc_link *link = arg;

    if (socket_is_full(link))
        return NGHTTP2_ERR_WOULDBLOCK;
    bufferevent_write(link->socket, bytes, len);
    return (ssize_t)len;
}

static int on_headers_begin(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct grpc_link *link = arg;

    if (link->ops->accept && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        struct grpc_stream *stream = link->ops->accept(link);

        grpc_stream_attach(stream, link);
        stream->id = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(session, stream->id, stream);
    }
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len UNUSED, const uint8_t *value, size_t value_len UNUSED,
                     uint8_t flags UNUSED, void *arg UNUSED)
{
    struct grpc_stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

    if (stream)
        stream->link->ops->header(stream, (const char *)name, (const char *)value);
    return 0;
}

/* Hands over the first message if it is whole, and returns the bytes that it took. */
static size_t take_message(struct grpc_stream *stream, const char *bytes, size_t len)
{
    const struct grpc_link *link = stream->link;
    struct grpc_status why = {0};
    uint32_t size;
    SCRATCH;

    if (len < PREFIX_LEN || stream->deaf)
        return 0;
    memcpy(&size, bytes + 1, sizeof size);
    size = ntohl(size);
    if (bytes[0])
        grpc_fail(&why, GRPC_UNIMPLEMENTED, "grpc: compressed messages are not supported");
    else if (size > link->message_limit)
        grpc_fail(&why, GRPC_RESOURCE_EXHAUSTED,
                  "grpc: received message larger than max (%u vs. %zu)", size, link->message_limit);
    if (why.code) {
        stream->deaf = true;
        link->ops->bad_message(stream, &why);
        return 0;
    }
    if (len - PREFIX_LEN < size)
        return 0;
    link->ops->message(stream, bytes + PREFIX_LEN, size);
    return PREFIX_LEN + (size_t)size;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t id, const uint8_t *bytes,
                   size_t len, void *arg UNUSED)
{
    struct grpc_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    size_t used = 0, taken;

    if (!stream || stream->deaf)
        return 0;
    buf_add(&stream->in, bytes, len);
    while ((taken = take_message(stream, stream->in.data + used, stream->in.len - used)))
        used += taken;
    buf_consume(&stream->in, stream->deaf ? stream->in.len : used);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg UNUSED)
{
    struct grpc_stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    bool can_end = frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS;

    if (stream && can_end && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
        stream->link->ops->peer_done)
        stream->link->ops->peer_done(stream);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *arg UNUSED)
{
    struct grpc_stream *stream = nghttp2_session_get_stream_user_data(session, id);

    if (stream)
        close_stream(stream, code ? nghttp2_http2_strerror(code) : "the stream ended");
    return 0;
}

static void send_now(struct grpc_link *link)
{
    SCRATCH;
    int failure = nghttp2_session_send(link->session);

    if (failure)
        link->ops->lost(link, nghttp2_strerror(failure));
    else if (!nghttp2_session_want_read(link->session) &&
             !nghttp2_session_want_write(link->session) &&
             !evbuffer_get_length(bufferevent_get_output(link->socket)))
        link->ops->lost(link, "the HTTP/2 session ended");
}

static void on_flush(evutil_socket_t fd UNUSED, short what UNUSED, void *link)
{
    send_now(link);
}

static void on_writable(struct bufferevent *socket UNUSED, void *link)
{
    send_now(link);
}

static void on_readable(struct bufferevent *socket, void *arg)
{
    struct grpc_link *link = arg;
    struct evbuffer *input = bufferevent_get_input(socket);
    size_t len = evbuffer_get_length(input);
    SCRATCH;
    ssize_t used = nghttp2_session_mem_recv(link->session, evbuffer_pullup(input, -1), len);

    if (used < 0) {
        link->ops->lost(link, nghttp2_strerror((int)used));
        return;
    }
    evbuffer_drain(input, len);
    grpc_link_flush(link);
}

static void on_socket_event(struct bufferevent *socket, short what, void *arg)
{
    struct grpc_link *link = arg;
    const char *why = what & BEV_EVENT_EOF || !errno ? "connection closed" : strerror(errno);
    unsigned long tls_error = bufferevent_get_openssl_error(socket);
    SCRATCH;

    if (tls_error && ERR_reason_error_string(tls_error))
        why = ERR_reason_error_string(tls_error);
    if (!(what & BEV_EVENT_CONNECTED))
        link->ops->lost(link, why);
}

static void start_session(struct grpc_link *link)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;

    if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options))
        abort(); /* out of memory */
    nghttp2_session_callbacks_set_send_callback(callbacks, write_frames);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_data);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_headers_begin);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_deflate_dynamic_table_size(options, 256);
    if (link->ops->accept ? nghttp2_session_server_new2(&link->session, callbacks, link, options)
                          : nghttp2_session_client_new2(&link->session, callbacks, link, options))
        abort();
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
}

void grpc_link_open(struct grpc_link *link, struct bufferevent *socket)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, RECEIVE_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_HEADER_BYTES},
    };

    link->socket = socket;
    link->flush = event_new(loop_base(), -1, 0, on_flush, link);
    start_session(link);
    nghttp2_submit_settings(link->session, 0, settings, COUNT(settings));
    nghttp2_session_set_local_window_size(link->session, 0, 0, RECEIVE_WINDOW);
    bufferevent_setcb(socket, on_readable, on_writable, on_socket_event, link);
    bufferevent_set_max_single_write(socket, SOCKET_BACKLOG);
    bufferevent_enable(socket, EV_READ | EV_WRITE);
    grpc_link_flush(link);
}

void grpc_link_flush(struct grpc_link *link)
{
    event_active(link->flush, EV_WRITE, 0);
}

void grpc_link_close(struct grpc_link *link, const char *why)
{
    while (!LIST_EMPTY(&link->streams))
        close_stream(LIST_FIRST(&link->streams), why);
    nghttp2_session_del(link->session);
    bufferevent_free(link->socket);
    event_free(link->flush);
}
