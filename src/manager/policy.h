/* What the author of a VirtualCluster may ask for. The manager acts with the host's rights, so a
 * setting is refused unless it is known to give the author none of them, or was allowed. */
#pragma once

#include "base/json.h"

struct policy {
    /* Given settings that every new tenant starts from. May be NULL. */
    const json_t *defaults;
    /* Separated by commas: KEY or NAMESPACE/KEY. A key includes those under it; "*" is all. */
    const char *allowed;
    const json_t *namespace_labels; /* may be NULL */
    bool host_chooses_user;         /* unless the defaults name one */
};

/* Whether each entry of such a list names a setting. */
bool policy_check_allowed(const char *allowed, struct err *err);

/* `given` are the settings that an author in `namespace` wrote, already checked. A value that is
 * the default now, or is in `granted`, asks for nothing. */
bool policy_admits(const struct policy *policy, const char *namespace, const json_t *given,
                   const json_t *granted, struct err *err);
