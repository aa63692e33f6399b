#include "store/kv.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/digest.h"
#include "store/quota.h"

/* etcd's defaults. Clients know its errors by their exact text. */
enum {
    MAX_WRITE_BYTES = 1536 << 10,
    MAX_TXN_OPS = 128,
    MIN_LEASE_SECONDS = 2,
};
#define MAX_LEASE_SECONDS INT64_C(9000000000)

/* Below 3.5.13 the API server would stop asking for watch progress. */
#define ETCD_VERSION "3.5.21"

Etcd__Header *kv_header(int64_t revision)
{
    Etcd__Header *header = grpc_message(&etcd__header__descriptor);

    header->revision = revision;
    return header;
}

static bool check_revision(const struct db *db, int64_t revision, int64_t oldest,
                           struct grpc_status *status)
{
    if (revision > db->now.revision)
        return grpc_fail(status, GRPC_OUT_OF_RANGE,
                         "etcdserver: mvcc: required revision is a future revision");
    return revision >= oldest ||
           grpc_fail(status, GRPC_OUT_OF_RANGE,
                     "etcdserver: mvcc: required revision has been compacted");
}

static bool check_key(bytes_t key, struct grpc_status *status)
{
    return key.len || grpc_fail(status, GRPC_INVALID_ARGUMENT, "etcdserver: key is not provided");
}

static bool check_lease(struct db *db, int64_t id, struct grpc_status *status)
{
    return db_lease_expiry(db, id) ||
           grpc_fail(status, GRPC_NOT_FOUND, "etcdserver: requested lease not found");
}

static bool can_read(const struct db *db, const Etcd__RangeRequest *request,
                     struct grpc_status *status)
{
    return request->revision <= 0 ||
           check_revision(db, request->revision, db->now.compacted, status);
}

bool kv_check_range(const struct db *db, const Etcd__RangeRequest *request,
                    struct grpc_status *status)
{
    return check_key(request->key, status) && can_read(db, request, status);
}

static bool can_put(struct db *db, const Etcd__PutRequest *request, struct grpc_status *status)
{
    return quota_allows(db, request->key, request->value.len, status) &&
           (!request->lease || check_lease(db, request->lease, status));
}

struct db_query kv_range_query(const Etcd__RangeRequest *request)
{
    int64_t limit = request->limit > 0 ? request->limit : -1;

    return (struct db_query){.range = {request->key, request->range_end},
                             .revision = request->revision,
                             .limit = request->count_only ? 0 : limit,
                             .keys_only = request->keys_only};
}

Etcd__RangeResponse *kv_range_reply(const struct db *db, const Etcd__RangeRequest *request,
                                    const struct db_page *page)
{
    Etcd__RangeResponse *reply = grpc_message(&etcd__range_response__descriptor);

    reply->header = kv_header(db->now.revision);
    reply->kvs = page->kvs;
    reply->n_kvs = page->len;
    reply->count = page->count;
    reply->more = !request->count_only && page->count > (int64_t)page->len;
    return reply;
}

static Etcd__RangeResponse *apply_range(struct db *db, const Etcd__RangeRequest *request)
{
    struct db_query query = kv_range_query(request);
    struct db_page page = db_range(db, &query);

    return kv_range_reply(db, request, &page);
}

static Etcd__PutResponse *apply_put(struct db *db, const Etcd__PutRequest *request)
{
    Etcd__PutResponse *reply = grpc_message(&etcd__put_response__descriptor);

    if (request->prev_kv)
        reply->prev_kv = db_get(db, request->key, true);
    db_put(db, request->key, request->value, request->lease);
    reply->header = kv_header(db->now.revision);
    return reply;
}

