/* The claim that holds a tenant's data folder, as a restore needs it. */
#pragma once

#include "admin/tenant_lookup.h"

/* Makes it anew if it is gone. */
bool own_claim_ensure(struct session *session, const struct tenant_lookup *found,
                      const json_t *settings, struct err *err);
