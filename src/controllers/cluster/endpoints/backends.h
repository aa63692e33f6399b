/* The pods that stand behind a Service, for its Endpoints and for its EndpointSlices. */
#pragma once

#include "controllers/controllers.h"

#define LABEL_HEADLESS "service.kubernetes.io/headless"
#define TRIGGER_TIME "endpoints.kubernetes.io/last-change-trigger-time"

struct backend_source {
    struct cache *services, *pods;
    struct cache_index *services_by_label;
};

/* A pod that has an address and has not ended. */
struct backend {
    const char *key, *uid, *node;
    const char *hostname;    /* NULL unless the pod's subdomain is this Service */
    const char *ipv4, *ipv6; /* either may be NULL */
    bool ready, terminating;
    int64_t *ports; /* for each of the Service's: the pod's number, or 0 if it has none */
};

struct backends {
    struct backend *items; /* sorted by key */
    size_t count;
    int64_t changed_at;
};

struct backend_source backend_source_of(struct cluster *tenant);
/* A trigger on pods, for a context that starts with a `struct backend_source`. */
void backends_on_pod(struct reconciler *reconciler, void *source, struct cache_event *event);

/* False for a Service whose endpoints, if any, somebody else writes. */
bool service_selects_pods(const json_t *service);
/* The Service's labels, and whether it is headless. */
json_t *service_endpoint_labels(const json_t *service);

struct backends backends_of(const struct backend_source *source, const json_t *service);
/* `family` is "IPv4" or "IPv6". NULL if it has no such address. */
const char *backend_address(const struct backend *backend, const char *family);
/* Sets the hostname, nodeName and targetRef of an address or endpoint. */
void backend_identify(const struct backend *backend, json_t *endpoint);
/* A Service's port as endpoints name it. */
json_t *backend_port(const json_t *service_port, int64_t number);
