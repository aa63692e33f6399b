/* Between which revisions watches had nothing to tell. A client comes back with the last revision
 * that it heard of, which is older than the gate's if a selector hid changes from it. */
#pragma once

#include "gate/watch.h"

/* A zeroed one is empty. */
struct positions {
    struct map by_target;
};

void positions_clear(struct positions *positions);
/* When a watch ends that was allowed. */
void positions_remember(struct positions *positions, const struct request_info *info,
                        const struct watch *watch);
/* Moves a new watch as far on as loses nothing. */
void positions_recall(const struct positions *positions, const struct request_info *info,
                      struct watch *watch);
