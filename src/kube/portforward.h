/* One TCP connection to a pod, carried by the WebSocket form of `pods/portforward`. */
#pragma once

#include "net/relay.h"

#include <stdint.h>

/* Starts zeroed. */
struct portforward {
    size_t greeted[2]; /* bytes of the port number that opens each channel */
};

/* In scratch memory: the headers of the request. */
const char *portforward_headers(void);
/* For a relay from plain bytes, `a`, to the upgraded connection, `b`. */
struct relay_options portforward_relay_options(struct portforward *state);
