/* The plain HTTP port of a long-running command: /healthz, /readyz and /metrics. */
#pragma once

#include "base/buf.h"
#include "base/json.h"
#include "net/address.h"

struct monitor;

/* Each callback may be NULL, and runs in a scratch scope. */
struct monitor_options {
    const char *command; /* "serve", "manager" or "node" */
    bool (*is_ready)(void *arg);
    /* Before /metrics is answered: for gauges that are cheaper to read than to follow. */
    void (*measure)(void *arg);
    json_t *(*status)(void *arg); /* served at /status */
    void *arg;
};

/* Port 0 in `address` becomes the one that was chosen. An error's remedy names --health-listen. */
struct monitor *monitor_new(struct address *address, struct monitor_options options,
                            struct err *err);
/* Takes NULL. */
void monitor_free(struct monitor *monitor);
/* What the port answers to a GET of `path`: the status, with the text appended to `body`. */
int monitor_answer(const struct monitor *monitor, const char *path, struct buf *body);
