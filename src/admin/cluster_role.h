/* A tenant's ClusterRole and its binding. Rights in one namespace are enough to make, change and
 * delete a tenant, so whoever may not touch these two goes on without them. */
#pragma once

#include "kube/session.h"

/* Applies both, or says what the tenant will lack. */
bool cluster_role_apply(struct session *session, const json_t *role, const json_t *binding,
                        struct err *err);
