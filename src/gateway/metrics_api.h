/* metrics.k8s.io inside the tenant, for `kubectl top` and autoscalers, read from the host's. */
#pragma once

#include "net/http_server.h"
#include "sync/syncer.h"

#define METRICS_API_HOST "metrics.sublet.invalid"
#define METRICS_API_GROUP "metrics.k8s.io"
/* They have the same fields. A tenant gets both, whichever the host has. */
#define METRICS_API_VERSIONS "v1beta1 v1"
#define METRICS_API_PATH "/apis/" METRICS_API_GROUP "/"

struct metrics_api;

struct metrics_api *metrics_api_new(const struct syncer *syncer);
/* Before the executor. NULL is fine. */
void metrics_api_free(struct metrics_api *api);
/* The API server has authorized the request. With a NULL `api` only discovery is answered, so that
 * the API counts as available from the API server's first moment. */
void metrics_api_serve(struct metrics_api *api, struct http_call *call,
                       const struct http_head *head);

/* The tenant's form of one of the host's PodMetrics or NodeMetrics; NULL if it may not see it. */
json_t *metrics_api_pod_to_tenant(const struct syncer *syncer, const json_t *metrics);
json_t *metrics_api_node_to_tenant(const struct syncer *syncer, const json_t *metrics);

/* Keeps the API registered in the tenant while the host has one, unless the tenant has its own.
 * It belongs to the executor. */
struct metrics_api_service;
struct metrics_api_service *metrics_api_service_start(const struct syncer *syncer);
/* The version in which the host has it, such as "v1". */
const char *metrics_api_service_host_version(const struct metrics_api_service *offer);
/* Asks the host again whether it has one. */
void metrics_api_service_recheck(struct metrics_api_service *offer);
