/* The generation in a ValidatingAdmissionPolicy's status. sublet cannot compile CEL, so it leaves
 * out `typeChecking`, whose presence would say that the expressions were checked. */
#include "controllers/registry.h"

static void plan_policy(struct plan *plan, void *cache, const char *key)
{
    const json_t *policy = cache_get(cache, key);
    int64_t generation = js_int(policy, "metadata.generation");
    json_t *desired = js_pick(policy, "status");

    if (js_int(policy, "status.observedGeneration") >= generation)
        return;
    js_set_int(desired, "status.observedGeneration", generation);
    /* What upstream's controller found was about an earlier spec. */
    js_del(desired, "status.typeChecking");
    plan_status(plan, cache, policy, desired, .verbatim = true);
}

void policy_status_start(const struct controllers *controllers)
{
    struct cache *cache = cluster_cache(controllers->tenant, &RES_VALIDATING_POLICIES);

    reconciler_watch(reconciler_new(controllers->executor, "validatingadmissionpolicy-status",
                                    plan_policy, cache),
                     cache, NULL);
}
