#include "store/watch.h"

#include "base/arena.h"
#include "store/kv.h"

#include <string.h>

enum {
    BACKLOG_LIMIT = 256 << 10, /* beyond it, a stream's watchers are left behind */
    CATCH_UP_BUDGET = 256 << 10,
    UNREAD_REPLY_LIMIT = 20000,
    EVERY_WATCH = -1,
};

struct watcher {
    TAILQ_ENTRY(watcher) entry;
    int64_t id;
    int64_t next; /* the first revision that it has not been sent */
    int64_t told; /* the newest revision that its client has heard of */
    bool wants_prev, wants_progress;
    struct key_range range;
    uint8_t range_bytes[];
};

struct watch_stream {
    LIST_ENTRY(watch_stream) entry;
    struct watch_hub *hub;
    struct grpc_call *call;
    TAILQ_HEAD(, watcher) watchers;
    int64_t next_id;
    struct catch_up *catch_up;
    bool owes_progress;
    int unread_replies;
};

/* It may outlive its stream and its watcher. */
struct catch_up {
    struct store_job job;
    struct watch_stream *stream;
    int64_t watcher_id, from, compacted;
    struct key_range range;
    struct db_history history;
    struct arena arena;
};

static void advance(struct watch_stream *stream);

static int64_t current_revision(const struct watch_stream *stream)
{
    return worker_revision(stream->hub->worker);
}

static bool is_congested(const struct watch_stream *stream)
{
    return grpc_call_backlog(stream->call) > BACKLOG_LIMIT;
}

static void respond(struct watch_stream *stream, int64_t revision, Etcd__WatchResponse response)
{
    struct buf bytes = {0};
    SCRATCH;

    response.base.descriptor = &etcd__watch_response__descriptor;
    response.header = kv_header(revision);
    grpc_pack(&response.base, &bytes);
    grpc_call_send(stream->call, &bytes);
}

static struct watcher *find_watcher(const struct watch_stream *stream, int64_t id)
{
    struct watcher *watcher;

    TAILQ_FOREACH (watcher, &stream->watchers, entry)
        if (watcher->id == id)
            return watcher;
    return NULL;
}

static void cancel(struct watch_stream *stream, struct watcher *watcher, int64_t compacted)
{
    respond(stream, current_revision(stream),
            (Etcd__WatchResponse){
                .watch_id = watcher->id, .canceled = true, .compact_revision = compacted});
    TAILQ_REMOVE(&stream->watchers, watcher, entry);
    free(watcher);
}

static void end_stream(struct watch_stream *stream, const struct grpc_status *status)
{
    for (struct watcher *each = TAILQ_FIRST(&stream->watchers), *next; each; each = next) {
        next = TAILQ_NEXT(each, entry);
        free(each);
    }
    if (stream->catch_up)
        stream->catch_up->stream = NULL;
    LIST_REMOVE(stream, entry);
    grpc_call_finish(stream->call, status);
    free(stream);
}

static bool wants(const struct watcher *watcher, const Etcd__Event *event)
{
    return event->kv->mod_revision >= watcher->next && range_holds(watcher->range, event->kv->key);
}

static size_t count_wanted(const struct watcher *watcher, const struct db_history *history)
{
    size_t count = 0;

    for (size_t i = 0; i < history->len; i++)
        count += wants(watcher, history->events[i]);
    return count;
}

static void send_events(struct watch_stream *stream, struct watcher *watcher,
                        const struct db_history *history)
{
    SCRATCH;
    Etcd__Event **events = scratch_alloc(history->len * sizeof(void *));
    size_t len = 0;

    for (size_t i = 0; i < history->len; i++) {
        if (!wants(watcher, history->events[i]))
            continue;
        events[len] = scratch_alloc(sizeof(Etcd__Event));
        *events[len] = *history->events[i];
        if (!watcher->wants_prev)
            events[len]->prev_kv = NULL;
        len++;
    }
    respond(stream, history->through,
            (Etcd__WatchResponse){.watch_id = watcher->id, .events = events, .n_events = len});
    watcher->told = history->through;
}

