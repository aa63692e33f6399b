/* A Service made while the webhook was away, or restored on another host, may hold an address or a
 * node port that the host will not give it. It is marked, its copy is made with the host's choice,
 * and it takes that over. Only a passage through ExternalName changes an address and keeps the
 * object; meanwhile the spec is parked in an annotation, so that a crash loses nothing. */
#include "reconcile/diff.h"
#include "sync/copy_plan.h"
#include "sync/to_host/service/internal.h"
#include "sync/to_host/service/ranges.h"

#include <string.h>

#define ANNOTATION_REALLOCATE NAMES_DOMAIN "/reallocate"
#define ANNOTATION_PARKED NAMES_DOMAIN "/parked-spec"
#define ADDRESSES "addresses"
#define NODE_PORTS "nodePorts"

#define NOT_FOR_EXTERNAL_NAMES                                                                     \
    SERVICE_ADDRESSES " spec.ipFamilyPolicy spec.externalTrafficPolicy "                           \
                      "spec.internalTrafficPolicy spec.allocateLoadBalancerNodePorts "             \
                      "spec.loadBalancerClass spec.loadBalancerSourceRanges"

static bool is_marked(const json_t *service, const char *part)
{
    const char *parts = obj_annotation(service, ANNOTATION_REALLOCATE);

    return parts && text_among(part, parts);
}

static json_t *parked_spec(const json_t *service)
{
    const char *text = obj_annotation(service, ANNOTATION_PARKED);
    json_t *spec = service_is_external(service) ? js_parse_text(text) : NULL;

    return json_is_object(spec) && repair_is_needed(service) ? spec : NULL;
}

bool repair_is_needed(const json_t *service)
{
    return obj_annotation(service, ANNOTATION_REALLOCATE) != NULL;
}

json_t *repair_intent(const json_t *service, const json_t *copy)
{
    json_t *intent = js_copy(service), *parked = parked_spec(service);

    if (parked)
        js_set(intent, "spec", parked);
    if (is_marked(service, ADDRESSES) && !service_is_external(intent))
        service_take_addresses(intent, copy);
    if (is_marked(service, NODE_PORTS))
        service_take_node_ports(intent, copy);
    return intent;
}

static bool plan_mark(struct plan *plan, const struct services *services, const json_t *service,
                      const char *part)
{
    json_t *marked = js_copy(service);

    if (is_marked(service, part))
        return false;
    obj_set_annotation(marked, ANNOTATION_REALLOCATE,
                       repair_is_needed(service) ? ADDRESSES " " NODE_PORTS : part);
    return plan_update(plan, services->pair.tenant, service, marked,
                       .owned = "metadata.annotations", .shared = true);
}

static const char *refused_part(const json_t *failure)
{
    if (refusal_blames_address(failure))
        return ADDRESSES;
    return refusal_blames_node_port(failure) ? NODE_PORTS : NULL;
}

bool repair_detect(struct plan *plan, const struct services *services, const json_t *service,
                   const json_t *copy)
{
    const char *host_key = syncer_host_key(services->syncer, obj_key(service));
    const char *part = refused_part(plan_last_failure(plan, services->pair.host, host_key));
    const json_t *intent = repair_intent(service, copy);
    bool headless_differs = copy && !service_is_external(copy) && !service_is_external(intent) &&
                            service_is_headless(copy) != service_is_headless(intent);

    if (!headless_differs && !service_addresses_clash(intent, copy))
        return part && plan_mark(plan, services, service, part);
    if (copy_is_of(copy, service) && !headless_differs) {
        plan_confirm_current(plan, services->pair.host, copy);
        return plan_mark(plan, services, service, ADDRESSES);
    }
    plan_confirm_current(plan, services->pair.tenant, service);
    plan_delete(plan, services->pair.host, copy, .if_unchanged = true, .subject = service);
    return true;
}

static bool same_addresses(const json_t *a, const json_t *b)
{
    json_t *of_a = json_object(), *of_b = json_object();

    js_copy_fields(of_a, a, SERVICE_ADDRESSES);
    js_copy_fields(of_b, b, SERVICE_ADDRESSES);
    return diff_equal(of_a, of_b);
}

static json_t *parked(const json_t *service)
{
    json_t *result = js_copy(service);

    obj_set_annotation(result, ANNOTATION_PARKED, js_dump(js_get(service, "spec")));
    js_del_fields(result, NOT_FOR_EXTERNAL_NAMES);
    js_set_str(result, "spec.type", "ExternalName");
    js_set_str(result, "spec.externalName", "moving.sublet.invalid");
    service_take_node_ports(result, NULL);
    return result;
}

void repair_finish(struct plan *plan, const struct services *services, const json_t *service,
                   const json_t *copy)
{
    const struct syncer *syncer = services->syncer;
    json_t *intent = repair_intent(service, copy);
    const char *owned = "metadata.annotations spec";

    if (!ranges_admit(syncer, intent)) {
        json_t *wanted = service_to_host(NULL, syncer, intent, NULL);

        ranges_pick(syncer, wanted, obj_uid(copy));
        plan_delete(plan, services->pair.host, copy, .subject = service);
        copy_plan(plan, syncer, services->pair.host, NULL, wanted, "spec", service);
    } else if (!parked_spec(service) && !same_addresses(service, intent)) {
        plan_update(plan, services->pair.tenant, service, parked(service), .owned = owned,
                    .shared = true);
    } else {
        obj_set_annotation(intent, ANNOTATION_REALLOCATE, NULL);
        obj_set_annotation(intent, ANNOTATION_PARKED, NULL);
        plan_update(plan, services->pair.tenant, service, intent, .owned = owned, .shared = true);
        plan_event(plan, service, "Warning", "Reallocated",
                   "The host could not give this Service its %s, so it now has the host's choice",
                   is_marked(service, ADDRESSES) ? "spec.clusterIP" : "spec.ports[].nodePort");
    }
}
