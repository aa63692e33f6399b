#include "kube/streams/channels.h"

#include "base/digest.h"
#include "base/text.h"

#include <assert.h>
#include <string.h>
#include <wslay/wslay.h>

enum {
    MAX_RECEIVED = 1 << 20
};

struct channels {
    wslay_event_context_ptr websocket;
    struct evbuffer *input, *output;
    channel_handler *on_message;
    void *arg;
    bool is_over;
};

const char *channels_headers(const char *protocol)
{
    char nonce[16];

    random_bytes(nonce, sizeof nonce);
    return scratch_printf("Connection: Upgrade\r\n"
                          "Upgrade: websocket\r\n"
                          "Sec-WebSocket-Version: 13\r\n"
                          "Sec-WebSocket-Protocol: %s\r\n"
                          "Sec-WebSocket-Key: %s\r\n",
                          protocol, text_base64(nonce, sizeof nonce));
}

static ssize_t read_bytes(wslay_event_context_ptr websocket, uint8_t *bytes, size_t len,
                          int flags UNUSED, void *arg)
{
    int got = evbuffer_remove(((struct channels *)arg)->input, bytes, len);

    if (got > 0)
        return got;
    wslay_event_set_error(websocket, WSLAY_ERR_WOULDBLOCK);
    return -1;
}

static ssize_t write_bytes(wslay_event_context_ptr websocket UNUSED, const uint8_t *bytes,
                           size_t len, int flags UNUSED, void *arg)
{
    evbuffer_add(((struct channels *)arg)->output, bytes, len);
    return (ssize_t)len;
}

static int make_mask(wslay_event_context_ptr websocket UNUSED, uint8_t *mask, size_t len,
                     void *arg UNUSED)
{
    random_bytes(mask, len);
    return 0;
}

static void take_message(wslay_event_context_ptr websocket UNUSED,
                         const struct wslay_event_on_msg_recv_arg *message, void *arg)
{
    struct channels *channels = arg;

    if (channels->is_over || wslay_is_ctrl_frame(message->opcode) || !message->msg_length)
        return;
    channels->is_over = message->opcode != WSLAY_BINARY_FRAME ||
                        !channels->on_message(channels->arg, message->msg[0], message->msg + 1,
                                              message->msg_length - 1);
}

struct channels *channels_new(struct evbuffer *output, channel_handler *on_message, void *arg)
{
    const struct wslay_event_callbacks callbacks = {read_bytes, write_bytes, make_mask,
                                                    .on_msg_recv_callback = take_message};
    struct channels *channels = NEW(struct channels);

    *channels = (struct channels){.output = output, .on_message = on_message, .arg = arg};
    if (wslay_event_context_client_init(&channels->websocket, &callbacks, channels))
        abort();
    wslay_event_config_set_max_recv_msg_length(channels->websocket, MAX_RECEIVED);
    return channels;
}

void channels_free(struct channels *channels)
{
    if (channels)
        wslay_event_context_free(channels->websocket);
    free(channels);
}

void channels_send(struct channels *channels, uint8_t channel, const uint8_t *bytes, size_t len)
{
    uint8_t payload[CHANNELS_MAX_SENT + 1] = {channel};

    assert(len <= CHANNELS_MAX_SENT);
    memcpy(payload + 1, bytes, len);
    wslay_event_queue_msg(channels->websocket,
                          &(struct wslay_event_msg){WSLAY_BINARY_FRAME, payload, len + 1});
    wslay_event_send(channels->websocket);
}

bool channels_receive(struct channels *channels, struct evbuffer *input)
{
    channels->input = input;
    if (wslay_event_recv(channels->websocket) || !wslay_event_want_read(channels->websocket))
        channels->is_over = true;
    if (!channels->is_over)
        wslay_event_send(channels->websocket);
    return !channels->is_over;
}
