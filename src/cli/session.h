/* A verb's connection to the host. Its calls wait, running the loop meanwhile. */
#pragma once

#include "cli/flags.h"
#include "kube/client.h"
#include "kube/object.h"

// clang-format off
#define SESSION_FLAGS                                                                              \
    {"kubeconfig", "FILE", "How to reach the host (default: as kubectl does)"},                    \
    {"context", "NAME", "Context in that kubeconfig (default: its current one)"},                  \
    {"namespace", "NS", "The tenant's namespace on the host", .letter = 'n'}
#define TIMEOUT_FLAG {"timeout", "DURATION", "How long to wait for the host", "5m"}
// clang-format on

enum {
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_CONFLICT = 409,
};

struct session {
    struct kube_client *client;
    const char *peer; /* "host" or "tenant" */
    const char *server;
    const char *namespace;         /* from -n, or NULL */
    const char *context_namespace; /* never NULL */
    int status;                    /* of the last reply; 0 if none came */
    int64_t timeout;               /* for each wait, if the verb has TIMEOUT_FLAG */
};

#define AUTO_SESSION __attribute__((cleanup(session_close)))

/* From SESSION_FLAGS. It sends nothing. */
bool session_open(struct session *session, const struct args *args, struct err *err);
/* Likewise for a verb whose -n means something else. */
bool session_open_in(struct session *session, const struct args *args, const char *namespace,
                     struct err *err);
/* Also reads TIMEOUT_FLAG. */
bool session_open_timed(struct session *session, const struct args *args, struct err *err);
void session_close(struct session *session);

/* The reply in scratch memory, or NULL with an error, which is ERR_NOT_FOUND for a 404. */
json_t *session_send(struct session *session, struct kube_request request, struct err *err);
json_t *session_get(struct session *session, const struct resource *resource, const char *namespace,
                    const char *name, struct err *err);
/* Likewise, but absence is no error: it leaves `*object` NULL. */
bool session_find(struct session *session, const struct resource *resource, const char *namespace,
                  const char *name, json_t **object, struct err *err);

struct session_query {
    const char *labels, *fields; /* selectors, or NULL */
    bool metadata_only;
};

/* The items of every page. A NULL `namespace` means all. */
json_t *session_list(struct session *session, const struct resource *resource,
                     const char *namespace, struct session_query query, struct err *err);

json_t *session_create(struct session *session, const struct resource *resource,
                       const json_t *object, struct err *err);
/* Server-side apply: it takes over the fields that `object` has, and leaves all others. */
json_t *session_apply(struct session *session, const struct resource *resource,
                      const json_t *object, struct err *err);
/* Whether the host would take it. */
bool session_try_apply(struct session *session, const struct resource *resource,
                       const json_t *object, struct err *err);
/* A merge patch. */
json_t *session_patch(struct session *session, const struct resource *resource,
                      const char *namespace, const char *name, const json_t *patch,
                      struct err *err);
/* Only that very object, if it has a UID. One that is gone already is no error. */
bool session_delete(struct session *session, const struct resource *resource, const json_t *object,
                    struct err *err);

/* Paces a loop that asks the host until something has happened. */
struct poll {
    int64_t since, timeout;
};

struct poll session_poll(const struct session *session);
/* Sleeps for a moment, and for longer as time goes by. False once the time is up. */
bool session_pause(const struct poll *poll);

/* A line on stderr. */
void session_progress(const char *fmt, ...) PRINTF_LIKE(1, 2);
