/* Secrets that a host controller makes in answer to a tenant's object, as cert-manager does. They
 * are shown in the tenant under the names that it asked for.
 *
 * On the host such a name outlasts its namespace. So the Secret is marked with the namespace that
 * it was made for, is never given to a later one, and is deleted once nothing has a use for it. */
#pragma once

#include "sync/to_host/kind.h"

/* `patterns`, a list that lasts, are the paths at which the objects of `to_host` name such Secrets.
 */
void issued_secrets_add(struct to_host *to_host, const json_t *patterns);

/* False, with a new plan due, while the host has a Secret from an earlier namespace under the name
 * of the one at `key`, which the copy of `subject` would use. */
bool issued_secrets_await(struct plan *plan, const struct syncer *syncer, const char *key,
                          const json_t *subject);
/* Likewise for each Secret that `original` asks for, and deletes those that are in the way. */
bool issued_secrets_prepare(struct plan *plan, const struct to_host *to_host,
                            const json_t *original);
