/* What sublet itself answers on the egress sockets. */
#pragma once

#include "net/http_server.h"
#include "tenant/tenant.h"

enum backend {
    BACKEND_WEBHOOK,
    BACKEND_COUNT
};

/* A step, after the workers. It is done once the admission webhooks are in force. */
void backends_start(struct tenant *tenant, tenant_done done);
void backends_stop(struct tenant *tenant);

/* Ends `call`, a CONNECT to `host`, by joining it to a backend. */
void backends_connect(struct tenant *tenant, enum backend backend, struct http_call *call,
                      const char *host);
