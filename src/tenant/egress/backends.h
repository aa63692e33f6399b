/* What lies behind the egress sockets: sublet's own endpoints, and tunnels to everything else. */
#pragma once

#include "net/http_server.h"
#include "tenant/tenant.h"

/* Steps. The first pair is for as long as the API server runs. The second follows the workers, and
 * is done once the admission webhooks are in force. */
bool backends_prepare(struct tenant *tenant, struct err *err);
void backends_free(struct tenant *tenant);
bool backends_start(struct tenant *tenant, struct err *err);
void backends_stop(struct tenant *tenant);
/* Around a restart of the workers within one turn of the loop. Streams go on. */
void backends_detach(struct tenant *tenant);
void backends_attach(struct tenant *tenant);
/* After a change of the configuration, while they are detached. */
void backends_reconfigure(struct tenant *tenant);

/* Each ends `call`, a CONNECT of that egress selection. */
void backends_route_cluster(struct tenant *tenant, struct http_call *call, const char *host,
                            uint16_t port);
void backends_route_control_plane(struct tenant *tenant, struct http_call *call, const char *host,
                                  uint16_t port);
