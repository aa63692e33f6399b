#include "net/fetch_pump.h"

#include "base/arena.h"
#include "base/buf.h"
#include "net/loop.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 16384,
    BATCH_BYTES = 3 * CHUNK_BYTES,
};

/* One way. It holds one chunk at most, and reads no further until that is written. */
struct flow {
    struct buf chunk;
    struct event *readable, *writable;
};

struct fetch_pump {
    CURL *easy;
    int local;
    struct flow up, down;
    bool has_ended; /* the server sends no more */
    void (*on_closed)(void *arg);
    void *arg;
};

static void close_pump(const struct fetch_pump *pump)
{
    SCRATCH;

    pump->on_closed(pump->arg);
}

static void move_up(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct fetch_pump *pump = arg;
    struct buf *chunk = &pump->up.chunk;
    char bytes[CHUNK_BYTES];
    size_t sent = 0;

    if (!chunk->len) {
        ssize_t got = read(pump->local, bytes, sizeof bytes);

        if (got == 0 || (got < 0 && errno != EAGAIN)) {
            close_pump(pump);
            return;
        }
        if (got > 0)
            buf_add(chunk, bytes, got);
    }
    if (chunk->len) {
        CURLcode result = curl_easy_send(pump->easy, chunk->data, chunk->len, &sent);

        /* After a failure, the server's last words may still be on their way down. */
        buf_consume(chunk, result == CURLE_OK || result == CURLE_AGAIN ? sent : chunk->len);
    }
    event_add(chunk->len ? pump->up.writable : pump->up.readable, NULL);
}

/* libcurl gives one TLS record at a time. Several together spare each later hop a wake-up. Returns
 * false if no more will come. `*would_block` says that it took all that had come. */
static bool receive(CURL *easy, struct buf *chunk, bool *would_block)
{
    char bytes[CHUNK_BYTES];

    while (chunk->len < BATCH_BYTES) {
        size_t got = 0;

        *would_block = curl_easy_recv(easy, bytes, sizeof bytes, &got) == CURLE_AGAIN;
        if (!got)
            return *would_block;
        buf_add(chunk, bytes, got);
    }
    return true;
}

static void move_down(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct fetch_pump *pump = arg;
    struct buf *chunk = &pump->down.chunk;
    bool would_block = false;

    if (!chunk->len && !pump->has_ended)
        pump->has_ended = !receive(pump->easy, chunk, &would_block);
    if (chunk->len) {
        ssize_t sent = send(pump->local, chunk->data, chunk->len, MSG_NOSIGNAL);

        if (sent < 0 && errno != EAGAIN) {
            close_pump(pump);
            return;
        }
        buf_consume(chunk, sent > 0 ? sent : 0);
    }
    if (pump->has_ended && !chunk->len)
        shutdown(pump->local, SHUT_WR);
    else /* TLS may hold more that the socket does not show */
        event_add(would_block && !chunk->len ? pump->down.readable : pump->down.writable, NULL);
}

static struct flow new_flow(struct fetch_pump *pump, int from, int to, event_callback_fn move)
{
    return (struct flow){.readable = event_new(loop_base(), from, EV_READ, move, pump),
                         .writable = event_new(loop_base(), to, EV_WRITE, move, pump)};
}

static void free_flow(struct flow *flow)
{
    event_free(flow->readable);
    event_free(flow->writable);
    buf_free(&flow->chunk);
}

struct fetch_pump *fetch_pump_new(CURL *easy, struct bufferevent **bytes,
                                  void (*on_closed)(void *arg), void *arg, struct err *err)
{
    curl_socket_t remote = CURL_SOCKET_BAD;
    int ends[2];

    curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &remote);
    if (remote == CURL_SOCKET_BAD)
        return err_null(err, ERR_RETRY, "the connection was closed at once");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends)) {
        err_errno(err, "create a socket pair");
        return NULL;
    }
    /* A peer may be slow to read for any length of time. */
    setsockopt(remote, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){0}, sizeof(int));

    struct fetch_pump *pump = NEW(struct fetch_pump);
    *pump = (struct fetch_pump){
        .easy = easy,
        .local = ends[0],
        .up = new_flow(pump, ends[0], remote, move_up),
        .down = new_flow(pump, remote, ends[0], move_down),
        .on_closed = on_closed,
        .arg = arg,
    };
    event_add(pump->up.readable, NULL);
    event_add(pump->down.writable, NULL);
    *bytes = bufferevent_socket_new(loop_base(), ends[1], BEV_OPT_CLOSE_ON_FREE);
    return pump;
}

void fetch_pump_free(struct fetch_pump *pump)
{
    if (!pump)
        return;
    free_flow(&pump->up);
    free_flow(&pump->down);
    close(pump->local);
    free(pump);
}
