/* What create and upgrade do before they write. */
#pragma once

#include "admin/tenant_lookup.h"
#include "spec/settle.h"

// clang-format off
#define FORCE_FLAG {"force", NULL, "Even if new defaults withdraw something, or a ttl has no manager"}
// clang-format on

/* The complete settings, or NULL. It tells what they change. It refuses what would have no effect
 * or would withdraw something from the tenant, and with `force` only tells of that. */
json_t *change_prepare(struct session *session, const struct tenant_lookup *found,
                       const struct settings_choice *choice, bool force, struct err *err);
