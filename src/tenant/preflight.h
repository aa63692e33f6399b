/* Connects to the host, and checks that it answers, knows sublet and grants the rights it needs. */
#pragma once

#include "tenant/tenant.h"

/* Sets `tenant->host`, which lasts until `preflight_stop`. Changes nothing on the host. */
void preflight_start(struct tenant *tenant, tenant_done done);
void preflight_stop(struct tenant *tenant);
/* The URL of the host's API server. */
const char *preflight_host_server(const struct tenant *tenant);

/* Creates the host namespace, if the checks found it missing. */
void preflight_create_namespace(struct tenant *tenant, tenant_done done);
