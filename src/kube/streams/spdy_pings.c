#include "kube/streams/spdy_pings.h"

#include "base/int.h"

#include <event2/buffer.h>
#include <string.h>

/* A control frame of version 3 and type 6, without flags, and four bytes long. */
static const uint8_t PING_HEADER[] = {0x80, 3, 0, 6, 0, 0, 0, 4};

static void start_waiting(struct spdy_pings *pings)
{
    pings->server_spoke = false;
    timer_start(&pings->wait, pings->pause);
}

static void on_waited(void *arg)
{
    struct spdy_pings *pings = arg;

    if (pings->server_spoke || evbuffer_get_length(bufferevent_get_output(pings->client))) {
        start_waiting(pings);
        return;
    }
    pings->may_pass = true;
    bufferevent_trigger(pings->client, EV_READ, BEV_TRIG_IGNORE_WATERMARKS);
}

static bool from_server(void *state, struct evbuffer *from, struct evbuffer *to)
{
    struct spdy_pings *pings = state;

    pings->server_spoke |= evbuffer_get_length(from) > 0;
    evbuffer_add_buffer(to, from);
    return true;
}

/* False if the next frame's header is not whole yet, or the frame is to wait. */
static bool begin_frame(struct spdy_pings *pings, struct evbuffer *from)
{
    uint8_t header[sizeof PING_HEADER];

    if (evbuffer_copyout(from, header, sizeof header) < (ssize_t)sizeof header)
        return false;

    size_t size = sizeof header + (header[5] << 16 | header[6] << 8 | header[7]);
    bool is_lone_ping =
        !memcmp(header, PING_HEADER, sizeof header) && evbuffer_get_length(from) <= size;
    if (is_lone_ping && !pings->may_pass) {
        if (!timer_pending(&pings->wait))
            start_waiting(pings);
        return false;
    }
    timer_stop(&pings->wait);
    pings->may_pass = false;
    pings->frame_left = size;
    return true;
}

static bool from_client(void *state, struct evbuffer *from, struct evbuffer *to)
{
    struct spdy_pings *pings = state;

    while (evbuffer_get_length(from) && (pings->frame_left || begin_frame(pings, from))) {
        size_t moved = int_min((int64_t)pings->frame_left, (int64_t)evbuffer_get_length(from));

        evbuffer_remove_buffer(from, to, moved);
        pings->frame_left -= moved;
    }
    return true;
}

bool spdy_is_asked_for(const char *headers)
{
    return strcasestr(headers, "upgrade: SPDY/");
}

struct relay_options spdy_pings_start(struct spdy_pings *pings, struct bufferevent *client,
                                      int64_t pause)
{
    *pings = (struct spdy_pings){.client = client, .pause = pause, .wait = {on_waited, pings}};
    return (struct relay_options){.convert = {from_server, from_client}, .state = pings};
}

void spdy_pings_stop(struct spdy_pings *pings)
{
    timer_stop(&pings->wait);
}
