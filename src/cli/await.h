/* Waits for a pod of the tenant's own, tells on stderr what it waits for, and gives up early when
 * waiting cannot help. */
#pragma once

#include "cli/tenant_lookup.h"

/* Until the pod of the StatefulSet's present template is ready. */
bool await_tenant(struct session *session, const struct tenant_lookup *found, struct err *err);
/* Until the pod OWN_HOLDER runs. */
bool await_holder(struct session *session, const struct tenant_lookup *found, struct err *err);
