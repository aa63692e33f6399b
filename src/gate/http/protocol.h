/* What a version of HTTP does with a client's connection. connection.c picks one and drives it. */
#pragma once

#include "gate/http/exchange.h"

struct protocol_link {
    struct bufferevent *stream; /* NULL once the protocol has taken it for a tunnel */
    struct event *due;          /* has `advance` called */
    /* The request's head is whole. */
    void (*on_exchange)(void *arg, struct exchange *exchange);
    void *arg;
};

enum protocol_state {
    PROTOCOL_IDLE, /* no reply is owed */
    PROTOCOL_BUSY,
    PROTOCOL_CLOSING, /* once the output is sent */
    PROTOCOL_FAILED,
};

struct protocol {
    void *(*start)(struct protocol_link *link);
    /* Does all that the buffers allow. */
    enum protocol_state (*advance)(void *self);
    /* Asks an idle connection to close. */
    void (*leave)(void *self);
    void (*free)(void *self);
};

extern const struct protocol serve_http1, serve_http2;
