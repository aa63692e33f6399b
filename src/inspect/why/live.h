/* Answers from a running tenant and its host. It only reads, and waits for the replies. */
#pragma once

#include "kube/client.h"

struct why_clusters {
    const char *name;
    const char *host_namespace;        /* NULL if it has nodes of its own */
    struct kube_client *tenant, *host; /* the second may be NULL */
};

/* As `why_answer`. If the host could not be read, `hostError` says why. */
json_t *why_ask(const struct why_clusters *clusters, const char *target, const char *namespace,
                struct err *err);
