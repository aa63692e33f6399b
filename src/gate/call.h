/* The course of one request: held, passed to the API server, or answered without it. */
#pragma once

#include "gate/state.h"

/* The call ends with its reply, or with the exchange. */
void call_start(struct proxy_client *client, struct exchange *exchange);
/* Has it look at the proxy's state again. */
void call_nudge(const struct call *call);
/* Likewise, and ends a pause after failures. */
void call_retry_now(struct call *call);
/* Takes an open watch from the API server, until that serves again. */
void call_detach(struct call *call);

/* For one without a `why`: what it needs before the API server can stop, as a constant, or NULL. */
const char *call_unsettled(struct call *call);
/* Asks the API server again, if that may get it what it needs. */
void call_settle(struct call *call);
/* Replaces what `need` holds. */
void call_describe(struct call *call, const char *why, struct need *need);
