/* The WebSocket form of exec and port-forward, in which each message starts with a channel's
 * number. */
#pragma once

#include "base/alloc.h"

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    CHANNELS_MAX_SENT = (16 << 10) - 1
};

struct channel_message {
    uint8_t channel;
    size_t len;
    bool is_over; /* closed, or malformed: no more will come */
};

/* In scratch memory: the headers of the request. */
const char *channels_headers(const char *protocol);
void channels_send(struct evbuffer *to, uint8_t channel, const uint8_t *bytes, size_t len);
/* True if a whole message has come. Its `len` bytes are then first in `from`, for the caller to
 * take. */
bool channels_next(struct evbuffer *from, struct channel_message *message);
