/* Carries out the plans of lifecycle.h for a verb. It tells on stderr what it waits for, and gives
 * up early when waiting cannot help. */
#pragma once

#include "admin/lifecycle.h"
#include "admin/tenant_lookup.h"
#include "spec/settle.h"

/* What a tenant that does not exist starts from: the version and storage of its retained state, if
 * there is any. Else `*before` is NULL. */
bool rollout_retained(struct session *session, const struct tenant_lookup *found, json_t **before,
                      struct err *err);
/* The plan, or NULL for any error that can be known without a write. A tenant gets new rights
 * outside its namespace only if `choice` asks for them. */
const struct lifecycle_plan *rollout_check(struct session *session,
                                           const struct tenant_lookup *found,
                                           const json_t *settings,
                                           const struct settings_choice *choice, struct err *err);
/* Checks, and then brings the host to `settings` and `found` up to date. `delete` finds whatever a
 * failure leaves. */
bool rollout_apply(struct session *session, struct tenant_lookup *found, const json_t *settings,
                   const struct settings_choice *choice, struct err *err);
/* Changes only that, so that the pod stays as its own release made it. */
bool rollout_set_paused(struct session *session, struct tenant_lookup *found, bool paused,
                        struct err *err);
/* After a change: until the tenant is ready or, if it is paused, until its pods are gone. */
bool rollout_finish(struct session *session, const struct tenant_lookup *found, struct err *err);
/* Until the tenant is ready, or else the pod OWN_HOLDER. It writes nothing. */
bool rollout_await(struct session *session, const struct tenant_lookup *found, bool holder,
                   struct err *err);
/* `*namespace_kept` is why a namespace that was made for the tenant stays, or NULL. */
bool rollout_delete(struct session *session, const struct tenant_lookup *found, bool retain,
                    const char **namespace_kept, struct err *err);
