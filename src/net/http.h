/* The heads of HTTP/1.1 messages. libevent's own server can neither adopt a connection nor give one
 * up, which tunnels and upgrades need. What is returned is in scratch memory. */
#pragma once

#include "base/buf.h"

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    HTTP_MAX_HEADERS = 128
};

struct http_head {
    const char *method, *target; /* of a request */
    int status;                  /* of a reply */
    struct {
        const char *name, *value;
    } headers[HTTP_MAX_HEADERS];
    size_t header_count;
    size_t size;            /* in bytes, with the empty line */
    int64_t content_length; /* -1 if not given */
};

enum http_progress {
    HTTP_PARTIAL,
    HTTP_COMPLETE,
    HTTP_MALFORMED,
    HTTP_OVERSIZED,
};

/* Leaves `input` as it is. */
enum http_progress http_peek_head(struct evbuffer *input, size_t limit, struct http_head *head);
/* The first of that name, in any case, or NULL. */
const char *http_header(const struct http_head *head, const char *name);
/* Appends the lines of those that `names` lists, in lower case and separated by spaces. */
void http_copy_headers(struct buf *out, const struct http_head *head, const char *names);
/* Appends the content of a body in the chunked encoding. */
enum http_progress http_unchunk(const char *bytes, size_t len, struct buf *out);

/* A request's target without its query, still escaped. */
const char *http_target_path(const char *target);
/* The first value of a query parameter, unescaped, or NULL. */
const char *http_target_value(const char *target, const char *name);
/* Each of its values in turn. `*rest` starts as the target. */
const char *http_target_next_value(const char **rest, const char *name);
/* Whether it is there, and is neither 0 nor false. */
bool http_target_is_set(const char *target, const char *name);
