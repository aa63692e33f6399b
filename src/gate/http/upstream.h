/* Requests to the API server, over HTTP/1.1. Each has a connection to itself, so a slow client
 * stalls nobody else. One that ended cleanly is used again. */
#pragma once

#include "gate/http/message.h"
#include "net/address.h"

#include <event2/bufferevent.h>
#include <openssl/ssl.h>
#include <sys/queue.h>

struct upstream;

/* The connections that show one certificate, or none. A zeroed one is empty. */
struct upstream_pool {
    SSL_CTX *tls;
    LIST_HEAD(, upstream) idle;
    size_t idle_count;
};

void upstream_pool_close_idle(struct upstream_pool *pool);

struct upstream_request {
    const struct address *server;
    const char *head;        /* up to its framing headers; copied */
    struct message *request; /* whose body is sent */
    struct message *reply;   /* a new one, to be filled */
    struct event *due;       /* made active when `upstream_advance` should be called */
};

struct upstream *upstream_send(struct upstream_pool *pool, const struct upstream_request *request);
/* Moves what the buffers allow. False if there is no reply, and it is safe to send it again. */
bool upstream_advance(struct upstream *self);
/* Why that was. */
const char *upstream_failure(const struct upstream *self);
/* After a reply of 101. The caller owns the connection, and the rest is freed. */
struct bufferevent *upstream_take(struct upstream *self);
/* At any time. Takes NULL. */
void upstream_release(struct upstream *self);
