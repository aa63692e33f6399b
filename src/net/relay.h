/* Copies bytes both ways between two connections, plain or TLS. A slow reader pauses its source,
 * the end of one direction leaves the other open, and an idle relay holds no buffer. */
#pragma once

#include <event2/bufferevent.h>
#include <stdbool.h>

struct relay;

struct relay_options {
    bool one_way; /* from `a` to `b`, and over as soon as `b` sends anything or closes */
    /* For what `a` and `b` send, or NULL. Each moves what it can, and returns false at the end. */
    bool (*convert[2])(void *state, struct evbuffer *from, struct evbuffer *to);
    void *state;
    void (*free_state)(void *state); /* or NULL */
};

/* Takes over both connections, with whatever they have read or queued already. `on_end` runs in a
 * scratch scope once the relay is over and freed, and never from inside this call. */
struct relay *relay_start(struct bufferevent *a, struct bufferevent *b, void (*on_end)(void *arg),
                          void *arg);
struct relay *relay_start_with(struct bufferevent *a, struct bufferevent *b,
                               const struct relay_options *options, void (*on_end)(void *arg),
                               void *arg);
/* Cuts both connections. `on_end` is not called. */
void relay_free(struct relay *relay);
