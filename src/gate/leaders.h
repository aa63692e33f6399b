/* The pods that take part in a leader election, and how old their tokens are. A renewed token has
 * no precedent, and a leader that waits for a wake may lose its Lease. So the API server must still
 * run when the pod first uses it. */
#pragma once

#include "gate/need.h"
#include "gate/proxy_options.h"

struct leader {
    struct need need;  /* its last request */
    int64_t issued_at; /* of its token, in seconds */
    char *pod_key;
};

/* A zeroed one is empty. */
struct leaders {
    struct map by_uid;
};

void leaders_clear(struct leaders *leaders);
/* For a credential that was allowed a Lease. NULL unless it is a pod's token, and there is room. */
struct leader *leaders_find(struct leaders *leaders, const struct credential *credential);
/* One whose pod is about to get a newer token than it has used, or NULL. */
const struct leader *leaders_outdated(struct leaders *leaders, const struct proxy_options *options);
