/* What sublet must be allowed to do on a tenant's host. */
#pragma once

#include "base/json.h"

struct right {
    const char *group; /* "" is the core group */
    const char *version;
    const char *resource; /* "pods", or "pods/status" */
    const char *verbs;    /* space-separated */
    bool optional;        /* `serve` starts without it, and only one feature is lost */
};

/* Besides those for the synced kinds that can be turned off, which come from their rows. */
extern const struct right host_rights[];
extern const size_t host_rights_count;
/* With --replicated. */
extern const struct right replica_right;

/* The rules of a Role with all of them, and with the namespaced custom resources that `config`
 * names. `config` is as for --config, with or without its defaults, or NULL. */
json_t *rights_role_rules(const json_t *config);
void rights_add_for_replicas(json_t *rules);
/* What sublet reads outside the namespace, to show the tenant a whole cluster. It runs without. */
json_t *rights_cluster_role_rules(void);
