/* The client's side of the WebSocket form of exec and port-forward, in which each message starts
 * with a channel's number. */
#pragma once

#include "base/alloc.h"

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    CHANNELS_MAX_SENT = (16 << 10) - 1
};

struct channels;

/* Returns false to end the stream. The bytes are lent. */
typedef bool channel_handler(void *arg, uint8_t channel, const uint8_t *bytes, size_t len);

/* In scratch memory: the headers of the request. */
const char *channels_headers(const char *protocol);

/* `output` is the connection's, and also takes the answers to pings. */
struct channels *channels_new(struct evbuffer *output, channel_handler *on_message, void *arg);
void channels_free(struct channels *channels);
void channels_send(struct channels *channels, uint8_t channel, const uint8_t *bytes, size_t len);
/* Takes all of `input`. False once the stream is closed, malformed or ended by the handler. */
bool channels_receive(struct channels *channels, struct evbuffer *input);
