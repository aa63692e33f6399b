/* Accepts connections. While paused, or out of descriptors, it leaves them in the kernel's queue.
 */
#pragma once

#include <stdbool.h>

struct listener;

/* Takes over `fd`, which listens already. `on_accept` runs in a scratch scope and owns `client`. */
struct listener *listener_new(int fd, void (*on_accept)(void *arg, int client), void *arg);
void listener_pause(struct listener *listener, bool paused);
void listener_free(struct listener *listener);
