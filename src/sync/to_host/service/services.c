/* Keeps each Service's copy up to date, and brings its load balancer's status up. */
#include "sync/to_host/service/services.h"
#include "sync/marks.h"
#include "sync/to_host/service/front.h"
#include "sync/to_host/service/internal.h"
#include "sync/to_host/service/load_balancer.h"
#include "sync/to_host/service/ranges.h"

#include "sync/copy_plan.h"

/* An API server gives up on a write after 34 seconds. */
#define PENDING_LIFETIME (35 * SECOND)

static bool awaits_request(struct plan *plan, const json_t *service, const json_t *copy)
{
    struct pending pending;
    int64_t version = 0;

    if (!service_read_pending(copy, &pending) || plan->now >= pending.since + PENDING_LIFETIME)
        return false;
    text_to_int(js_str(service, "metadata.resourceVersion"), &version);
    if (service ? version > pending.version : pending.version > 0)
        return false;
    plan_again_at(plan, pending.since + PENDING_LIFETIME);
    return true;
}

static void plan_removal(struct plan *plan, const struct services *services, const char *key,
                         const json_t *service, const json_t *copy)
{
    if (!copy || !copy_may_delete(services->syncer, copy))
        return;
    if (service)
        plan_confirm_current(plan, services->pair.tenant, service);
    else
        plan_confirm_gone(plan, services->pair.tenant, key, NULL);
    plan_delete(plan, services->pair.host, copy, .if_unchanged = true, .subject = service);
}

static void plan_load_balancer(struct plan *plan, const struct services *services,
                               const json_t *service, const json_t *copy)
{
    const char *owned = js_len(copy, "status.conditions") ? "status.loadBalancer status.conditions"
                                                          : "status.loadBalancer";

    if (js_is(service, "spec.type", "LoadBalancer") && copy_is_of(copy, service))
        load_balancer_plan_status(
            plan, services->pair.tenant, service, copy,
            (struct action_options){
                .owned = owned, .verbatim = true, .shared = true, .optional = true});
}

static void plan_service(struct plan *plan, void *context, const char *key)
{
    const struct services *services = context;
    const struct syncer *syncer = services->syncer;
    const json_t *service = cache_get(services->pair.tenant, key);
    const json_t *copy = cache_get(services->pair.host, syncer_host_key(syncer, key));

    if (text_eq(key, API_SERVICE) ||
        marks_plan_repair_of(plan, syncer, services->pair.host, copy, service) ||
        copy_is_foreign(plan, syncer, copy, service) || obj_deleting(copy) ||
        awaits_request(plan, service, copy))
        return;

    const json_t *intent = service ? repair_intent(service, copy) : NULL;
    if (!intent || !service_goes_down(syncer, intent)) {
        plan_removal(plan, services, key, service, copy);
        return;
    }
    if (repair_detect(plan, services, service, copy))
        return;

    json_t *wanted = service_to_host(plan, syncer, intent, copy);
    if (!copy) {
        copy_plan(plan, syncer, services->pair.host, NULL, wanted, "spec", service);
        return;
    }

    json_t *desired = js_copy(copy);
    js_copy_fields(desired, wanted, "spec");
    copy_merge_metadata(desired, wanted);
    if (!repair_is_needed(service))
        plan_load_balancer(plan, services, service, copy);
    /* A request that the tenant goes on to refuse is undone here, which is no fight. */
    if (!plan_update(plan, services->pair.host, copy, desired, .owned = SERVICE_OWNED,
                     .shared = service_read_pending(copy, &(struct pending){0}),
                     .subject = service) &&
        repair_is_needed(service))
        repair_finish(plan, services, service, copy);
}

static void on_copy(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    copy_enqueue_origin(reconciler, ((struct services *)context)->syncer, event);
}

void services_start(struct syncer *syncer)
{
    struct services *services = executor_alloc(syncer->executor, sizeof *services);

    *services = (struct services){syncer, syncer_pair(syncer, &RES_SERVICES)};
    services->reconciler =
        reconciler_new(syncer->executor, "sublet/services", plan_service, services);
    reconciler_watch(services->reconciler, services->pair.tenant, NULL);
    reconciler_watch(services->reconciler, services->pair.host, on_copy);
    ranges_need(services->reconciler, syncer);
    allocate_start(services);
    service_slices_start(services);
    if (syncer->network) {
        ranges_start(syncer);
        front_start(syncer);
    }
}
