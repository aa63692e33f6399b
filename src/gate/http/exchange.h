/* One request and its reply, between a client's connection, which owns it, and a handler. Neither
 * calls the other: each changes the messages, and has the other run later in the loop's round. */
#pragma once

#include "gate/http/message.h"

#include <event2/bufferevent.h>
#include <event2/event.h>

struct exchange {
    struct message request, reply;
    /* With a reply of 101: where the bytes go from then on. The connection takes it over. */
    struct bufferevent *tunnel;
    struct event *connection_due;

    /* The handler's, or NULL. */
    struct event *handler_due;
    void (*on_close)(void *arg);
    void *arg;
};

struct exchange *exchange_new(struct event *connection_due);
/* Calls `on_close` first. Takes NULL. */
void exchange_free(struct exchange *exchange);
void exchange_tell_connection(const struct exchange *exchange);
void exchange_tell_handler(const struct exchange *exchange);

/* Reads from a connection only while its input has room. libevent's own limit would spin. */
void exchange_pace(struct bufferevent *stream);
