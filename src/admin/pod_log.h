/* The log of sublet in a tenant's pod, as the host keeps it. */
#pragma once

#include "kube/session.h"

/* Longer than anyone follows a log. */
#define POD_LOG_FOLLOW_TIMEOUT (365 * 24 * HOUR)

struct pod_log {
    const json_t *pod;
    int64_t tail; /* the number of last lines, or -1 for all */
    bool follow, previous;
};

/* Writes it to stdout. While sublet has not started, it says why, or shows what failed before. */
bool pod_log_print(struct session *session, const struct pod_log *log, struct err *err);
