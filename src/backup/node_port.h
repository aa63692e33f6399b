/* The node port that the host picked for a tenant's API, which its clients' kubeconfigs name. */
#pragma once

#include "admin/tenant_lookup.h"

/* Notes it in a snapshot, if there is one. */
bool node_port_record(struct session *session, const struct tenant_lookup *found, const char *file,
                      struct err *err);
/* Gives a new Service the port in that manifest, unless the settings choose one. A port that the
 * host refuses is no error. */
bool node_port_reclaim(struct session *session, const struct tenant_lookup *found,
                       const json_t *manifest, struct err *err);
