/* Answers /containerLogs. A slow client pauses the reading. */
#pragma once

#include "net/http_server.h"
#include "node/node.h"

struct log_streams *log_streams_new(struct node *node);
void log_streams_free(struct log_streams *streams);

/* Takes over `call`. `container` is one of the pod's. */
void log_streams_serve(struct log_streams *streams, struct http_call *call, const char *target,
                       const json_t *pod, const char *container);
