#include "node/server/log_streams.h"

#include "base/file.h"
#include "model/pod.h"
#include "net/loop.h"
#include "node/cri/cri.h"
#include "node/cri/runtime.h"
#include "node/server/log_reader.h"

#include <libgen.h>
#include <sys/inotify.h>
#include <sys/queue.h>
#include <unistd.h>

/* How soon a follower learns that its container has ended. */
#define EXIT_CHECK (SECOND / 2)
/* Lines that come faster than this are sent together. */
#define GATHERING (SECOND / 50)

enum {
    MAX_QUEUED = 256 << 10
};

struct log_streams {
    struct node *node;
    LIST_HEAD(, log_stream) all;
    int changes; /* inotify, from the first follower on */
    struct event *on_changes;
};

struct log_stream {
    LIST_ENTRY(log_stream) link;
    struct log_streams *streams;
    struct http_call *call;     /* until the first part has been read */
    struct bufferevent *client; /* from then on, until it leaves */
    char *uid, *container_id;
    bool follows, is_reading, is_due, is_complete;
    int watch;
    struct timer next;

    /* The thread's, while `is_reading`. */
    struct log_reader *reader;
    struct buf part;
    enum log_progress progress;
};

static void free_stream(struct log_stream *stream)
{
    const struct log_stream *other;

    LIST_REMOVE(stream, link);
    LIST_FOREACH (other, &stream->streams->all, link)
        if (other->watch == stream->watch)
            break;
    if (!other && stream->watch >= 0)
        inotify_rm_watch(stream->streams->changes, stream->watch);
    timer_stop(&stream->next);
    log_reader_free(stream->reader);
    buf_free(&stream->part);
    free(stream->uid);
    free(stream->container_id);
    free(stream);
}

static void end(void *arg)
{
    struct log_stream *stream = arg;

    if (stream->call)
        http_reply_text(stream->call, 500, "the container's log cannot be read");
    if (stream->client)
        bufferevent_free(stream->client);
    stream->call = NULL;
    stream->client = NULL;
    timer_stop(&stream->next);
    if (!stream->is_reading)
        free_stream(stream);
}

static void read_part(void *arg)
{
    struct log_stream *stream = arg;

    stream->progress = log_reader_read(stream->reader, &stream->part);
}

static void on_part(void *arg);

static void advance(void *arg)
{
    struct log_stream *stream = arg;
    const json_t *container =
        js_find(runtime_containers(stream->streams->node, stream->uid), "id", stream->container_id);

    /* What it wrote last is read after this. */
    if (js_int(container, "state") != CONTAINER_RUNNING) {
        stream->follows = false;
        stream->is_due = true;
    }
    if (stream->client && evbuffer_get_length(bufferevent_get_output(stream->client)) >= MAX_QUEUED)
        return;
    if (!stream->is_due && stream->watch >= 0) {
        timer_start(&stream->next, EXIT_CHECK);
        return;
    }
    stream->is_due = false;
    stream->is_reading = true;
    loop_offload(read_part, on_part, stream);
}

static void on_sent(struct bufferevent *client, void *arg)
{
    struct log_stream *stream = arg;
    SCRATCH;

    if (stream->is_complete && !evbuffer_get_length(bufferevent_get_output(client)))
        end(stream);
    else if (!stream->is_complete && !stream->is_reading && !timer_pending(&stream->next))
        advance(stream);
}

static void on_input(struct bufferevent *client, void *stream UNUSED)
{
    evbuffer_drain(bufferevent_get_input(client), SIZE_MAX);
}

static void on_lost(struct bufferevent *client UNUSED, short what UNUSED, void *stream)
{
    end(stream);
}

/* The log ends with its connection. Over a WebSocket, the API server drops the bytes that it reads
 * together with the end of a chunked body. */
static void begin_reply(struct log_stream *stream)
{
    stream->client = http_call_take(stream->call);
    stream->call = NULL;
    bufferevent_setcb(stream->client, on_input, on_sent, on_lost, stream);
    evbuffer_add_printf(bufferevent_get_output(stream->client),
                        "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n");
}

static void on_part(void *arg)
{
    struct log_stream *stream = arg;

    stream->is_reading = false;
    if (stream->call && stream->progress != LOG_MISSING)
        begin_reply(stream);
    if (!stream->client) {
        end(stream);
        return;
    }
    bufferevent_write(stream->client, buf_str(&stream->part), stream->part.len);
    buf_free(&stream->part);
    stream->is_due |= stream->progress == LOG_HAS_MORE;
    stream->is_complete =
        stream->progress == LOG_AT_LIMIT || (stream->progress == LOG_CAUGHT_UP && !stream->follows);
    if (stream->is_complete)
        on_sent(stream->client, stream);
    else if (stream->progress == LOG_HAS_MORE)
        advance(stream);
    else
        timer_start(&stream->next, stream->is_due ? GATHERING : EXIT_CHECK);
}

