/* The Unix sockets through which the API server makes its connections (docs/internals/streams.md).
 * A CONNECT does not say which egress selection it belongs to, so each has a socket of its own. */
#pragma once

#include "tenant/tenant.h"

/* In scratch memory: the file for --egress-selector-config-file. */
const char *egress_config_path(const struct tenant *tenant);

/* Steps. */
bool egress_write_config(struct tenant *tenant, struct err *err);
bool egress_start(struct tenant *tenant, struct err *err);
void egress_stop(struct tenant *tenant);
