#include "store/state.h"

#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "net/grpc_client.h"
#include "net/loop.h"

#include <inttypes.h>

#define TIMEOUT (30 * SECOND)

enum {
    /* etcd's revision moves only by writes, and this many take about a minute. */
    MAX_FILLER_WRITES = 500000,
    FILLER_BATCH = 500,
    /* So that no lease ends between its grant and its keys. */
    MIN_LEASE_SECONDS = 60,
};

struct etcd_state {
    struct state state;
    struct grpc_client *client;
    struct map leases; /* by id: a lease's expiry when reading, and its new id when writing */

    /* The calls that are being waited for. */
    size_t waiting;
    struct grpc_status failure;
    struct buf last_reply;
};

static void on_reply(void *arg, const struct grpc_status *status, const void *reply)
{
    struct etcd_state *etcd = arg;

    buf_truncate(&etcd->last_reply, 0);
    if (reply)
        grpc_pack(reply, &etcd->last_reply);
    else
        etcd->failure = *status;
    if (--etcd->waiting == 0)
        loop_stop();
}

static void start_call(struct etcd_state *etcd, const char *method, const void *message,
                       const ProtobufCMessageDescriptor *reply_type)
{
    SCRATCH;
    struct grpc_request request = {scratch_printf("/etcdserverpb.%s", method), message, reply_type,
                                   TIMEOUT};

    etcd->waiting++;
    grpc_client_call(etcd->client, &request, on_reply, etcd);
}

static bool await_calls(struct etcd_state *etcd, struct err *err)
{
    etcd->failure.code = GRPC_OK;
    while (etcd->waiting)
        loop_run();
    return !etcd->failure.code || err_set(err, ERR_FAILED, "etcd: %s", etcd->failure.text);
}

/* The reply in scratch memory, or NULL. */
static void *call(struct etcd_state *etcd, const char *method, const void *message,
                  const ProtobufCMessageDescriptor *reply_type, struct err *err)
{
    start_call(etcd, method, message, reply_type);
    return await_calls(etcd, err)
               ? grpc_unpack(reply_type, etcd->last_reply.data, etcd->last_reply.len)
               : NULL;
}

/* What is known of a lease; 0 until it is set. */
static int64_t *lease_slot(struct etcd_state *etcd, int64_t id)
{
    return map_ensure(&etcd->leases, scratch_printf("%" PRId64, id), sizeof(int64_t));
}

static bool read_expiry(struct etcd_state *etcd, Snapshot__Entry *entry, struct err *err)
{
    Etcd__LeaseRequest request = ETCD__LEASE_REQUEST__INIT;
    int64_t *expiry = lease_slot(etcd, entry->kv->lease);

    request.id = entry->kv->lease;
    if (!*expiry) {
        const Etcd__LeaseResponse *lease =
            call(etcd, "Lease/LeaseTimeToLive", &request, &etcd__lease_response__descriptor, err);

        if (!lease)
            return false;
        *expiry = clock_now() + lease->ttl * SECOND;
    }
    entry->expiry = *expiry;
    return true;
}

static Snapshot__Page *read_page(struct state *state, struct key_range range, struct err *err)
{
    struct etcd_state *etcd = (struct etcd_state *)state;
    Etcd__RangeRequest request = ETCD__RANGE_REQUEST__INIT;

    request.key = range.key;
    request.range_end = range.end;
    request.limit = STATE_PAGE_KEYS;
    request.revision = state->revision;

    const Etcd__RangeResponse *reply =
        call(etcd, "KV/Range", &request, &etcd__range_response__descriptor, err);
    if (!reply)
        return NULL;

    Snapshot__Page *page = state_page(reply->kvs, reply->n_kvs);
    for (size_t i = 0; i < page->n_entries; i++)
        if (page->entries[i]->kv->lease && !read_expiry(etcd, page->entries[i], err))
            return NULL;
    return page;
}

static void start_put(struct etcd_state *etcd, bytes_t key, bytes_t value, int64_t lease)
{
    Etcd__PutRequest request = ETCD__PUT_REQUEST__INIT;

    request.key = key;
    request.value = value;
    request.lease = lease;
    start_call(etcd, "KV/Put", &request, &etcd__put_response__descriptor);
}