static Etcd__DeleteResponse *apply_delete(struct db *db, const Etcd__DeleteRequest *request)
{
    Etcd__DeleteResponse *reply = grpc_message(&etcd__delete_response__descriptor);
    struct db_page page =
        db_range(db, &(struct db_query){.range = {request->key, request->range_end},
                                        .limit = -1,
                                        .keys_only = !request->prev_kv});

    for (size_t i = 0; i < page.len; i++)
        db_delete(db, page.kvs[i]->key);
    reply->header = kv_header(db->now.revision);
    reply->deleted = page.count;
    reply->prev_kvs = page.kvs;
    reply->n_prev_kvs = request->prev_kv ? page.len : 0;
    return reply;
}

static void *answer_put(struct db *db, const void *message, struct grpc_status *status)
{
    const Etcd__PutRequest *request = message;

    return check_key(request->key, status) && can_put(db, request, status) ? apply_put(db, request)
                                                                           : NULL;
}

static void *answer_delete(struct db *db, const void *message, struct grpc_status *status)
{
    const Etcd__DeleteRequest *request = message;

    return check_key(request->key, status) ? apply_delete(db, request) : NULL;
}

static int compare_number(const Etcd__Compare *compare, Etcd__Compare__OperandCase kind,
                          int64_t stored)
{
    /* The numbers of a oneof share their memory. */
    int64_t wanted = compare->operand_case == kind ? compare->version : 0;

    return (stored > wanted) - (stored < wanted);
}

static int order_of(const Etcd__KeyValue *kv, const Etcd__Compare *compare)
{
    switch (compare->target) {
    case ETCD__COMPARE__TARGET__VERSION:
        return compare_number(compare, ETCD__COMPARE__OPERAND_VERSION, kv->version);
    case ETCD__COMPARE__TARGET__CREATE:
        return compare_number(compare, ETCD__COMPARE__OPERAND_CREATE_REVISION, kv->create_revision);
    case ETCD__COMPARE__TARGET__MOD:
        return compare_number(compare, ETCD__COMPARE__OPERAND_MOD_REVISION, kv->mod_revision);
    case ETCD__COMPARE__TARGET__LEASE:
        return compare_number(compare, ETCD__COMPARE__OPERAND_LEASE, kv->lease);
    default:
        return bytes_compare(kv->value, compare->operand_case == ETCD__COMPARE__OPERAND_VALUE
                                            ? compare->value
                                            : (bytes_t){0});
    }
}

static bool holds(struct db *db, const Etcd__Compare *compare)
{
    static const Etcd__KeyValue absent = ETCD__KEY_VALUE__INIT;
    bool by_value = compare->target == ETCD__COMPARE__TARGET__VALUE;
    const Etcd__KeyValue *kv = db_get(db, compare->key, by_value);
    int order = order_of(kv ? kv : &absent, compare);

    if (by_value && !kv)
        return false;
    switch (compare->result) {
    case ETCD__COMPARE__RESULT__GREATER:
        return order > 0;
    case ETCD__COMPARE__RESULT__LESS:
        return order < 0;
    case ETCD__COMPARE__RESULT__NOT_EQUAL:
        return order != 0;
    default:
        return order == 0;
    }
}

static struct key_range keys_of(const Etcd__Op *op)
{
    switch (op->kind_case) {
    case ETCD__OP__KIND_RANGE:
        return (struct key_range){op->range->key, op->range->range_end};
    case ETCD__OP__KIND_PUT:
        return (struct key_range){op->put->key};
    case ETCD__OP__KIND_REMOVE:
        return (struct key_range){op->remove->key, op->remove->range_end};
    default:
        return (struct key_range){0};
    }
}

/* A key changes at most once in a revision. */
static bool check_branch(Etcd__Op *const *ops, size_t len, struct grpc_status *status)
{
    for (size_t i = 0; i < len; i++) {
        if (!check_key(keys_of(ops[i]).key, status))
            return false;
        for (size_t j = 0; j < len && ops[i]->kind_case == ETCD__OP__KIND_PUT; j++)
            if (j != i && ops[j]->kind_case != ETCD__OP__KIND_RANGE &&
                range_holds(keys_of(ops[j]), ops[i]->put->key))
                return grpc_fail(status, GRPC_INVALID_ARGUMENT,
                                 "etcdserver: duplicate key given in txn request");
    }
    return true;
}

