/* gRPC calls on the loop. The connection is made on the first call, and again after a loss. */
#pragma once

#include "base/err.h"
#include "net/address.h"
#include "net/grpc.h"

#include <openssl/ssl.h>

struct grpc_client;

/* `reply` is in scratch memory, and NULL unless the status is GRPC_OK. It may make more calls, and
 * must not free the client. */
typedef void grpc_reply_fn(void *arg, const struct grpc_status *status, const void *reply);

struct grpc_request {
    const char *path; /* "/package.Service/Method" */
    const ProtobufCMessage *message;
    const ProtobufCMessageDescriptor *reply_type;
    int64_t timeout;
    /* Makes it a stream of replies, which has no timeout and always ends with an error. Like
     * `done`, it gets scratch memory and must not free the client. */
    void (*on_message)(void *arg, const void *reply);
};

/* `url` is unix://PATH, http://HOST:PORT or https://HOST:PORT; only the last uses `tls`. For TCP
 * this waits while it finds an address that answers, so call it before the loop runs or off it. */
struct grpc_client *grpc_client_new(const char *url, SSL_CTX *tls, struct err *err);
/* Without TLS, and without waiting. */
struct grpc_client *grpc_client_at(const struct address *address);
/* Calls in flight are dropped without a reply. */
void grpc_client_free(struct grpc_client *client);

/* `done` is called once, and never before this returns. */
void grpc_client_call(struct grpc_client *client, const struct grpc_request *request,
                      grpc_reply_fn *done, void *arg);
