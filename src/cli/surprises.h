/* What a change of settings would do that nobody asked for, or fail to do that somebody did. */
#pragma once

#include "admin/tenant_lookup.h"

// clang-format off
#define FORCE_FLAG {"force", NULL, "Even if new defaults withdraw something, or a ttl has no manager"}
// clang-format on

/* Tells of each on stderr, and then fails unless `force`. `settings` are complete. */
bool surprises_check(struct session *session, const struct tenant_lookup *found,
                     const json_t *settings, bool force, struct err *err);
