/* Puts a tenant's pods, and what they need, in one host namespace (docs/reference/sync.md). */
#pragma once

#include "contract/names.h"
#include "reconcile/reconciler.h"

/* One kind as both sides hold it. */
struct pair {
    struct cache *tenant, *host;
};

/* Its strings and trees outlive the executor. */
struct syncer {
    /* Set by the caller. */
    struct executor *executor;
    struct cluster *tenant, *host;
    struct admission *admission; /* see admission/admission.h */
    const char *name;
    const json_t *config;
    const char *store;                  /* the identity of the tenant's datastore */
    const char *helper_image;           /* or NULL */
    const char *api_ip;                 /* of the host Service in front of sublet */
    const char *dns_ip;                 /* the same, or NULL if pods cannot reach sublet */
    const struct host_network *network; /* see service/network.h; NULL in most simulations */
    const char *own_pod, *own_pod_uid;  /* in the host namespace; NULL for a plain process */
    struct token_signer *token_signer;  /* or NULL */
    bool has_owners;                    /* see owners.h */
    bool is_hibernating;                /* see to_host/pod/hibernate.h */
    int64_t hibernated_until;           /* or 0 */
    const char *former_key_ids;         /* tokens of these keys are renewed at once; or NULL */

    /* Set by `syncer_start`. */
    struct pair pods;
    struct cache *namespaces;
    struct cache *host_nodes; /* unavailable without cluster-wide rights */
    struct map pairs;         /* kind -> struct pair, whose host Events are shown in the tenant */
    struct issued_secrets *issued;
    struct budget_expiry *budget_expiry;
    struct mounted *config_maps, *secrets;
    struct reconciler *pod_reconciler, *tokens, *links, *nodes, *ranges;
};

/* The shared caches of a kind that is synced down. */
struct pair syncer_pair(struct syncer *syncer, const struct resource *resource);

/* Whether sublet's own pod is gone or going. Its share of the host's quota may then be free, and is
 * for its successor: no workload may start or grow. */
bool syncer_is_leaving(const struct syncer *syncer);

/* The name and the key on the host of the tenant's object at `key`. */
const char *syncer_host_name(const struct syncer *syncer, const char *key);
const char *syncer_host_key(const struct syncer *syncer, const char *key);