static bool reset(struct state *state, struct key_range range, int64_t revision, struct err *err)
{
    struct etcd_state *etcd = (struct etcd_state *)state;
    Etcd__DeleteRequest request = ETCD__DELETE_REQUEST__INIT;
    int64_t gap = revision - state->revision;

    if (gap > MAX_FILLER_WRITES) {
        log_warn("etcd is %" PRId64 " revisions behind the snapshot, too many to make up: restart "
                 "the tenant's operators and other clients that watch it",
                 gap);
        gap = 0;
    }
    for (; gap > 0; gap -= FILLER_BATCH) {
        for (int i = 0; i < FILLER_BATCH; i++)
            start_put(etcd, range.key, (bytes_t){0}, 0);
        if (!await_calls(etcd, err))
            return false;
    }
    request.key = range.key;
    request.range_end = range.end;
    return call(etcd, "KV/DeleteRange", &request, &etcd__delete_response__descriptor, err);
}

static bool grant_lease(struct etcd_state *etcd, const Snapshot__Entry *entry, struct err *err)
{
    Etcd__LeaseGrantRequest request = ETCD__LEASE_GRANT_REQUEST__INIT;
    int64_t *id = lease_slot(etcd, entry->kv->lease);

    if (*id)
        return true;
    request.ttl = (entry->expiry - clock_now()) / SECOND;
    if (request.ttl < MIN_LEASE_SECONDS)
        request.ttl = MIN_LEASE_SECONDS;

    const Etcd__LeaseResponse *lease =
        call(etcd, "Lease/LeaseGrant", &request, &etcd__lease_response__descriptor, err);
    if (lease)
        *id = lease->id;
    return lease != NULL;
}

static bool write_page(struct state *state, const Snapshot__Page *page, struct err *err)
{
    struct etcd_state *etcd = (struct etcd_state *)state;

    for (size_t i = 0; i < page->n_entries; i++)
        if (page->entries[i]->kv->lease && !grant_lease(etcd, page->entries[i], err))
            return false;
    for (size_t i = 0; i < page->n_entries; i++) {
        const Etcd__KeyValue *kv = page->entries[i]->kv;

        start_put(etcd, kv->key, kv->value, kv->lease ? *lease_slot(etcd, kv->lease) : 0);
    }
    return await_calls(etcd, err);
}

static void close_etcd(struct state *state)
{
    struct etcd_state *etcd = (struct etcd_state *)state;

    grpc_client_free(etcd->client);
    map_clear(&etcd->leases, free);
    buf_free(&etcd->last_reply);
    free(etcd);
}

static bool set_up_tls(SSL_CTX *tls, const struct etcd_access *access, struct err *err)
{
    const char *unusable = NULL;

    if (!tls || (!access->ca_file && !SSL_CTX_set_default_verify_paths(tls)))
        return err_set(err, ERR_FAILED, "set up TLS for etcd");
    if (access->ca_file && !SSL_CTX_load_verify_file(tls, access->ca_file))
        unusable = access->ca_file;
    else if (access->cert_file && !SSL_CTX_use_certificate_chain_file(tls, access->cert_file))
        unusable = access->cert_file;
    else if (access->key_file &&
             !SSL_CTX_use_PrivateKey_file(tls, access->key_file, SSL_FILETYPE_PEM))
        unusable = access->key_file;
    return !unusable || err_set(err, ERR_INVALID, "%s is missing or is not usable PEM", unusable);
}

static bool try_server(struct etcd_state *etcd, const char *url, SSL_CTX *tls, const char *prefix,
                       struct err *err)
{
    Etcd__RangeRequest request = ETCD__RANGE_REQUEST__INIT;

    grpc_client_free(etcd->client);
    etcd->client = grpc_client_new(url, tls, err);
    if (!etcd->client)
        return false;
    request.key = state_keys_under(prefix).key;

    const Etcd__RangeResponse *reply =
        call(etcd, "KV/Range", &request, &etcd__range_response__descriptor, err);
    if (!reply)
        return err_wrap(err, "%s", url);
    etcd->state.revision = reply->header ? reply->header->revision : 0;
    return true;
}

struct state *state_open_etcd(const struct etcd_access *access, struct err *err)
{
    static const struct state_ops ops = {read_page, reset, write_page, close_etcd};
    struct etcd_state *etcd = NEW(struct etcd_state);
    SSL_CTX *tls = SSL_CTX_new(TLS_client_method());
    const char *urls = access->servers;
    bool connected = false;

    etcd->state.ops = &ops;
    err_set(err, ERR_INVALID, "no etcd server was given");
    if (set_up_tls(tls, access, err))
        for (const char *url; !connected && (url = text_next(&urls, ','));)
            connected = try_server(etcd, url, tls, access->prefix, err);
    SSL_CTX_free(tls);
    if (connected)
        return &etcd->state;
    close_etcd(&etcd->state);
    return NULL;
}
