/* One TCP connection to a pod, carried by the WebSocket form of `pods/portforward`. */
#pragma once

#include "net/relay.h"

/* In scratch memory: the headers of the request. */
const char *portforward_headers(void);
/* For a relay from plain bytes, `a`, to the upgraded connection, `b`, whose output is given. */
struct relay_options portforward_relay_options(struct evbuffer *output);
