/* A gRPC server on a Unix socket. Handlers run on the loop, in a scratch scope. */
#pragma once

#include "base/err.h"
#include "net/grpc.h"

struct grpc_server;
struct grpc_call;

struct grpc_method {
    const char *path; /* "/package.Service/Method" */
    /* Gets the first message. From then on the handler owns the call, and must finish it once, even
     * if the client has left. */
    void (*handle)(struct grpc_call *call, const struct grpc_method *method, const char *bytes,
                   size_t len, void *arg);
    const void *detail; /* for the handler */
};

/* For a streaming call. */
struct grpc_observer {
    void (*message)(void *arg, const char *bytes, size_t len);
    /* Everything that was sent has left. */
    void (*drained)(void *arg);
    /* The client has left, or broke the protocol. */
    void (*closed)(void *arg);
};

struct grpc_service {
    const struct grpc_method *methods;
    size_t method_count;
    size_t message_limit;
    /* Reading stops while unanswered unary requests add up to more bytes than this. */
    size_t pending_limit;
    void *arg;
};

/* Replaces what is at `path`. Only this user may connect. */
struct grpc_server *grpc_server_new(const char *path, const struct grpc_service *service,
                                    struct err *err);
/* Calls that handlers still own stay valid until they are finished. */
void grpc_server_free(struct grpc_server *server);

void grpc_call_observe(struct grpc_call *call, const struct grpc_observer *observer, void *arg);
/* Takes the packed message, and leaves `message` empty. */
void grpc_call_send(struct grpc_call *call, struct buf *message);
/* Likewise for a part of a message. `whole_len` is the message's with the first part, and 0 after.
 */
void grpc_call_send_part(struct grpc_call *call, struct buf *part, size_t whole_len);
/* Bytes sent that the client has not yet made room for. */
size_t grpc_call_backlog(const struct grpc_call *call);
/* The observer hears nothing more, and `call` is no longer valid. */
void grpc_call_finish(struct grpc_call *call, const struct grpc_status *status);
