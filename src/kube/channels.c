#include "kube/channels.h"

#include "base/digest.h"
#include "base/text.h"

#include <assert.h>

enum {
    FINAL = 0x80,
    MASKED = 0x80,
    OPCODE_BINARY = 2,
    OPCODE_CLOSE = 8,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
    MAX_RECEIVED = 1 << 20,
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

void channels_send(struct evbuffer *to, uint8_t channel, const uint8_t *bytes, size_t len)
{
    uint8_t payload[CHANNELS_MAX_SENT + 1], mask[4];
    size_t size = len + 1;
    bool is_short = size < LENGTH_16;
    const uint8_t head[] = {FINAL | OPCODE_BINARY, MASKED | (is_short ? size : LENGTH_16),
                            size >> 8, size & 0xff};

    assert(len <= CHANNELS_MAX_SENT);
    random_bytes(mask, sizeof mask);
    for (size_t i = 0; i < size; i++)
        payload[i] = (i ? bytes[i - 1] : channel) ^ mask[i % sizeof mask];
    evbuffer_add(to, head, is_short ? 2 : 4);
    evbuffer_add(to, mask, sizeof mask);
    evbuffer_add(to, payload, size);
}

/* Kubernetes sends each message as one unmasked frame. */
bool channels_next(struct evbuffer *from, struct channel_message *message)
{
    uint8_t head[10];

    *message = (struct channel_message){0};
    for (ev_ssize_t got; (got = evbuffer_copyout(from, head, sizeof head)) >= 2;) {
        size_t size = head[1] == LENGTH_16 ? 4 : head[1] == LENGTH_64 ? 10 : 2;
        uint64_t len = size == 2 ? head[1] : 0;
        bool is_control = head[0] > (FINAL | OPCODE_CLOSE);

        if ((size_t)got < size)
            break;
        for (size_t i = 2; i < size; i++)
            len = len << 8 | head[i];
        message->is_over = (head[1] & MASKED) || len > MAX_RECEIVED ||
                           (!is_control && head[0] != (FINAL | OPCODE_BINARY));
        if (message->is_over || evbuffer_get_length(from) < size + len)
            break;
        evbuffer_drain(from, size + (is_control ? len : 0));
        if (!is_control && len) {
            evbuffer_remove(from, &message->channel, 1);
            message->len = len - 1;
            return true;
        }
    }
    return false;
}
