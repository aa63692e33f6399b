/* The PriorityClass that puts tenants' own pods above their workloads. All tenants of the commands
 * share it, so it is never deleted. */
#pragma once

#include "kube/session.h"

/* Makes it if it is missing. False if it is not known to be there now. */
bool priority_class_ensure(struct session *session);
