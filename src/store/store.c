#include "store/store.h"

#include "base/arena.h"
#include "base/heap.h"
#include "store/kv.h"
#include "store/quota.h"
#include "store/range.h"
#include "store/watch.h"

#include <errno.h>
#include <unistd.h>

enum {
    MESSAGE_LIMIT = 2 << 20, /* etcd's */
    PENDING_LIMIT = 4 << 20,
    TRIM_AFTER_BYTES = 256 << 10,
    /* Revisions that swaps leave readable, for an API server that is starting. */
    SWAP_HISTORY = 500,
};
#define PROGRESS_INTERVAL (5 * SECOND)
#define TRIM_DELAY (2 * SECOND)

struct store {
    struct grpc_server *server;
    struct watch_hub hub;
    size_t bytes_moved;
    struct timer trim;
    void (*on_commit)(void *arg, const struct db_history *history);
    void *on_commit_arg;
};

struct store_swap {
    struct store_job job;
    char *key;
    struct buf value;
    int64_t expected, revision;
    bool compacts;
    void (*done)(void *arg, int64_t revision);
    void *arg;
};

struct request {
    struct store_job job;
    struct store *store;
    struct grpc_call *call;
    const struct kv_call *kind;
    struct buf bytes, reply;
    struct grpc_status status;
};

/* malloc keeps the pages of a burst unless it is asked for them. */
static void trim(void *arg)
{
    ((struct store *)arg)->bytes_moved = 0;
    heap_release();
}

static void note_traffic(void *arg, size_t bytes)
{
    struct store *store = arg;

    store->bytes_moved += bytes;
    if (store->bytes_moved > TRIM_AFTER_BYTES && !timer_pending(&store->trim))
        timer_start(&store->trim, TRIM_DELAY);
}

static void run_request(struct store_job *job, struct db *db)
{
    struct request *request = (struct request *)job;

    kv_answer(db, request->kind, &request->bytes, &request->reply, &request->status);
}

static void reply(struct store_job *job)
{
    struct request *request = (struct request *)job;

    note_traffic(request->store, sizeof *request + request->bytes.len + request->reply.len);
    if (job->failure.kind)
        grpc_fail(&request->status,
                  job->failure.kind == ERR_RETRY ? GRPC_RESOURCE_EXHAUSTED : GRPC_INTERNAL,
                  "sublet's store cannot %s: %s", job->writes ? "write" : "read",
                  job->failure.text);
    if (!request->status.code)
        grpc_call_send(request->call, &request->reply);
    grpc_call_finish(request->call, &request->status);
    buf_free(&request->bytes);
    buf_free(&request->reply);
    free(request);
}

static void on_unary(struct grpc_call *call, const struct grpc_method *method, const char *bytes,
                     size_t len, void *arg)
{
    struct request *request = NEW(struct request);

    request->store = arg;
    request->call = call;
    request->kind = method->detail;
    request->job =
        (struct store_job){.writes = request->kind->writes, .run = run_request, .done = reply};
    buf_add(&request->bytes, bytes, len);
    worker_submit(request->store->hub.worker, &request->job);
}

static void on_range(struct grpc_call *call, const struct grpc_method *method UNUSED,
                     const char *bytes, size_t len, void *store)
{
    range_accept(((struct store *)store)->hub.worker, call, bytes, len, note_traffic, store);
}

static void on_watch(struct grpc_call *call, const struct grpc_method *method UNUSED,
                     const char *bytes, size_t len, void *arg)
{
    watch_accept(&((struct store *)arg)->hub, call, bytes, len);
}