/* Moves the watcher past the history, unless that would leave a gap or crowd its stream. */
static void offer(struct watch_stream *stream, struct watcher *watcher,
                  const struct db_history *history)
{
    if (watcher->next < history->from || watcher->next > history->through)
        return;
    if (count_wanted(watcher, history)) {
        if (is_congested(stream))
            return;
        send_events(stream, watcher, history);
    }
    watcher->next = history->through + 1;
}

static void read_history(struct store_job *job, struct db *db)
{
    struct catch_up *task = (struct catch_up *)job;
    SCRATCH_IN(&task->arena);

    if (task->from < db->now.compacted)
        task->compacted = db->now.compacted;
    else
        task->history = db_history(db, task->range, task->from, CATCH_UP_BUDGET);
}

static void use_history(struct watch_stream *stream, const struct catch_up *task)
{
    struct watcher *watcher = find_watcher(stream, task->watcher_id);
    struct grpc_status failure;

    stream->catch_up = NULL;
    if (task->job.failure.kind) {
        grpc_fail(&failure, GRPC_INTERNAL, "sublet's store cannot read: %s",
                  task->job.failure.text);
        end_stream(stream, &failure);
        return;
    }
    if (watcher && task->compacted) {
        cancel(stream, watcher, task->compacted);
    } else if (watcher) {
        offer(stream, watcher, &task->history);
        /* To the back, so that the others get their turn. */
        TAILQ_REMOVE(&stream->watchers, watcher, entry);
        TAILQ_INSERT_TAIL(&stream->watchers, watcher, entry);
    }
    advance(stream);
}

static void on_history(struct store_job *job)
{
    struct catch_up *task = (struct catch_up *)job;

    if (task->stream)
        use_history(task->stream, task);
    arena_free(&task->arena);
    free(task);
}

static void start_catch_up(struct watch_stream *stream, const struct watcher *watcher)
{
    struct catch_up *task = NEW(struct catch_up);
    SCRATCH_IN(&task->arena);

    task->job = (struct store_job){.run = read_history, .done = on_history};
    task->stream = stream;
    task->watcher_id = watcher->id;
    task->from = watcher->next;
    task->range =
        (struct key_range){bytes_copy(watcher->range.key), bytes_copy(watcher->range.end)};
    stream->catch_up = task;
    worker_submit(stream->hub->worker, &task->job);
}

/* Progress for EVERY_WATCH promises that all of them have everything up to its revision, and would
 * move a client that waits for a future revision back. */
static void advance(struct watch_stream *stream)
{
    int64_t revision = current_revision(stream);
    bool all_current = true;
    struct watcher *watcher;

    if (stream->catch_up || is_congested(stream))
        return;
    TAILQ_FOREACH (watcher, &stream->watchers, entry) {
        if (watcher->next <= revision) {
            start_catch_up(stream, watcher);
            return;
        }
        all_current &= watcher->next == revision + 1;
    }
    if (stream->owes_progress && all_current) {
        stream->owes_progress = false;
        respond(stream, revision, (Etcd__WatchResponse){.watch_id = EVERY_WATCH});
    }
}

static void notify_progress(void *arg)
{
    struct watch_hub *hub = arg;
    int64_t revision = worker_revision(hub->worker);
    struct watch_stream *stream;
    struct watcher *watcher;

    LIST_FOREACH (stream, &hub->streams, entry) {
        TAILQ_FOREACH (watcher, &stream->watchers, entry) {
            if (!watcher->wants_progress || watcher->told >= revision)
                continue;
            if (watcher->next == revision + 1 && !is_congested(stream)) {
                respond(stream, revision, (Etcd__WatchResponse){.watch_id = watcher->id});
                watcher->told = revision;
            } else if (watcher->next <= revision + 1) {
                timer_start(&hub->progress, hub->progress_interval);
            }
        }
    }
}

/* The timer runs only while there is news, so an idle store never wakes. */
static void schedule_progress(struct watch_hub *hub)
{
    hub->progress.fire = notify_progress;
    hub->progress.arg = hub;
    if (!timer_pending(&hub->progress))
        timer_start(&hub->progress, hub->progress_interval);
}

