#include "net/relay.h"

#include "base/arena.h"
#include "base/int.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <openssl/ssl.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    MAX_QUEUED = 64 * 1024,
    /* libevent reads no more than this at a time, and makes six system calls for it. */
    LIBEVENT_READ = 4096,
    /* Both reads together fit a block of 64 KiB. */
    FURTHER_READ = 56 * 1024,
    /* How long a side may stall before taking the last bytes of a peer that failed. */
    FLUSH_SECONDS = 30,
};

struct side {
    struct relay *relay;
    struct side *peer;
    struct bufferevent *stream;
    bool read_ended, write_ended;
};

struct relay {
    struct side sides[2];
    struct relay_options options;
    void (*on_end)(void *arg);
    void *arg;
};

static size_t queued(const struct side *side)
{
    return evbuffer_get_length(bufferevent_get_output(side->stream));
}

static void end_writing(struct side *side)
{
    SSL *tls = bufferevent_openssl_get_ssl(side->stream);

    side->write_ended = true;
    if (tls)
        SSL_shutdown(tls);
    else
        shutdown(bufferevent_getfd(side->stream), SHUT_WR);
}

static void move_input(struct side *from)
{
    const struct relay_options *options = &from->relay->options;
    struct evbuffer *input = bufferevent_get_input(from->stream);
    struct evbuffer *output = bufferevent_get_output(from->peer->stream);
    size_t index = from - from->relay->sides;

    if (from->peer->write_ended) {
        evbuffer_drain(input, evbuffer_get_length(input));
    } else if (!options->convert[index]) {
        evbuffer_add_buffer(output, input);
    } else if (!options->convert[index](options->state, input, output)) {
        evbuffer_drain(input, evbuffer_get_length(input));
        from->read_ended = true;
    }
}

static void forward(struct side *from)
{
    struct side *to = from->peer;

    move_input(from);

    bool reading = bufferevent_get_enabled(from->stream) & EV_READ;
    bool wanted = !from->read_ended && (to->write_ended || queued(to) < MAX_QUEUED);
    if (wanted && !reading)
        bufferevent_enable(from->stream, EV_READ);
    else if (reading && !wanted)
        bufferevent_disable(from->stream, EV_READ);

    if (from->read_ended && !to->write_ended && !queued(to))
        end_writing(to);
}

/* True once all is over. */
static bool advance(struct relay *relay)
{
    struct side *a = &relay->sides[0], *b = &relay->sides[1];

    forward(a);
    if (relay->options.one_way)
        return b->write_ended || b->read_ended ||
               evbuffer_get_length(bufferevent_get_input(b->stream));
    forward(b);
    return a->write_ended && b->write_ended;
}

static void on_progress(struct bufferevent *stream UNUSED, void *arg)
{
    struct relay *relay = ((struct side *)arg)->relay;

    if (advance(relay)) {
        struct relay ended = *relay;
        SCRATCH;

        relay_free(relay);
        ended.on_end(ended.arg);
    }
}

/* Takes only bytes that are known to wait, so that an end or a failure is left to libevent. */
static void read_further(struct bufferevent *stream)
{
    struct evbuffer *input = bufferevent_get_input(stream);
    int fd = bufferevent_getfd(stream), waiting = 0;
    struct evbuffer_iovec space;

    if (evbuffer_get_length(input) < LIBEVENT_READ || bufferevent_openssl_get_ssl(stream) ||
        ioctl(fd, FIONREAD, &waiting) || waiting <= 0)
        return;
    waiting = (int)int_min(waiting, FURTHER_READ);
    evbuffer_unfreeze(input, false);
    if (evbuffer_reserve_space(input, waiting, &space, 1) == 1) {
        ssize_t got = recv(fd, space.iov_base, waiting, MSG_DONTWAIT);

        space.iov_len = got > 0 ? got : 0;
        evbuffer_commit_space(input, &space, 1);
    }
    evbuffer_freeze(input, false);
}

/* libevent reads a TLS record in two parts, and would send each on as a record of its own. */
static void join_parts(struct bufferevent *stream)
{
    struct evbuffer *input = bufferevent_get_input(stream);

    if (bufferevent_openssl_get_ssl(stream) && evbuffer_get_length(input) <= MAX_QUEUED)
        evbuffer_pullup(input, -1);
}

static void on_readable(struct bufferevent *stream, void *side)
{
    read_further(stream);
    join_parts(stream);
    on_progress(stream, side);
}

static void on_event(struct bufferevent *stream, short what, void *arg)
{
    struct side *side = arg;

    if (what & BEV_EVENT_CONNECTED)
        return;

    /* After a failed write the socket may still hold the peer's last words, such as a refusal. */
    bool only_write_failed =
        (what & BEV_EVENT_WRITING) && !(what & (BEV_EVENT_TIMEOUT | BEV_EVENT_READING));
    if (!only_write_failed)
        side->read_ended = true;
    else /* a TLS stream has stopped reading too, and `forward` starts it again */
        bufferevent_disable(stream, EV_READ | EV_WRITE);
    /* On a TLS stream a failed write can be reported as its end. */
    if ((what & BEV_EVENT_WRITING) || !(what & BEV_EVENT_EOF)) {
        side->write_ended = true;
        bufferevent_set_timeouts(side->peer->stream, NULL, &(struct timeval){FLUSH_SECONDS, 0});
    } else if (!side->write_ended) {
        /* At the end of a TLS stream libevent stops writing too, with output still queued. */
        bufferevent_enable(stream, EV_WRITE);
    }
    on_progress(stream, side);
}

struct relay *relay_start(struct bufferevent *a, struct bufferevent *b, void (*on_end)(void *arg),
                          void *arg)
{
    return relay_start_with(a, b, &(struct relay_options){0}, on_end, arg);
}

struct relay *relay_start_with(struct bufferevent *a, struct bufferevent *b,
                               const struct relay_options *options, void (*on_end)(void *arg),
                               void *arg)
{
    struct relay *relay = NEW(struct relay);

    *relay = (struct relay){
        .sides = {{relay, &relay->sides[1], a}, {relay, &relay->sides[0], b}},
        .options = *options,
        .on_end = on_end,
        .arg = arg,
    };
    for (size_t i = 0; i < COUNT(relay->sides); i++) {
        struct side *side = &relay->sides[i];

        bufferevent_setcb(side->stream, on_readable, on_progress, on_event, side);
        bufferevent_set_max_single_write(side->stream, MAX_QUEUED);
        bufferevent_setwatermark(side->stream, EV_READ | EV_WRITE, 0, 0);
        bufferevent_set_timeouts(side->stream, NULL, NULL);
        bufferevent_enable(side->stream, EV_WRITE);
    }
    if (options->one_way)
        bufferevent_enable(b, EV_READ);
    /* Deferred, since turning on a TLS stream's reading can call back at once. */
    bufferevent_trigger(a, EV_READ, BEV_TRIG_IGNORE_WATERMARKS | BEV_TRIG_DEFER_CALLBACKS);
    return relay;
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    bufferevent_free(relay->sides[0].stream);
    bufferevent_free(relay->sides[1].stream);
    if (relay->options.free_state)
        relay->options.free_state(relay->options.state);
    free(relay);
}
