/* What a tenant that runs as a pod says at /status. It is asked through a port-forward, since the
 * tenant's NetworkPolicy closes its health port. */
#pragma once

#include "kube/session.h"

/* A paused tenant has only the `state` "paused". */
json_t *pod_status_ask(struct session *host, const char *name, struct err *err);
