/* What the tenant's API server takes for the kubelet of every Node: logs, exec, attach and
 * port-forward, relayed to the pod's copy through the host's API server
 * (docs/internals/streams.md). */
#pragma once

#include "net/http.h"
#include "net/http_server.h"
#include "sync/syncer.h"

enum {
    KUBELET_MAX_HEAD = 1 << 20, /* as a real one: the command of an exec is in it */
    KUBELET_MAX_STREAMS = 500
};

struct kubelet;

struct kubelet *kubelet_new(const struct syncer *syncer);
/* Ends its streams. NULL is fine. */
void kubelet_free(struct kubelet *kubelet);
void kubelet_serve(struct kubelet *kubelet, struct http_call *call, const struct http_head *head);

/* Whether the container of that name in `copy` is the one in `pod`, and not one that the host
 * added. */
bool kubelet_is_tenants_container(const struct syncer *syncer, const json_t *pod,
                                  const json_t *copy, const char *container);

/* Where a request leads. Strings are in scratch memory. */
struct kubelet_route {
    const char *pod; /* the tenant's key */
    bool upgrades;
    const char *target; /* on the host; if NULL, the request is refused with the next two */
    int status;
    const char *refusal;
    bool may_pass; /* soon, since the caches or the host may be a moment behind */
};

struct kubelet_route kubelet_route(const struct syncer *syncer, const char *method,
                                   const char *target);
