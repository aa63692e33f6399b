/* Answers a Range in bounded memory, however much it covers.
 *
 * An API server that asked for no limit does not ask for the rest, and one that did derives a
 * list's remainingItemCount from the last reply. So a large reply is still whole: its length is
 * measured first, and it is read and sent in parts, as the client takes them. */
#pragma once

#include "net/grpc_server.h"
#include "store/worker.h"

/* Takes over the call. `on_sent` hears of the bytes of each part. */
void range_accept(struct worker *worker, struct grpc_call *call, const char *bytes, size_t len,
                  void (*on_sent)(void *arg, size_t bytes), void *arg);
