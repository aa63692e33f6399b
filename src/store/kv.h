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

extern const struct kv_call kv_put, kv_delete, kv_txn, kv_compact, kv_lease_grant, kv_lease_revoke,
    kv_status;

/* Appends the packed reply, or sets the status. */
bool kv_answer(struct db *db, const struct kv_call *call, const struct buf *request,
               struct buf *reply, struct grpc_status *status);

/* Whether the range has a key, and a revision that can be read. */
bool kv_check_range(const struct db *db, const Etcd__RangeRequest *request,
                    struct grpc_status *status);
struct db_query kv_range_query(const Etcd__RangeRequest *request);
Etcd__RangeResponse *kv_range_reply(const struct db *db, const Etcd__RangeRequest *request,
                                    const struct db_page *page);

/* A request in scratch memory. NULL if it is malformed, or has a field that would be ignored. */
void *kv_unpack(const ProtobufCMessageDescriptor *type, const char *bytes, size_t len,
                struct grpc_status *status);
NEVER_NULL Etcd__Header *kv_header(int64_t revision);