static bool check_txn(const Etcd__TxnRequest *request, struct grpc_status *status)
{
    if (request->n_compare > MAX_TXN_OPS || request->n_success > MAX_TXN_OPS ||
        request->n_failure > MAX_TXN_OPS)
        return grpc_fail(status, GRPC_INVALID_ARGUMENT,
                         "etcdserver: too many operations in txn request");
    for (size_t i = 0; i < request->n_compare; i++)
        if (!check_key(request->compare[i]->key, status))
            return false;
    return check_branch(request->success, request->n_success, status) &&
           check_branch(request->failure, request->n_failure, status);
}

static bool can_apply(struct db *db, Etcd__Op *const *ops, size_t len, struct grpc_status *status)
{
    for (size_t i = 0; i < len; i++)
        if (ops[i]->kind_case == ETCD__OP__KIND_PUT && !can_put(db, ops[i]->put, status))
            return false;
    for (size_t i = 0; i < len; i++)
        if (ops[i]->kind_case == ETCD__OP__KIND_RANGE && !can_read(db, ops[i]->range, status))
            return false;
    return true;
}

static Etcd__OpResponse *apply_op(struct db *db, const Etcd__Op *op)
{
    Etcd__OpResponse *reply = grpc_message(&etcd__op_response__descriptor);

    if (op->kind_case == ETCD__OP__KIND_RANGE) {
        reply->kind_case = ETCD__OP_RESPONSE__KIND_RANGE;
        reply->range = apply_range(db, op->range);
    } else if (op->kind_case == ETCD__OP__KIND_PUT) {
        reply->kind_case = ETCD__OP_RESPONSE__KIND_PUT;
        reply->put = apply_put(db, op->put);
    } else {
        reply->kind_case = ETCD__OP_RESPONSE__KIND_REMOVE;
        reply->remove = apply_delete(db, op->remove);
    }
    return reply;
}

static void *answer_txn(struct db *db, const void *message, struct grpc_status *status)
{
    const Etcd__TxnRequest *request = message;
    Etcd__TxnResponse *reply = grpc_message(&etcd__txn_response__descriptor);

    if (!check_txn(request, status))
        return NULL;
    reply->succeeded = true;
    for (size_t i = 0; i < request->n_compare && reply->succeeded; i++)
        reply->succeeded = holds(db, request->compare[i]);

    Etcd__Op *const *ops = reply->succeeded ? request->success : request->failure;
    reply->n_responses = reply->succeeded ? request->n_success : request->n_failure;
    if (!can_apply(db, ops, reply->n_responses, status))
        return NULL;
    reply->responses = scratch_alloc(reply->n_responses * sizeof(void *));
    for (size_t i = 0; i < reply->n_responses; i++)
        reply->responses[i] = apply_op(db, ops[i]);
    reply->header = kv_header(db->now.revision);
    return reply;
}

static Etcd__PlainResponse *plain_reply(const struct db *db)
{
    Etcd__PlainResponse *reply = grpc_message(&etcd__plain_response__descriptor);

    reply->header = kv_header(db->now.revision);
    return reply;
}

static void *answer_compact(struct db *db, const void *message, struct grpc_status *status)
{
    const Etcd__CompactRequest *request = message;

    if (!check_revision(db, request->revision, db->now.compacted + 1, status))
        return NULL;
    db_compact(db, request->revision);
    return plain_reply(db);
}

