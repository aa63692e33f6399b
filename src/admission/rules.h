/* Which requests the webhooks and admission policies of a cluster apply to. In doubt, they do. */
#pragma once

#include "kube/cluster.h"

enum {
    ADMISSION_KINDS = 4
};

struct admission_rules {
    struct cache *caches[ADMISSION_KINDS]; /* NULL for a kind that the version lacks */
};

struct admission_target {
    const char *operation, *group, *resource;
    const char *subresource; /* or NULL */
};

#define LEASE_RENEWAL ((struct admission_target){"UPDATE", "coordination.k8s.io", "leases"})
#define TOKEN_REQUEST ((struct admission_target){"CREATE", "", "serviceaccounts", "token"})

/* `minor` is that of the cluster's Kubernetes version. */
struct admission_rules admission_rules_follow(struct cluster *cluster, int minor);
/* By what the caches hold. */
bool admission_rules_apply(const struct admission_rules *rules, struct admission_target target);
/* `list` has the rules of a webhook, or the `resourceRules` of a policy. */
bool admission_rules_match(const json_t *list, struct admission_target target);
