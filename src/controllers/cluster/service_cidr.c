/* Marks ServiceCIDRs ready, and keeps one until no address depends on it. */
#include "controllers/lib/all_caches.h"
#include "controllers/registry.h"
#include "model/condition.h"
#include "net/cidr.h"
#include "reconcile/finalizer.h"

#define RANGES "servicecidrs.networking.k8s.io"
#define ADDRESSES "ipaddresses.networking.k8s.io"
#define FINALIZER "networking.k8s.io/service-cidr-finalizer"
/* For the API server to stop allocating from the range. */
#define DELETION_GRACE (10 * SECOND)

struct ranges {
    struct all_caches *caches;
    struct reconciler *reconciler;
};

static bool is_needed(const json_t *range, const json_t *all, const struct cache *addresses)
{
    JS_EACH (address, cache_keys(addresses, NULL)) {
        const char *ip = js_str(address, "");
        bool only_here = cidr_list_contains(js_get(range, "spec.cidrs"), ip);

        JS_EACH (other, all)
            only_here = only_here && (obj_deleting(other) ||
                                      !cidr_list_contains(js_get(other, "spec.cidrs"), ip));
        if (only_here)
            return true;
    }
    return false;
}

static void plan_range(struct plan *plan, void *context, const char *name)
{
    const struct ranges *self = context;
    struct cache *ranges = all_caches_synced(self->caches, RANGES);
    const struct cache *addresses = all_caches_synced(self->caches, ADDRESSES);
    const json_t *range = ranges && addresses ? cache_get(ranges, name) : NULL;
    int64_t due = js_time(range, "metadata.deletionTimestamp") + DELETION_GRACE;
    json_t *desired = js_copy(range);

    if (!range)
        return;
    if (!obj_deleting(range)) {
        finalizer_plan(plan, ranges, range, FINALIZER, true);
        /* This kind stores an empty reason. */
        js_set_str(
            condition_set(desired, "Ready", "True", NULL, "Kubernetes Service CIDR is ready"),
            "reason", "");
    } else if (is_needed(range, cache_list(ranges, NULL), addresses)) {
        condition_set(desired, "Ready", "False", "Terminating",
                      "There are still IPAddresses referencing the ServiceCIDR, please remove them "
                      "or create a new ServiceCIDR");
    } else if (plan_is_due(plan, due)) {
        finalizer_plan(plan, ranges, range, FINALIZER, false);
    }
    plan_status(plan, ranges, range, desired);
}

static void enqueue_all(void *arg)
{
    const struct ranges *self = arg;
    const struct cache *ranges = all_caches_synced(self->caches, RANGES);

    if (ranges)
        reconciler_enqueue_all(self->reconciler, cache_keys(ranges, NULL));
}

static void on_object(void *arg, const struct kind_cache *kind_cache, struct cache_event *event)
{
    if (text_eq(kind_cache->id, RANGES) ||
        (!event->after.len && text_eq(kind_cache->id, ADDRESSES)))
        enqueue_all(arg);
}

void service_cidr_start(const struct controllers *controllers)
{
    struct ranges *self = executor_alloc(controllers->executor, sizeof *self);

    *self = (struct ranges){
        controllers->caches,
        reconciler_new(controllers->executor, "service-cidr-controller", plan_range, self)};
    all_caches_join(controllers->caches,
                    (struct all_caches_user){self->reconciler, on_object, enqueue_all, self});
}
