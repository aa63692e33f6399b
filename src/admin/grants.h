/* How a verb gives a tenant rights outside its namespace. */
#pragma once

#include "admin/lifecycle.h"

/* Whether the step puts a role or a binding outside that namespace. */
bool grants_include(const struct lifecycle_step *step, const char *namespace);
/* Performs such a step. Rights in one namespace are enough to make and change a tenant, so whoever
 * may not grant the ClusterRole goes on without it, and is told what the tenant will lack. */
bool grants_apply(struct session *session, const struct lifecycle_step *step, const char *namespace,
                  struct err *err);
/* The `asked` of lifecycle.h, from the settings that a command line names. To make a tenant is also
 * to ask for what a new one has by default. */
json_t *grants_asked(const char *name, const char *namespace, const json_t *given, bool is_new);
/* Says what the plan has withheld. */
void grants_tell_withheld(const struct lifecycle_plan *plan);
