/* Copies a folder that a container may be changing at the same moment. It waits: keep it off the
 * loop. */
#pragma once

#include "base/err.h"

#include <stdatomic.h>

enum {
    TREE_COPY_MAX_DEPTH = 256
};

/* Makes `to` like `from`, with owners, modes, times, extended attributes, hard links and holes.
 * Links are copied and never followed, and what is mounted inside is left out. It gives up soon
 * after `*cancelled` is set, and then, as after any failure, leaves what it has made. */
bool tree_copy(const char *from, const char *to, const atomic_bool *cancelled, struct err *err);
