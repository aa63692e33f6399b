/* Requests to one API server, on the loop. It renews credentials, waits out 429 and Retry-After,
 * drops dead connections, and bounds the requests in flight rather than their rate. */
#pragma once

#include "base/jsonscan.h"
#include "kube/kubeconfig.h"

struct kube_client;
struct kube_call;

struct kube_reply {
    /* 0: no complete answer came, so a write may or may not have been made. */
    int status;
    /* Lent for the callback, and followed by a NUL. */
    struct span body;
    /* On failure, the Status object's reason ("AlreadyExists") and its message, or else what went
     * wrong on the way ("NoAnswer", "TooLarge", "NoCredentials"). Never NULL. */
    const char *reason, *message;
};

struct kube_request {
    const char *method;       /* default: GET */
    const char *path;         /* with its query, already escaped */
    const char *body;         /* or NULL */
    const char *content_type; /* default: application/json */
    const char *accept;       /* default: application/json */
    int64_t timeout;          /* from when it is sent; default: one minute */
    size_t reply_bytes;       /* a lower limit than the client's, or 0 */
    /* It may be one of hundreds, and may hang. Such requests start a few at a time, on connections
     * of their own, and do not count as in flight. */
    bool background;
    bool unguarded; /* a write that `kube_client_guard` does not hold */
    /* Makes it a watch, which does not count as in flight: each line of a 200 reply comes here. */
    void (*on_line)(void *arg, struct span line);
    /* Once, last, and never from inside `kube_send`. */
    void (*on_done)(void *arg, const struct kube_reply *reply);
    void *arg;
};

/* Takes over `config`, also on failure. `name` ("host", "tenant") is for logs. */
struct kube_client *kube_client_new(const char *name, struct kubeconfig *config,
                                    unsigned max_in_flight, struct err *err);
/* Unfinished calls are cancelled. Not from inside a callback. */
void kube_client_free(struct kube_client *client);
/* Closes each connection that carries no call. Single reads then share the watches' connection,
 * until a write or two requests at once. Not from inside a callback. */
void kube_client_rest(struct kube_client *client);
/* Asks `may_write`, which may be NULL, just before each attempt at a write. One that may not go is
 * held until `kube_client_release`. */
void kube_client_guard(struct kube_client *client, bool (*may_write)(void *arg), void *arg);
/* Has the held writes asked about again, or ends each with `failure` unless that is NULL. */
void kube_client_release(struct kube_client *client, const struct kube_reply *failure);
/* For raw streams, which go the same way (endpoint.h). */
struct endpoint *kube_client_endpoint(struct kube_client *client);

/* Copies what it needs. Callbacks run in a scratch scope, and may send and cancel calls. */
struct kube_call *kube_send(struct kube_client *client, const struct kube_request *request);
/* No callback follows. Any time before `on_done` is called, also from its own `on_line`. */
void kube_cancel(struct kube_call *call);

static inline bool kube_ok(const struct kube_reply *reply)
{
    return reply->status >= 200 && reply->status < 300;
}
