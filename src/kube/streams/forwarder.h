/* A local port that leads to a port of a pod, as `kubectl port-forward` gives. Each connection asks
 * the API server anew, so it outlasts a restart of the pod. */
#pragma once

#include "kube/client.h"
#include "net/address.h"

struct forwarder;

/* Port 0 in `local` becomes the one that was chosen. Free it before the client. */
struct forwarder *forwarder_new(struct kube_client *client, const char *pod_key, uint16_t port,
                                struct address *local, struct err *err);
/* Why the last connection could not be made, or NULL. */
const char *forwarder_failure(const struct forwarder *forwarder);
/* From now on such reasons are logged too. */
void forwarder_log_failures(struct forwarder *forwarder);
/* NULL is fine. */
void forwarder_free(struct forwarder *forwarder);
