/* The named sets of settings that an administrator offers to the authors of VirtualClusters. */
#pragma once

#include "manager/policy.h"

/* For a new VirtualCluster that names none. */
#define TEMPLATE_DEFAULT "default"

/* The file of --templates, checked against the rest of `policy`. A NULL `path` gives none. */
json_t *templates_read(const struct policy *policy, const char *path, struct err *err);
/* Whether a tenant could be made from `defaults` alone. */
bool templates_check_defaults(const json_t *defaults, struct err *err);

/* The template that a VirtualCluster without a tenant gets, or "". It need not exist. */
const char *templates_choose(const struct policy *policy, const json_t *cluster);
/* Whether authors in that namespace may use the template. NULL stands for the manager. */
bool templates_offer(const struct policy *policy, const char *name, const char *namespace,
                     struct err *err);
/* `policy` as it holds for tenants of that template, in scratch memory. */
const struct policy *templates_policy(const struct policy *policy, const char *name);
