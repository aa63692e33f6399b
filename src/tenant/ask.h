/* Requests that a step waits for, while the loop runs. Replies are in scratch memory. */
#pragma once

#include "tenant/tenant.h"

#define ASK_TIMEOUT (15 * SECOND)

struct ask;

/* `request` needs no callback. Each must be finished within the same scratch scope. */
struct ask *ask_start(struct tenant *tenant, struct kube_client *client,
                      struct kube_request request);
/* If the tenant is stopping, the reply says so. */
struct kube_reply ask_finish(struct ask *ask);
/* Both, for the host. */
struct kube_reply ask_host(struct tenant *tenant, struct kube_request request);
/* The body as a tree, or NULL. */
json_t *ask_body(struct kube_reply reply);
