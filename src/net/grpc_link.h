/* For grpc_server.c and grpc_client.c only: an HTTP/2 connection on the loop, whose streams carry
 * length-prefixed messages. */
#pragma once

#include "net/grpc.h"

#include <event2/bufferevent.h>
#include <nghttp2/nghttp2.h>
#include <sys/queue.h>

/* Embedded first in a call. */
struct grpc_stream {
    LIST_ENTRY(grpc_stream) entry;
    struct grpc_link *link; /* NULL once closed */
    int32_t id;
    struct buf in;        /* the part of a message that has arrived */
    struct evbuffer *out; /* what flow control has not let through yet */
    bool out_complete;
    bool deaf; /* what arrives is dropped */
};

/* All run in a scratch scope. None may close the link, except that `lost` must. */
struct grpc_link_ops {
    /* A server's new stream, zeroed. NULL for a client. */
    struct grpc_stream *(*accept)(struct grpc_link *link);
    void (*header)(struct grpc_stream *stream, const char *name, const char *value);
    void (*message)(struct grpc_stream *stream, const char *bytes, size_t len);
    void (*bad_message)(struct grpc_stream *stream, const struct grpc_status *why);
    void (*closed)(struct grpc_stream *stream, const char *why);
    void (*lost)(struct grpc_link *link, const char *why);

    /* For a server only. */
    void (*peer_done)(struct grpc_stream *stream);
    void (*drained)(struct grpc_stream *stream);
    void (*send_trailers)(struct grpc_stream *stream);
};

struct grpc_link {
    const struct grpc_link_ops *ops;
    size_t message_limit;
    struct bufferevent *socket;
    nghttp2_session *session;
    struct event *flush;
    LIST_HEAD(, grpc_stream) streams;
};

/* Takes the socket. `ops` and `message_limit` are set, and the rest is zeroed. */
void grpc_link_open(struct grpc_link *link, struct bufferevent *socket);
/* Calls `closed` for each stream. */
void grpc_link_close(struct grpc_link *link, const char *why);
/* Sends what was submitted, later in this round of the loop. */
void grpc_link_flush(struct grpc_link *link);

nghttp2_nv http2_header(const char *name, const char *value);

void grpc_stream_attach(struct grpc_stream *stream, struct grpc_link *link);
/* Where nghttp2 finds the stream's outgoing messages. */
nghttp2_data_provider grpc_stream_provider(struct grpc_stream *stream);
/* Takes the bytes, and leaves `message` empty. */
void grpc_stream_send(struct grpc_stream *stream, struct buf *message);
/* The same in steps: a message's length, then parts that add up to it. */
void grpc_stream_announce(struct grpc_stream *stream, size_t len);
void grpc_stream_send_part(struct grpc_stream *stream, struct buf *part);
/* No more messages follow. */
void grpc_stream_end(struct grpc_stream *stream);
