/* The backups of a tenant that runs as a pod. While it serves, its pod does the work, since that
 * has the credentials and the way to the bucket. Results are as in job.h. */
#pragma once

#include "admin/tenant_lookup.h"

json_t *tenant_backups_list(struct session *session, const struct tenant_lookup *found,
                            struct err *err);
json_t *tenant_backups_take(struct session *session, const struct tenant_lookup *found,
                            struct err *err);
