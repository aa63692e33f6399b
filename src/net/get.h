/* One GET that waits for its end, for a command or a thread that has no loop. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <stdint.h>

struct http_get {
    const char *url;
    size_t limit;     /* of the body */
    struct buf *body; /* receives it, or else `on_bytes` does. False from a callback gives up. */
    bool (*on_bytes)(void *arg, const char *bytes, size_t len);
    bool (*on_progress)(void *arg, int64_t done, int64_t total); /* optional */
    void *arg;
    bool is_local; /* no proxy, and little patience */
};

/* It follows redirects, but never from https to http. A status from 400 up is a failure, and
 * 404 is ERR_NOT_FOUND. */
bool http_get(struct http_get get, struct err *err);