static void on_changes(evutil_socket_t fd, short what UNUSED, void *arg)
{
    const struct log_streams *streams = arg;
    _Alignas(struct inotify_event) char bytes[4096];
    ssize_t len = read(fd, bytes, sizeof bytes);

    for (const char *at = bytes; at < bytes + len;) {
        const struct inotify_event *change = (const void *)at;
        struct log_stream *stream;

        at += sizeof *change + change->len;
        LIST_FOREACH (stream, &streams->all, link) {
            if (stream->is_due || (stream->watch != change->wd && !(change->mask & IN_Q_OVERFLOW)))
                continue;
            stream->is_due = true;
            if (timer_pending(&stream->next))
                timer_start(&stream->next, GATHERING);
        }
    }
}

/* -1 if the kernel has no watch to spare; the follower then looks at every check. */
static int watch_folder(struct log_streams *streams, const char *path)
{
    if (streams->changes < 0 && (streams->changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) >= 0) {
        streams->on_changes =
            event_new(loop_base(), streams->changes, EV_READ | EV_PERSIST, on_changes, streams);
        event_add(streams->on_changes, NULL);
    }
    /* A reader that meets a rotation gives up, so each step of one makes it look again. */
    return inotify_add_watch(streams->changes, dirname(scratch_strdup(path)),
                             IN_MODIFY | IN_MOVED_TO | IN_CREATE | IN_DELETE);
}

static bool read_number(const char *target, const char *name, int64_t least, int64_t *number)
{
    const char *text = http_target_value(target, name);

    *number = -1;
    return !text || (text_to_int(text, number) && *number >= least);
}

static bool read_query(const char *target, struct log_query *query)
{
    const char *since_time = http_target_value(target, "sinceTime");
    int64_t seconds, now = clock_now();

    query->timestamps = http_target_is_set(target, "timestamps");
    query->since = since_time ? clock_parse(since_time) : 0;
    if (!read_number(target, "sinceSeconds", 1, &seconds) ||
        (since_time && !query->since && !text_starts(since_time, "1970-")))
        return false;
    if (seconds > 0 && seconds < now / SECOND)
        query->since = now - seconds * SECOND;
    return read_number(target, "tailLines", 0, &query->tail_lines) &&
           read_number(target, "limitBytes", 1, &query->limit_bytes);
}

/* Between two runs, the one that has ended is both the latest and the previous. */
static const json_t *choose_run(const json_t *runs, const char *name, const json_t *status,
                                bool previous)
{
    const char *last_id = js_str(status, "lastState.terminated.containerID");
    const json_t *latest = js_find(runs, "metadata.name", name);

    if (!previous)
        return js_int(latest, "state") == CONTAINER_CREATED ? choose_run(runs, name, status, true)
                                                            : latest;
    JS_EACH (run, runs)
        if (js_is(run, "metadata.name", name) &&
            (run != latest || text_ends(last_id, js_str(run, "id"))))
            return run;
    return NULL;
}

static const char *why_none(const json_t *pod, const char *name, const json_t *status,
                            bool previous)
{
    const char *reason = js_str(status, "state.waiting.reason");
    const char *which = scratch_printf("container \"%s\" in pod \"%s\"", name, obj_name(pod));

    if (previous)
        return scratch_printf("previous terminated %s not found", which);
    if (!js_get(status, "state.waiting"))
        return scratch_printf("%s is %s", which, status ? "terminated" : "not available");
    return scratch_printf("%s is waiting to start: %s", which,
                          text_eq(reason, "ErrImagePull")       ? "image can't be pulled"
                          : text_eq(reason, "ImagePullBackOff") ? "trying and failing to pull image"
                                                                : reason);
}

void log_streams_serve(struct log_streams *streams, struct http_call *call, const char *target,
                       const json_t *pod, const char *container)
{
    bool previous = http_target_is_set(target, "previous");
    /* A static pod's is on its mirror. */
    const json_t *stored = cache_get(streams->node->pod_cache, obj_key(pod));
    const json_t *status = pod_container_status(js_get(stored, "status"), container);
    const json_t *run =
        choose_run(runtime_containers(streams->node, obj_uid(pod)), container, status, previous);
    struct log_query query;

    if (!read_query(target, &query) || !run) {
        http_reply_text(call, 400,
                        run ? "tailLines, limitBytes, sinceSeconds or sinceTime is malformed"
                            : why_none(pod, container, status, previous));
        return;
    }

    struct log_stream *stream = NEW(struct log_stream);
    bool follows = http_target_is_set(target, "follow");
    *stream = (struct log_stream){
        .streams = streams,
        .call = call,
        .uid = xstrdup(obj_uid(pod)),
        .container_id = xstrdup(js_str(run, "id")),
        .follows = follows,
        .is_due = true,
        .watch = follows ? watch_folder(streams, js_str(run, "log_path")) : -1,
        .next = {advance, stream},
        .reader = log_reader_new(js_str(run, "log_path"), &query),
    };
    LIST_INSERT_HEAD(&streams->all, stream, link);
    http_call_observe(call, end, stream);
    advance(stream);
}

struct log_streams *log_streams_new(struct node *node)
{
    return NEW_WITH(struct log_streams, node, .changes = -1);
}

void log_streams_free(struct log_streams *streams)
{
    for (struct log_stream *stream = LIST_FIRST(&streams->all), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        loop_abandon(stream);
        stream->is_reading = false;
        end(stream);
    }
    if (streams->on_changes)
        event_free(streams->on_changes);
    file_close(&streams->changes);
    free(streams);
}
