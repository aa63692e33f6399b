/* A connection of one's own to a client's API server, for upgrades (exec, attach, port-forward) and
 * for replies that need back-pressure (logs). The caller speaks HTTP/1.1 on it. */
#pragma once

#include "kube/client.h"

#include <event2/bufferevent.h>

struct kube_dial;

/* Its strings are lent for the callback. */
struct kube_stream {
    /* Plain bytes: proxy, TLS and client certificate are dealt with. It is the caller's to enable
     * and to free. Not reading pauses the server. Freeing or half-closing it ends the connection,
     * and so does freeing the client. */
    struct bufferevent *bytes;
    const char *path_prefix;   /* goes before each path; mostly "" */
    const char *authorization; /* that header's value, or NULL */
    /* Host, User-Agent, Authorization and impersonation, each line with its CRLF. */
    const char *headers;
    const struct identity *identity; /* what those came from; valid until `bytes` is freed */
};

/* `on_open` is called once, later and in a scratch scope, with either a stream or a failure. */
struct kube_dial *kube_stream_open(struct kube_client *client,
                                   void (*on_open)(void *arg, const struct kube_stream *stream,
                                                   const char *failure),
                                   void *arg);
/* Any time before `on_open` is called. No callback follows. Freeing the client cancels too. */
void kube_stream_cancel(struct kube_dial *dial);
