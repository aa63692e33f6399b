/* Bounds on what an executor's writes may add to a server. A create or a growth beyond one is not
 * sent, and is shown like a refusal. Writes without a `subject` are sublet's own, and always go. */
#pragma once

#include "reconcile/reconciler.h"

struct limit {
    int64_t most;        /* 0 for no limit */
    const char *setting; /* for messages */
};

/* Only objects with this tenant's label count. The strings last as long as the executor. */
void limits_start(struct executor *executor, const char *tenant, struct limit bytes);
/* Counts the objects of `cache`, whose bytes go towards that total. */
void limits_add(struct executor *executor, struct cache *cache, struct limit count);
