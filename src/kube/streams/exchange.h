/* One request on a connection of its own (stream.h), up to the head of its reply. */
#pragma once

#include "kube/client.h"
#include "net/http.h"

#include <event2/bufferevent.h>

struct kube_exchange;

/* Lent for the callback, but for `bytes`. */
struct kube_answer {
    int status; /* 0 if none came */
    /* After a 200 or a 101: what follows `head`. It is the caller's, as in stream.h. */
    struct bufferevent *bytes;
    const struct http_head *head;
    const char *failure; /* otherwise, why */
};

struct kube_exchange_request {
    const char *method, *target; /* the target is already escaped */
    const char *headers;         /* each line with its CRLF */
    /* Once, later and in a scratch scope, after the exchange is freed. */
    void (*on_answer)(void *arg, const struct kube_answer *answer);
    void *arg;
};

/* After a 401 it renews the credentials and asks once more. */
struct kube_exchange *kube_exchange_start(struct kube_client *client,
                                          const struct kube_exchange_request *request);
/* No callback follows. NULL is fine. */
void kube_exchange_cancel(struct kube_exchange *exchange);
