/* Connects to the host, and checks that it answers, knows sublet and grants the rights it needs. */
#pragma once

#include "tenant/tenant.h"

/* Sets `tenant->host`, which lasts until `preflight_stop`. Changes nothing on the host. */
bool preflight_start(struct tenant *tenant, struct err *err);
void preflight_stop(struct tenant *tenant);
/* Creates the host namespace, if the checks found it missing. */
bool preflight_create_namespace(struct tenant *tenant, struct err *err);
