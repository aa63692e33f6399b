/* The changes to Leases of the last few seconds, in order. */
#pragma once

#include "gate/lease.h"

#include <sys/queue.h>

/* A value is NULL where the Lease did not exist, and empty where it was too large to keep. */
struct lease_change {
    STAILQ_ENTRY(lease_change) link;
    int64_t revision, at;
    struct span before, after;
    const char *namespace;
    size_t size;
};

struct lease_log {
    STAILQ_HEAD(, lease_change) changes;
    int64_t since; /* it has each change after this revision */
    size_t bytes;
};

/* Also empties one that has been started. It must be zeroed otherwise. */
void lease_log_start(struct lease_log *log, int64_t revision);
/* Copies the change, and drops the oldest. */
void lease_log_add(struct lease_log *log, const struct lease_change *change);
