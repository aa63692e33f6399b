/* Removes things of a tenant's from the host, and waits until they are gone. */
#pragma once

#include "cli/tenant_lookup.h"

/* Once the StatefulSet is gone or wants none: its own pod, and then its workloads. */
bool sweep_pods(struct session *session, const struct tenant_lookup *found, struct err *err);
/* All of it. Its settings go last, so that an interrupted sweep can be run again. */
bool sweep_tenant(struct session *session, const struct tenant_lookup *found, bool retain,
                  struct err *err);
/* One object, which may be NULL. */
bool sweep_object(struct session *session, const struct resource *resource, const json_t *object,
                  struct err *err);