static void *answer_lease_grant(struct db *db, const void *message, struct grpc_status *status)
{
    const Etcd__LeaseGrantRequest *request = message;
    Etcd__LeaseResponse *reply = grpc_message(&etcd__lease_response__descriptor);

    reply->header = kv_header(db->now.revision);
    reply->id = request->id ? request->id : 1 + (int64_t)random_below(INT64_MAX);
    reply->ttl = request->ttl < MIN_LEASE_SECONDS ? MIN_LEASE_SECONDS : request->ttl;
    if (reply->ttl > MAX_LEASE_SECONDS)
        grpc_fail(status, GRPC_OUT_OF_RANGE, "etcdserver: too large lease TTL");
    else if (db_lease_expiry(db, reply->id))
        grpc_fail(status, GRPC_FAILED_PRECONDITION, "etcdserver: lease already exists");
    else
        db_lease_add(db, reply->id, clock_now() + reply->ttl * SECOND);
    return status->code ? NULL : reply;
}

static void *answer_lease_revoke(struct db *db, const void *message, struct grpc_status *status)
{
    const Etcd__LeaseRequest *request = message;

    if (!check_lease(db, request->id, status))
        return NULL;
    db_lease_revoke(db, request->id);
    return plain_reply(db);
}

static void *answer_status(struct db *db, const void *message UNUSED,
                           struct grpc_status *status UNUSED)
{
    Etcd__StatusResponse *reply = grpc_message(&etcd__status_response__descriptor);

    reply->header = kv_header(db->now.revision);
    reply->version = ETCD_VERSION;
    reply->db_size = db_size(db);
    return reply;
}

const struct kv_call kv_put = {&etcd__put_request__descriptor, answer_put, true};
const struct kv_call kv_delete = {&etcd__delete_request__descriptor, answer_delete, true};
const struct kv_call kv_txn = {&etcd__txn_request__descriptor, answer_txn, true};
const struct kv_call kv_compact = {&etcd__compact_request__descriptor, answer_compact, true};
const struct kv_call kv_lease_grant = {&etcd__lease_grant_request__descriptor, answer_lease_grant,
                                       true};
const struct kv_call kv_lease_revoke = {&etcd__lease_request__descriptor, answer_lease_revoke,
                                        true};
const struct kv_call kv_status = {&etcd__status_request__descriptor, answer_status, false};

/* The messages that a field holds. */
static size_t children(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                       const ProtobufCMessage *const **list)
{
    const void *member = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;

    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return 0;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        *list = *(const ProtobufCMessage *const *const *)member;
        return *(const size_t *)quantifier;
    }
    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != field->id)
        return 0;
    *list = member;
    return **list != NULL;
}

/* No message in etcd.proto holds its own kind, so this ends. */
static bool check_fields(const ProtobufCMessage *message, struct grpc_status *status)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;

    if (message->n_unknown_fields)
        return grpc_fail(status, GRPC_UNIMPLEMENTED,
                         "sublet's store does not support field %u of %s",
                         message->unknown_fields[0].tag, type->short_name);
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCMessage *const *list = NULL;

        for (size_t j = 0, len = children(message, &type->fields[i], &list); j < len; j++)
            if (!check_fields(list[j], status))
                return false;
    }
    return true;
}

void *kv_unpack(const ProtobufCMessageDescriptor *type, const char *bytes, size_t len,
                struct grpc_status *status)
{
    ProtobufCMessage *request = grpc_unpack(type, bytes, len);

    if (!request)
        grpc_fail(status, GRPC_INTERNAL, "grpc: malformed %s", type->short_name);
    return request && check_fields(request, status) ? request : NULL;
}

bool kv_answer(struct db *db, const struct kv_call *call, const struct buf *request,
               struct buf *reply, struct grpc_status *status)
{
    SCRATCH;

    if (call->writes && request->len > MAX_WRITE_BYTES)
        return grpc_fail(status, GRPC_INVALID_ARGUMENT, "etcdserver: request is too large");

    const void *message = kv_unpack(call->request_type, buf_str(request), request->len, status);
    const ProtobufCMessage *answer = message ? call->answer(db, message, status) : NULL;
    db_end_revision(db);
    if (answer)
        grpc_pack(answer, reply);
    return answer != NULL;
}
