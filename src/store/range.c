#include "store/range.h"

#include "base/arena.h"
#include "base/int.h"
#include "store/kv.h"

enum {
    PART_BYTES = 1 << 20,
    /* The limit with which an API server fills its watch cache. It follows `more` there, and holds
     * three copies of each reply, so it is given a short page. */
    CACHE_FILL_LIMIT = 10000,
    SHORT_PAGE_BYTES = 2 << 20,
    LARGEST_MESSAGE = INT32_MAX,
};

struct reading {
    struct store_job job;
    struct worker *worker;
    struct grpc_call *call;
    void (*on_sent)(void *arg, size_t bytes);
    void *arg;
    struct buf request, part, next_key;
    struct grpc_status status;
    size_t whole_len; /* until the first part is sent */
    int64_t keys_left;
    struct db_pin pin;
    bool is_pinned, is_on_thread, is_abandoned;
};

static const Etcd__RangeRequest *request_of(struct reading *reading)
{
    return kv_unpack(&etcd__range_request__descriptor, buf_str(&reading->request),
                     reading->request.len, &reading->status);
}

static void pass_page(struct reading *reading, const struct db_page *page)
{
    bytes_t last = page->kvs[page->len - 1]->key;

    reading->keys_left -= (int64_t)page->len;
    buf_free(&reading->next_key);
    buf_add(&reading->next_key, last.data, last.len);
    buf_add_char(&reading->next_key, '\0');
}

static void unpin(struct store_job *job, struct db *db UNUSED)
{
    struct reading *reading = (struct reading *)job;

    LIST_REMOVE(&reading->pin, entry);
    reading->is_pinned = false;
}

/* Messages that are joined read as one, so each later part is a reply with nothing but keys. */
static void read_next_part(struct store_job *job, struct db *db)
{
    struct reading *reading = (struct reading *)job;
    struct db_query query = kv_range_query(request_of(reading));
    Etcd__RangeResponse reply = ETCD__RANGE_RESPONSE__INIT;

    query.range.key = (bytes_t){reading->next_key.len, (uint8_t *)reading->next_key.data};
    query.revision = reading->pin.revision;
    query.limit = reading->keys_left;
    query.budget = PART_BYTES;
    query.stop_at_limit = true;

    struct db_page page = db_range(db, &query);
    if (!page.len) {
        sql_fail(&db->sql, SQLITE_CORRUPT, "a row is missing");
        return;
    }
    reply.kvs = page.kvs;
    reply.n_kvs = page.len;
    grpc_pack(&reply.base, &reading->part);
    pass_page(reading, &page);
    if (!reading->keys_left)
        unpin(job, db);
}

static void read_first_part(struct store_job *job, struct db *db)
{
    struct reading *reading = (struct reading *)job;
    const Etcd__RangeRequest *request = request_of(reading);

    if (!request || !kv_check_range(db, request, &reading->status))
        return;

    struct db_query query = kv_range_query(request);
    query.measures = query.limit != CACHE_FILL_LIMIT;
    query.budget = query.measures ? PART_BYTES : SHORT_PAGE_BYTES;

    struct db_page page = db_range(db, &query);
    Etcd__RangeResponse *reply = kv_range_reply(db, request, &page);
    if (page.unread_bytes) {
        reading->keys_left = query.limit < 0 ? page.count : int_min(page.count, query.limit);
        reply->more = page.count > reading->keys_left;
        pass_page(reading, &page);
        reading->pin.revision = query.revision > 0 ? query.revision : db->now.revision;
        LIST_INSERT_HEAD(&db->pins, &reading->pin, entry);
        reading->is_pinned = true;
    }
    grpc_pack(&reply->base, &reading->part);
    reading->whole_len = reading->part.len + page.unread_bytes;
    if (reading->whole_len > LARGEST_MESSAGE)
        grpc_fail(&reading->status, GRPC_RESOURCE_EXHAUSTED,
                  "sublet's store cannot send a list of more than 2 GiB at once; ask for pages");
}

static void submit(struct reading *reading, void (*run)(struct store_job *, struct db *),
                   void (*done)(struct store_job *))
{
    reading->job = (struct store_job){.run = run, .done = done};
    reading->is_on_thread = true;
    worker_submit(reading->worker, &reading->job);
}

static void reading_free(struct store_job *job)
{
    struct reading *reading = (struct reading *)job;

    buf_free(&reading->request);
    buf_free(&reading->part);
    buf_free(&reading->next_key);
    free(reading);
}

static void finish(struct reading *reading)
{
    grpc_call_finish(reading->call, &reading->status);
    reading->is_pinned ? submit(reading, unpin, reading_free) : reading_free(&reading->job);
}

static void on_part(struct store_job *job);

static void on_message(void *arg UNUSED, const char *bytes UNUSED, size_t len UNUSED)
{
}

static void on_drained(void *arg)
{
    struct reading *reading = arg;

    if (!reading->is_on_thread)
        submit(reading, read_next_part, on_part);
}

static void on_closed(void *arg)
{
    struct reading *reading = arg;

    reading->is_abandoned = true;
    if (!reading->is_on_thread)
        finish(reading);
}

static void on_part(struct store_job *job)
{
    static const struct grpc_observer observer = {on_message, on_drained, on_closed};
    struct reading *reading = (struct reading *)job;

    reading->is_on_thread = false;
    reading->on_sent(reading->arg, sizeof *reading + reading->part.len);
    if (job->failure.kind)
        grpc_fail(&reading->status, GRPC_INTERNAL, "sublet's store cannot read: %s",
                  job->failure.text);
    if (!reading->status.code)
        grpc_call_send_part(reading->call, &reading->part, reading->whole_len);
    reading->whole_len = 0;
    /* A part that left no backlog was not sent: the client has gone. */
    if (reading->status.code || !reading->keys_left || reading->is_abandoned ||
        !grpc_call_backlog(reading->call))
        finish(reading);
    else
        grpc_call_observe(reading->call, &observer, reading);
}

void range_accept(struct worker *worker, struct grpc_call *call, const char *bytes, size_t len,
                  void (*on_sent)(void *arg, size_t bytes), void *arg)
{
    struct reading *reading =
        NEW_WITH(struct reading, .worker = worker, .call = call, .on_sent = on_sent, .arg = arg);

    buf_add(&reading->request, bytes, len);
    submit(reading, read_first_part, on_part);
}
