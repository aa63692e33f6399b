/* Puts a tenant's objects on the host. */
#pragma once

#include "cli/tenant_lookup.h"

/* What a tenant that does not exist starts from: the version and storage of its retained state, if
 * there is any. Else `*before` is NULL. */
bool rollout_retained(struct session *session, const struct tenant_lookup *found, json_t **before,
                      struct err *err);
/* All that can be known without a write. */
bool rollout_check(struct session *session, const struct tenant_lookup *found,
                   const json_t *settings, struct err *err);
/* Checks, and then brings the host to `settings` and `found` up to date. `delete` finds whatever a
 * failure leaves. */
bool rollout_apply(struct session *session, struct tenant_lookup *found, const json_t *settings,
                   struct err *err);
/* Changes only that, so that the pod stays as its own release made it. */
bool rollout_set_paused(struct session *session, struct tenant_lookup *found, bool paused,
                        struct err *err);
