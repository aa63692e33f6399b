#include "kube/streams/portforward.h"

#include "kube/streams/channels.h"

enum {
    CHANNEL_DATA = 0,
    CHANNEL_ERROR = 1,
    GREETING = 2,
};

struct portforward {
    struct channels *channels;
    struct evbuffer *plain;
    size_t greeted[2]; /* bytes of the port number that opens each channel */
};

const char *portforward_headers(void)
{
    return channels_headers("v4.channel.k8s.io");
}

static bool wrap(void *arg, struct evbuffer *from, struct evbuffer *to UNUSED)
{
    const struct portforward *state = arg;
    uint8_t payload[CHANNELS_MAX_SENT];

    for (int taken; (taken = evbuffer_remove(from, payload, sizeof payload)) > 0;)
        channels_send(state->channels, CHANNEL_DATA, payload, (size_t)taken);
    return true;
}

/* False once the pod's side reports a failure. */
static bool take_message(void *arg, uint8_t channel, const uint8_t *bytes, size_t len)
{
    struct portforward *state = arg;

    if (channel > CHANNEL_ERROR)
        return false;
    for (; len && state->greeted[channel] < GREETING; len--, bytes++)
        state->greeted[channel]++;
    if (channel == CHANNEL_ERROR)
        return !len;
    evbuffer_add(state->plain, bytes, len);
    return true;
}

static bool unwrap(void *arg, struct evbuffer *from, struct evbuffer *to)
{
    struct portforward *state = arg;

    state->plain = to;
    return channels_receive(state->channels, from);
}

static void free_state(void *state)
{
    channels_free(((struct portforward *)state)->channels);
    free(state);
}

struct relay_options portforward_relay_options(struct evbuffer *output)
{
    struct portforward *state = NEW(struct portforward);

    state->channels = channels_new(output, take_message, state);
    return (struct relay_options){
        .convert = {wrap, unwrap}, .state = state, .free_state = free_state};
}
