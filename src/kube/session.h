/* A command's connection to an API server. Its calls wait, running the loop meanwhile. Results are
 * in scratch memory. */
#pragma once

#include "kube/client.h"
#include "kube/object.h"

#define ACCEPT_METADATA_LIST                                                                       \
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

enum {
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_CONFLICT = 409,
};

struct session {
    struct kube_client *client;
    const char *peer; /* such as "host" or "tenant" */
    const char *server;
    const char *namespace;         /* from -n, or NULL */
    const char *context_namespace; /* never NULL */
    int status;                    /* of the last reply; 0 if none came */
    int64_t timeout;               /* for each wait */
};

#define AUTO_SESSION __attribute__((cleanup(session_close)))

/* By a kubeconfig, as `kubeconfig_load` finds it. It sends nothing. */
bool session_connect(struct session *session, const char *peer, const char *path,
                     const char *context, struct err *err);
void session_close(struct session *session);

struct session_call {
    struct kube_request request;
    struct kube_reply reply;
};

/* Side by side. */
void session_send_all(struct session *session, struct session_call *calls, size_t count);
/* The reply, or NULL with an error, which is ERR_NOT_FOUND for a 404. */
json_t *session_send(struct session *session, struct kube_request request, struct err *err);
json_t *session_get(struct session *session, const struct resource *resource, const char *namespace,
                    const char *name, struct err *err);
/* Likewise, but absence is no error: it leaves `*object` NULL. */
bool session_find(struct session *session, const struct resource *resource, const char *namespace,
                  const char *name, json_t **object, struct err *err);

struct session_query {
    const char *labels, *fields; /* selectors, or NULL */
    bool metadata_only;
    size_t limit;                                      /* of the items that are kept, or 0 */
    bool (*keep)(const json_t *item, const void *arg); /* NULL: all */
    const void *arg;
    int page_size; /* for `session_list`; 0 is a few hundred */
};

/* Of such a list, to which "&continue=" adds the page. */
const char *session_list_path(const struct resource *resource, const char *namespace,
                              struct session_query query, int page_size);
/* The items of every page, each with its kind. A NULL `namespace` means all. */
json_t *session_list(struct session *session, const struct resource *resource,
                     const char *namespace, struct session_query query, struct err *err);

/* `session_list` in two steps, so that several lists are asked for side by side. */
struct session_listing {
    const struct resource *resource;
    const char *namespace;
    struct session_query query;
    const struct kube_reply *first_page; /* from the first step */
};

void session_list_begin(struct session *session, struct session_listing *listings, size_t count);
json_t *session_list_finish(struct session *session, const struct session_listing *listing,
                            struct err *err);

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

/* Likewise, and waits until it is gone. `object` may be NULL. */
bool session_remove(struct session *session, const struct resource *resource, const json_t *object,
                    struct err *err);
/* "Kind KEY", with the finalizers that hold it. */
const char *session_describe(const struct resource *resource, const json_t *object);
/* Returns false, with the error for a wait after which the host still has `left`. */
bool session_give_up(const char *left, struct err *err);

/* Paces a loop that asks the host until something has happened. */
struct poll {
    int64_t since, timeout;
};

struct poll session_poll(const struct session *session);
/* Sleeps for a moment, and for longer as time goes by. False once the time is up. */
bool session_pause(const struct poll *poll);

/* Whether the last reply says that the server lacks what was asked for, or forbids it. */
bool session_was_withheld(const struct session *session);

/* A line on stderr. */
void session_progress(const char *fmt, ...) PRINTF_LIKE(1, 2);