void watch_publish(void *arg, const struct db_history *history)
{
    struct watch_hub *hub = arg;
    struct watch_stream *stream;
    struct watcher *watcher;

    LIST_FOREACH (stream, &hub->streams, entry) {
        TAILQ_FOREACH (watcher, &stream->watchers, entry)
            offer(stream, watcher, history);
        advance(stream);
    }
    schedule_progress(hub);
}

static struct watcher *new_watcher(struct key_range range)
{
    struct watcher *watcher = xcalloc(1, sizeof *watcher + range.key.len + range.end.len);
    uint8_t *bytes = watcher->range_bytes;

    memcpy(bytes, range.key.data, range.key.len);
    if (range.end.len)
        memcpy(bytes + range.key.len, range.end.data, range.end.len);
    watcher->range =
        (struct key_range){{range.key.len, bytes}, {range.end.len, bytes + range.key.len}};
    return watcher;
}

static void create(struct watch_stream *stream, const Etcd__WatchCreate *request)
{
    struct key_range range = {request->key.len ? request->key : all_keys.key, request->range_end};
    int64_t revision = current_revision(stream);

    if (!range_holds(range, range.key)) {
        respond(stream, revision,
                (Etcd__WatchResponse){.watch_id = EVERY_WATCH,
                                      .created = true,
                                      .canceled = true,
                                      .cancel_reason = "mvcc: watcher range is empty"});
        return;
    }

    struct watcher *watcher = new_watcher(range);
    watcher->id = stream->next_id++;
    watcher->next = request->start_revision > 0 ? request->start_revision : revision + 1;
    watcher->told = watcher->next - 1;
    watcher->wants_prev = request->prev_kv;
    watcher->wants_progress = request->progress_notify;
    TAILQ_INSERT_TAIL(&stream->watchers, watcher, entry);
    respond(stream, revision, (Etcd__WatchResponse){.watch_id = watcher->id, .created = true});
    schedule_progress(stream->hub);
}

static void on_request(void *arg, const char *bytes, size_t len)
{
    struct watch_stream *stream = arg;
    struct grpc_status status = {0};
    const Etcd__WatchRequest *request =
        kv_unpack(&etcd__watch_request__descriptor, bytes, len, &status);
    struct watcher *watcher;

    if (request && request->kind_case != ETCD__WATCH_REQUEST__KIND_PROGRESS &&
        is_congested(stream) && ++stream->unread_replies > UNREAD_REPLY_LIMIT)
        grpc_fail(&status, GRPC_RESOURCE_EXHAUSTED, "the client does not read its watch stream");
    if (!request || status.code) {
        end_stream(stream, &status);
        return;
    }
    if (request->kind_case == ETCD__WATCH_REQUEST__KIND_CREATE)
        create(stream, request->create);
    else if (request->kind_case == ETCD__WATCH_REQUEST__KIND_PROGRESS)
        stream->owes_progress = true;
    else if (request->kind_case == ETCD__WATCH_REQUEST__KIND_CANCEL &&
             (watcher = find_watcher(stream, request->cancel->watch_id)))
        cancel(stream, watcher, 0);
    advance(stream);
}

static void on_drained(void *arg)
{
    struct watch_stream *stream = arg;

    stream->unread_replies = 0;
    advance(stream);
}

static void on_closed(void *stream)
{
    end_stream(stream, &(struct grpc_status){GRPC_CANCELLED});
}

void watch_accept(struct watch_hub *hub, struct grpc_call *call, const char *bytes, size_t len)
{
    static const struct grpc_observer observer = {on_request, on_drained, on_closed};
    struct watch_stream *stream = NEW(struct watch_stream);

    stream->hub = hub;
    stream->call = call;
    TAILQ_INIT(&stream->watchers);
    LIST_INSERT_HEAD(&hub->streams, stream, entry);
    grpc_call_observe(call, &observer, stream);
    on_request(stream, bytes, len);
}
