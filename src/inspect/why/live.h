/* Answers from a running tenant and its host. It only reads, and waits for the replies. */
#pragma once

#include "kube/session.h"

struct why_clusters {
    const char *name;
    const char *host_namespace;    /* NULL if it has nodes of its own */
    struct session *tenant, *host; /* the second need not be connected */
};

/* As `why_answer`. If the host could not be read, `hostError` says why. */
json_t *why_ask(const struct why_clusters *clusters, const char *target, const char *namespace,
                struct err *err);
