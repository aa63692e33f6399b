/* A tenant that runs as a pod, looked up by its name. */
#pragma once

#include "kube/session.h"

/* In scratch memory. */
struct tenant_lookup {
    const char *name, *namespace;
    json_t *config_map; /* NULL if there is no such tenant */
    json_t *settings;   /* complete; NULL if there are none that this sublet can read */
    bool has_volumes;   /* even without `config_map`, if it was retained */
};

const char *tenant_lookup_usual_namespace(const char *name);
/* In the namespace of -n. Without that: sublet-NAME, the context's, and then all that may be
 * listed. Finding nothing is no error, and leaves the namespace that a new tenant would get.
 * A tenant from a pool is also found by the name of its VirtualCluster. */
bool tenant_lookup_search(struct session *session, const char *name, struct tenant_lookup *found,
                          struct err *err);
/* Likewise, but a tenant that exists must have settings that this sublet can read. */
bool tenant_lookup_read(struct session *session, const char *name, struct tenant_lookup *found,
                        struct err *err);
/* Likewise, but the tenant must exist. */
bool tenant_lookup_require(struct session *session, const char *name, struct tenant_lookup *found,
                           struct err *err);
/* Returns false, with the error for a search that found no tenant. */
bool tenant_lookup_not_found(const struct tenant_lookup *found, struct err *err);
bool tenant_lookup_check_settings(const struct tenant_lookup *found, struct err *err);

/* "sublet", "Helm" or "manager". */
const char *tenant_lookup_owner(const json_t *config_map);
/* Refuses a tenant whose owner would undo the change, or not know of it. The error says how to ask
 * the owner: by setting `key` to the JSON `value`, by editing if `value` is NULL, or by
 * deleting if `key` is. */
bool tenant_lookup_check_own(const struct tenant_lookup *found, const char *key, const char *value,
                             struct err *err);

/* The name of one of the tenant's pods: among replicas, one that is ready if any is. */
const char *tenant_lookup_pod(struct session *session, const struct tenant_lookup *found);
/* The Kubernetes version that last ran, or NULL. */
const char *tenant_lookup_served_version(struct session *session,
                                         const struct tenant_lookup *found);
/* " -n NS" where later commands need it, else "". */
const char *tenant_lookup_flag(const struct tenant_lookup *found);
