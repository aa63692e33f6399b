/* Keeps a SPDY client's pings back while its server sends. A server closes as soon as it has handed
 * its last bytes to the kernel, and a ping that arrives then resets the connection and destroys
 * those not yet sent. Pings only keep idle connections open, and have no deadline. */
#pragma once

#include "net/loop.h"
#include "net/relay.h"

#define SPDY_PING_PAUSE SECOND

struct spdy_pings {
    struct bufferevent *client;
    int64_t pause;
    size_t frame_left; /* bytes of the client's current frame that are still to come */
    bool server_spoke, may_pass;
    struct timer wait;
};

/* `headers` are the lines of a request. */
bool spdy_is_asked_for(const char *headers);
/* For a relay from the server, `a`, to `client`, `b`. A ping passes once the server has been silent
 * for `pause` with nothing left to deliver, or when the client sends anything else. */
struct relay_options spdy_pings_start(struct spdy_pings *pings, struct bufferevent *client,
                                      int64_t pause);
/* When the relay is over. Does nothing to a zeroed struct. */
void spdy_pings_stop(struct spdy_pings *pings);
