/* Why an object is not ready. A diagnosis depends on nothing but what its source gives it, and all
 * of it is in scratch memory. */
#pragma once

#include "kube/session.h"

struct why_query {
    const struct resource *resource;
    bool on_host, metadata_only;
    const char *namespace; /* NULL or "": all */
    const char *name;      /* or NULL */
    bool (*keep)(const json_t *object, const void *arg);
    const void *arg;
    const char *labels, *fields; /* selectors that spare the server what `keep` would refuse */
    size_t limit;                /* 0: a few hundred */
};

struct why_source {
    const char *tenant;
    const char *host_namespace; /* NULL if it has nodes of its own */
    /* The objects, each with its kind; NULL if they cannot be read. */
    json_t *(*list)(void *arg, const struct why_query *query);
    void *arg;
};

/* {object, namespace, ready, summary, causes, notes}. Causes keep it from being ready; notes do
 * not. Each is {reason, object, count, message, remedy}, and `hostObject` if there is a copy. */
json_t *why_diagnose(const struct why_source *source, const json_t *object);

/* Finds KIND/NAME among `kinds` (see kube/api_resources.h), also by its name on the host, and
 * diagnoses it. An error suggests near names. */
json_t *why_answer(const struct why_source *source, const json_t *kinds, const char *target,
                   const char *namespace, struct err *err);

/* {tenant, namespace, ready, objects, hasMore}, with a diagnosis of each workload that is not
 * ready, up to a limit. A NULL `namespace` means all. */
json_t *why_overview(const struct why_source *source, const char *namespace);

/* Of a diagnosis or an overview. */
const char *why_text(const json_t *diagnosis);

struct why_clusters {
    const char *name;
    const char *host_namespace;    /* NULL if it has nodes of its own */
    struct session *tenant, *host; /* the second need not be connected */
};

/* live.c. As `why_answer`, or without a `target` as `why_overview`, from a running tenant and its
 * host. It only reads, and waits for the replies. If the host could not be read, `hostError` says
 * why. */
json_t *why_ask(const struct why_clusters *clusters, const char *target, const char *namespace,
                struct err *err);
