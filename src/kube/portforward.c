#include "kube/portforward.h"

#include "kube/channels.h"

enum {
    CHANNEL_DATA = 0,
    CHANNEL_ERROR = 1,
    GREETING = 2,
};

const char *portforward_headers(void)
{
    return channels_headers("v4.channel.k8s.io");
}

static bool wrap(void *state UNUSED, struct evbuffer *from, struct evbuffer *to)
{
    uint8_t payload[CHANNELS_MAX_SENT];

    for (int taken; (taken = evbuffer_remove(from, payload, sizeof payload)) > 0;)
        channels_send(to, CHANNEL_DATA, payload, (size_t)taken);
    return true;
}

/* False once the pod's side reports a failure. */
static bool take_message(struct portforward *state, struct evbuffer *from,
                         struct channel_message message, struct evbuffer *to)
{
    size_t len = message.len;

    if (message.channel > CHANNEL_ERROR)
        return false;
    for (; len && state->greeted[message.channel] < GREETING; len--) {
        state->greeted[message.channel]++;
        evbuffer_drain(from, 1);
    }
    if (message.channel == CHANNEL_ERROR)
        return !len;
    evbuffer_remove_buffer(from, to, len);
    return true;
}

static bool unwrap(void *state, struct evbuffer *from, struct evbuffer *to)
{
    struct channel_message message;

    while (channels_next(from, &message))
        if (!take_message(state, from, message, to))
            return false;
    return !message.is_over;
}

struct relay_options portforward_relay_options(struct portforward *state)
{
    return (struct relay_options){.convert = {wrap, unwrap}, .state = state};
}
