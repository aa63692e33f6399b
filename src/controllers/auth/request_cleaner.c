/* Removes old signing requests, such as the two that a node leaves at every renewal. */
#include "base/int.h"
#include "controllers/registry.h"
#include "model/condition.h"

#define KEPT_WHEN_SETTLED HOUR
#define KEPT_WHEN_WAITING (24 * HOUR)

static int64_t removal_time(const json_t *request)
{
    int64_t created = obj_created(request), decided = created;

    JS_EACH (condition, js_get(request, "status.conditions"))
        decided = int_max(decided, js_time(condition, "lastUpdateTime"));
    if (js_get(request, "status.certificate") || condition_find(request, "Denied") ||
        condition_find(request, "Failed"))
        return decided + KEPT_WHEN_SETTLED;
    return decided + KEPT_WHEN_WAITING;
}

static void plan_cleaning(struct plan *plan, void *requests, const char *key)
{
    const json_t *request = cache_get(requests, key);

    if (request && !obj_deleting(request) && plan_is_due(plan, removal_time(request)))
        plan_delete(plan, requests, request, .if_unchanged = true);
}

void request_cleaner_start(const struct controllers *controllers)
{
    struct cache *requests = cluster_cache(controllers->tenant, &RES_SIGNING_REQUESTS);

    reconciler_watch(
        reconciler_new(controllers->executor, "certificate-cleaner", plan_cleaning, requests),
        requests, NULL);
}
