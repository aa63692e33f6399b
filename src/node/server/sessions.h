/* Exec, attach and port-forward. The runtime speaks their protocols at a URL that it hands out for
 * one use, so the client's connection is relayed there. */
#pragma once

#include "net/http_server.h"
#include "node/node.h"

struct sessions *sessions_new(struct node *node);
void sessions_free(struct sessions *sessions);

/* Takes over `call`. `operation` is "exec", "attach" or "portForward", which has no `container`.
 * `request` has `method`, `target`, and the header lines of the `upgrade`. */
void sessions_serve(struct sessions *sessions, struct http_call *call, const json_t *request,
                    const char *operation, const json_t *pod, const char *container);
