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
    const json_t *templates;        /* by name; may be NULL */
    const char *namespace;          /* the manager's own, which holds the pools' spares */

    /* Only in the policy of a template. */
    const char *template;
    const char *editable; /* keys, separated by commas, outside which all is refused; or NULL */
};

/* Whether it is a setting's key, a key above some, or "*". */
bool policy_is_setting(const char *key);
/* Whether a template keeps authors from changing that key. */
bool policy_check_editable(const struct policy *policy, const char *path, struct err *err);
/* Whether each entry of such a list names a setting. */
bool policy_check_allowed(const char *allowed, struct err *err);

/* `given` are the settings that an author in `namespace` wrote, already checked. A value that is
 * the default now, or is in `granted`, asks for nothing. */
bool policy_admits(const struct policy *policy, const char *namespace, const json_t *given,
                   const json_t *granted, struct err *err);