static const struct grpc_method methods[] = {
    {"/etcdserverpb.KV/Range", on_range},
    {"/etcdserverpb.KV/Txn", on_unary, &kv_txn},
    {"/etcdserverpb.KV/Put", on_unary, &kv_put},
    {"/etcdserverpb.KV/DeleteRange", on_unary, &kv_delete},
    {"/etcdserverpb.KV/Compact", on_unary, &kv_compact},
    {"/etcdserverpb.Lease/LeaseGrant", on_unary, &kv_lease_grant},
    {"/etcdserverpb.Lease/LeaseRevoke", on_unary, &kv_lease_revoke},
    {"/etcdserverpb.Maintenance/Status", on_unary, &kv_status},
    {"/etcdserverpb.Watch/Watch", on_watch},
};

static void publish(void *arg, const struct db_history *history)
{
    struct store *store = arg;

    if (store->on_commit)
        store->on_commit(store->on_commit_arg, history);
    watch_publish(&store->hub, history);
}

struct store *store_open(const char *path, bool is_verified, struct err *err)
{
    SCRATCH;

    if (access(path, F_OK) && errno == ENOENT && !db_create(path, err))
        return NULL;

    struct store *store = NEW(struct store);
    store->trim = (struct timer){trim, store};
    store->hub.worker = worker_new(path, is_verified, publish, store, err);
    if (store->hub.worker)
        return store;
    free(store);
    return NULL;
}

void store_set_quota(struct store *store, int64_t bytes, const char *prefix)
{
    worker_set_quota(store->hub.worker, bytes, prefix);
}

bool store_listen(struct store *store, const char *socket_path, int64_t progress_interval,
                  struct err *err)
{
    struct grpc_service service = {methods, COUNT(methods), MESSAGE_LIMIT, PENDING_LIMIT, store};

    store->hub.progress_interval = progress_interval ? progress_interval : PROGRESS_INTERVAL;
    store->server = grpc_server_new(socket_path, &service, err);
    if (store->server)
        worker_start(store->hub.worker);
    return store->server != NULL;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    grpc_server_free(store->server);
    worker_free(store->hub.worker);
    timer_stop(&store->hub.progress);
    timer_stop(&store->trim);
    free(store);
}

void store_release(struct store *store)
{
    if (store)
        worker_rest(store->hub.worker);
}

int64_t store_revision(const struct store *store)
{
    return worker_revision(store->hub.worker);
}

void store_follow(struct store *store,
                  void (*on_commit)(void *arg, const struct db_history *history), void *arg)
{
    store->on_commit = on_commit;
    store->on_commit_arg = arg;
}

static void run_swap(struct store_job *job, struct db *db)
{
    struct store_swap *swap = (struct store_swap *)job;
    const Etcd__KeyValue *current = db_get(db, bytes_of(swap->key), false);
    struct grpc_status refusal;

    if (!current || current->mod_revision != swap->expected ||
        !quota_allows(db, current->key, swap->value.len, &refusal))
        return;
    db_put(db, current->key, (bytes_t){swap->value.len, (uint8_t *)swap->value.data},
           current->lease);
    db_end_revision(db);
    swap->revision = db->now.revision;
    if (swap->compacts && db->now.revision - db->now.compacted > 2 * (int64_t)SWAP_HISTORY)
        db_compact(db, db->now.revision - SWAP_HISTORY);
}

static void on_swapped(struct store_job *job)
{
    struct store_swap *swap = (struct store_swap *)job;

    if (swap->done)
        swap->done(swap->arg, job->failure.kind ? 0 : swap->revision);
    free(swap->key);
    buf_free(&swap->value);
    free(swap);
}

struct store_swap *store_swap(struct store *store, const char *key, int64_t revision,
                              const struct buf *value, bool compacts,
                              void (*done)(void *arg, int64_t revision), void *arg)
{
    struct store_swap *swap = NEW_WITH(
        struct store_swap, {.writes = true, .run = run_swap, .done = on_swapped}, xstrdup(key),
        .expected = revision, .compacts = compacts, .done = done, .arg = arg);

    buf_add(&swap->value, value->data, value->len);
    worker_submit(store->hub.worker, &swap->job);
    return swap;
}

void store_swap_abandon(struct store_swap *swap)
{
    if (swap)
        swap->done = NULL;
}
