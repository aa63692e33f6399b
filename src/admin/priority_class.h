/* The PriorityClass that puts tenants' own pods above their workloads. All tenants of the commands
 * share it, so it is never deleted. */
#pragma once

#include "kube/session.h"

/* Whether it is there, or this user could make it. It makes nothing. */
bool priority_class_is_available(struct session *session);
/* Makes it if it is missing, and the host would take a StatefulSet that names it. If it cannot be
 * had, the pod's refusal says so. */
void priority_class_provide(struct session *session, const json_t *stateful_set);
