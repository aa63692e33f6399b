#include "kube/portforward.h"

#include "base/digest.h"
#include "base/text.h"

#include <event2/buffer.h>

enum {
    FINAL = 0x80,
    MASKED = 0x80,
    OPCODE_BINARY = 2,
    OPCODE_CLOSE = 8,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
    CHANNEL_DATA = 0,
    CHANNEL_ERROR = 1,
    GREETING = 2,
    MAX_SENT = 16 << 10,
    MAX_RECEIVED = 1 << 20,
};

const char *portforward_headers(void)
{
    char nonce[16];

    random_bytes(nonce, sizeof nonce);
    return scratch_printf("Connection: Upgrade\r\n"
                          "Upgrade: websocket\r\n"
                          "Sec-WebSocket-Version: 13\r\n"
                          "Sec-WebSocket-Protocol: v4.channel.k8s.io\r\n"
                          "Sec-WebSocket-Key: %s\r\n",
                          text_base64(nonce, sizeof nonce));
}

static bool wrap(void *state UNUSED, struct evbuffer *from, struct evbuffer *to)
{
    uint8_t payload[MAX_SENT], mask[4];

    for (int taken; (taken = evbuffer_remove(from, payload + 1, sizeof payload - 1)) > 0;) {
        size_t len = (size_t)taken + 1;
        bool is_short = len < LENGTH_16;
        const uint8_t head[] = {FINAL | OPCODE_BINARY, MASKED | (is_short ? len : LENGTH_16),
                                len >> 8, len & 0xff};

        payload[0] = CHANNEL_DATA;
        random_bytes(mask, sizeof mask);
        for (size_t i = 0; i < len; i++)
            payload[i] ^= mask[i % sizeof mask];
        evbuffer_add(to, head, is_short ? 2 : 4);
        evbuffer_add(to, mask, sizeof mask);
        evbuffer_add(to, payload, len);
    }
    return true;
}

/* False once the pod's side reports a failure. */
static bool take_message(struct portforward *state, struct evbuffer *from, size_t len,
                         struct evbuffer *to)
{
    uint8_t channel;

    evbuffer_remove(from, &channel, 1);
    if (channel > CHANNEL_ERROR)
        return false;
    for (len--; len && state->greeted[channel] < GREETING; len--, state->greeted[channel]++)
        evbuffer_drain(from, 1);
    if (channel == CHANNEL_ERROR)
        return !len;
    evbuffer_remove_buffer(from, to, len);
    return true;
}

/* A kubelet sends each message as one unmasked frame. */
static bool unwrap(void *state, struct evbuffer *from, struct evbuffer *to)
{
    uint8_t head[10];

    for (ev_ssize_t got; (got = evbuffer_copyout(from, head, sizeof head)) >= 2;) {
        size_t size = head[1] == LENGTH_16 ? 4 : head[1] == LENGTH_64 ? 10 : 2;
        uint64_t len = size == 2 ? head[1] : 0;
        bool is_control = head[0] > (FINAL | OPCODE_CLOSE);

        if ((size_t)got < size)
            break;
        for (size_t i = 2; i < size; i++)
            len = len << 8 | head[i];
        if ((head[1] & MASKED) || len > MAX_RECEIVED ||
            (!is_control && head[0] != (FINAL | OPCODE_BINARY)))
            return false;
        if (evbuffer_get_length(from) < size + len)
            break;
        evbuffer_drain(from, size + (is_control ? len : 0));
        if (!is_control && len && !take_message(state, from, len, to))
            return false;
    }
    return true;
}

struct relay_options portforward_relay_options(struct portforward *state)
{
    return (struct relay_options){.convert = {wrap, unwrap}, .state = state};
}
