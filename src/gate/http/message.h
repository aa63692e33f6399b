/* A request or a reply on its way through the gate, in whichever version of HTTP. One side fills it
 * and another empties it. */
#pragma once

#include "base/buf.h"

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    /* Nobody adds to a body or a connection's buffer that holds this much. */
    MESSAGE_WINDOW = 32 << 10,
    /* As kube-apiserver. The command of an exec is in its target. */
    MESSAGE_MAX_HEAD = 1 << 20,
};

struct message {
    struct buf method, target; /* of a request */
    int status;                /* of a reply */
    struct buf headers;        /* names and values, each followed by a NUL */
    int64_t length;            /* of the whole body; -1 if not known */
    struct evbuffer *body;     /* what has come and not been taken yet */
    bool has_head;
    bool is_upgrade;
    bool is_complete, is_broken; /* nothing more will come */
};

void message_init(struct message *message);
void message_free(struct message *message);
/* Frees the method, the target and the headers. */
void message_forget_head(struct message *message);
size_t message_head_size(const struct message *message);

/* False, with nothing added, unless both could be written in any version of HTTP. */
bool message_add_bytes(struct message *message, const char *name, size_t name_len,
                       const char *value, size_t value_len);
/* Adds nothing for a NULL value. */
void message_add(struct message *message, const char *name, const char *value);
/* The first of that name, in any case, or NULL. */
const char *message_header(const struct message *message, const char *wanted);
/* Appends those whose names, in lower case, are wanted. Their order does not depend on the
 * message's, in which Go's clients differ from one request to the next, but for those of one name.
 */
void message_list_headers(const struct message *message, bool (*is_wanted)(const char *name),
                          struct buf *out);
/* Whether its method and its target can be passed on as they are. */
bool message_is_valid_request(const struct message *request);
/* Whether a header is about one connection or its framing, and so is never passed on. */
bool message_is_hop_by_hop(const char *name);
/* Whether that text would reach a server unchanged as a header's value. */
bool message_is_exact_value(const char *text);

/* Makes `reply` whole. */
void message_reply(struct message *reply, int status, const void *body, size_t len);

#define MESSAGE_EACH_HEADER(name, value, message)                                                  \
    for (const char *name = buf_str(&(message)->headers), *value;                                  \
         *(name) && ((value) = (name) + strlen(name) + 1); (name) = (value) + strlen(value) + 1)
