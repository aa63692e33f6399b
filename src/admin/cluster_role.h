/* A tenant's ClusterRole and its binding. Rights in one namespace are enough to make, change and
 * delete a tenant, so whoever may not touch these two goes on without them. */
#pragma once

#include "admin/host_survey.h"

/* Whether it is one of the two, among the objects of `objects_make`. */
bool cluster_role_includes(const json_t *object);
/* The host's object of that kind and name. NULL if there is none, or if it is not for this user:
 * some hosts let everybody read roles, so the binding decides. */
json_t *cluster_role_find(struct host_survey *survey, const json_t *object);
/* Applies both, or says what the tenant will lack. */
bool cluster_role_apply(struct session *session, const json_t *role, const json_t *binding,
                        struct err *err);
