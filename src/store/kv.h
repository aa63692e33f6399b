/* What etcd's unary calls mean, on a database. A call that is refused has changed nothing. */
#pragma once

#include "net/grpc.h"
#include "store/db.h"

struct kv_call {
    const ProtobufCMessageDescriptor *request_type;
    /* Returns the reply in scratch memory, or sets the status. */
    void *(*answer)(struct db *db, const void *request, struct grpc_status *status);
    bool writes; /* it needs an open transaction */
};

extern const struct kv_call kv_range, kv_put, kv_delete, kv_txn, kv_compact, kv_lease_grant,
    kv_lease_revoke, kv_status;

/* Appends the packed reply, or sets the status. */
bool kv_answer(struct db *db, const struct kv_call *call, const struct buf *request,
               struct buf *reply, struct grpc_status *status);

/* A request in scratch memory. NULL if it is malformed, or has a field that would be ignored. */
void *kv_unpack(const ProtobufCMessageDescriptor *type, const char *bytes, size_t len,
                struct grpc_status *status);
NEVER_NULL Etcd__Header *kv_header(int64_t revision);
