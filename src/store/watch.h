/* etcd's Watch streams. A watcher that keeps up is pushed each commit. One that starts in the past,
 * or whose client reads slowly, holds only a revision, and catches up from the file. */
#pragma once

#include "net/grpc_server.h"
#include "net/loop.h"
#include "store/worker.h"

struct watch_hub {
    struct worker *worker;
    int64_t progress_interval;
    struct timer progress;
    LIST_HEAD(, watch_stream) streams;
};

/* Takes the call, whose first message this is. The stream ends with the gRPC server. */
void watch_accept(struct watch_hub *hub, struct grpc_call *call, const char *bytes, size_t len);
/* A worker_commit_fn, whose `arg` is the hub. */
void watch_publish(void *arg, const struct db_history *history);
