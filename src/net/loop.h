/* The process's one event loop. Nothing that runs on it may wait. */
#pragma once

#include "base/clock.h"

#include <event2/event.h>

/* Made on first use. */
struct event_base *loop_base(void);
/* Saves memory later in a process that will have about this many open at once. */
void loop_reserve(size_t descriptors);
/* Until `loop_stop`. It can be run again. */
void loop_run(void);
void loop_stop(void);
/* Waits for offloaded work without calling its `done`, and frees the loop. */
void loop_free(void);
/* Calls `stop` on the loop, in a scratch scope, at each SIGTERM or SIGINT. NULL ends that. */
void loop_on_termination(void (*stop)(void *arg), void *arg);
/* Frees an event, if there is one, closes its descriptor, and leaves NULL. */
void loop_close(struct event **event);

/* Calls `work` on a thread of its own, then `done` on the loop; each in a scratch scope. */
void loop_offload(void (*work)(void *arg), void (*done)(void *arg), void *arg);

/* For shutdown: waits for the work offloaded with `arg`, and never calls its `done`. */
void loop_abandon(const void *arg);

/* A one-shot timer, embedded in its owner. It holds memory only while it is pending. `fire` runs in
 * a scratch scope, and may free the owner. */
struct timer {
    void (*fire)(void *arg);
    void *arg;
    struct event *event;
};

/* Replaces an earlier deadline. A delay of 0 or less fires in the loop's next round. */
void timer_start(struct timer *timer, int64_t delay);
void timer_stop(struct timer *timer);
bool timer_pending(const struct timer *timer);
