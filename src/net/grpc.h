/* gRPC over HTTP/2, on the loop: what the server and the client share. */
#pragma once

#include "base/buf.h"

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

enum grpc_code {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_UNKNOWN = 2,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_ABORTED = 10,
    GRPC_OUT_OF_RANGE = 11,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
};

struct grpc_status {
    enum grpc_code code;
    char text[1024];
};

/* Returns false, like err_set. */
bool grpc_fail(struct grpc_status *status, enum grpc_code code, const char *fmt, ...)
    PRINTF_LIKE(3, 4);

/* The message in scratch memory, or NULL if the bytes are malformed. */
void *grpc_unpack(const ProtobufCMessageDescriptor *type, const void *bytes, size_t len);
/* Appends the message's bytes. */
void grpc_pack(const ProtobufCMessage *message, struct buf *out);
/* A message with every field at its default, in scratch memory. */
NEVER_NULL void *grpc_message(const ProtobufCMessageDescriptor *type);
