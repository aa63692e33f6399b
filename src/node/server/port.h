/* The node's HTTPS port, where the API server and metrics-server call. routes.h answers them. */
#pragma once

#include "node/node.h"

bool port_start(struct node *node, struct err *err);
void port_stop(struct node *node);
/* For new connections. */
bool port_reload_client_ca(struct node *node, struct err *err);

/* From now on new connections are shown this certificate, in place of a self-signed one. `pem`
 * holds it, those above it, and its key. */
bool port_use_certificate(struct node *node, const char *pem, struct err *err);
