#include "sync/to_host/service/allocation.h"

#include "reconcile/diff.h"
#include "sync/to_host/service/internal.h"

static bool uses_node_port(const json_t *service, int64_t number)
{
    JS_EACH (port, js_get(service, "spec.ports"))
        if (js_int(port, "nodePort") == number)
            return true;
    return js_int(service, "spec.healthCheckNodePort") == number;
}

json_t *allocation_keep(const json_t *object, const json_t *old)
{
    json_t *service = js_copy(object);
    const char *fields = SERVICE_ADDRESSES " spec.ipFamilyPolicy";

    if (service_is_external(service) || service_is_external(old))
        return service;
    for (const char *field; (field = text_next(&fields, ' '));)
        if (!*js_str(service, field) && !js_len(service, field))
            js_copy_fields(service, old, field);
    if (service_has_health_port(service) && !js_int(service, "spec.healthCheckNodePort"))
        js_copy_fields(service, old, "spec.healthCheckNodePort");
    JS_EACH (port, service_gets_node_ports(service) ? js_get(service, "spec.ports") : NULL) {
        const json_t *kept = js_find(js_get(old, "spec.ports"), "name", js_str(port, "name"));

        if (!js_int(port, "nodePort") && !uses_node_port(object, js_int_or(kept, "nodePort", -1)))
            js_copy_fields(port, kept, "nodePort");
    }
    return service;
}

static bool needs_node_port(const json_t *service, const json_t *old)
{
    bool automatic = service_gets_node_ports(service);

    JS_EACH (port, service_has_node_ports(service) ? js_get(service, "spec.ports") : NULL)
        if (js_int(port, "nodePort") ? !uses_node_port(old, js_int(port, "nodePort")) : automatic)
            return true;
    return service_has_health_port(service) && !service_has_health_port(old);
}

bool allocation_needs_host(const json_t *service, const json_t *old)
{
    const char *fields = "spec.ipFamilyPolicy spec.ipFamilies spec.clusterIPs";

    if (service_is_external(service) || service_addresses_clash(service, old))
        return false;
    if (!old || service_is_external(old) || needs_node_port(service, old) ||
        (js_is(service, "spec.type", "LoadBalancer") && !js_is(old, "spec.type", "LoadBalancer")))
        return true;
    for (const char *field; (field = text_next(&fields, ' '));)
        if (!diff_equal(js_get(service, field), js_get(old, field)))
            return true;
    return false;
}

bool allocation_is_shared(const json_t *service, const json_t *other)
{
    JS_EACH (number, js_select(service, "spec.ports[].nodePort"))
        if (js_int(number, "") && uses_node_port(other, js_int(number, "")))
            return true;
    return !service_is_headless(service) && *js_str(service, "spec.clusterIP") &&
           js_is(other, "spec.clusterIP", js_str(service, "spec.clusterIP"));
}

static bool is_dual(const json_t *service)
{
    return text_ends(js_str(service, "spec.ipFamilyPolicy"), "DualStack");
}

static bool cannot_become(const json_t *copy, const json_t *service, const json_t *old)
{
    return copy && !service_is_external(copy) &&
           (service_addresses_clash(copy, service) || (!old && is_dual(copy) != is_dual(service)) ||
            service_is_headless(copy) != service_is_headless(service));
}

/* After a conflict the API server tries an update again, but keeps what its first try allocated.
 * So the next try needs other values, which the host gives once services.c has undone the first. */
static bool follows_unsettled_update(const struct allocation *is, struct pending pending)
{
    int64_t version = 0;

    text_to_int(js_str(is->old, "metadata.resourceVersion"), &version);
    return pending.version > 0 && pending.version < version &&
           is->now < pending.since + ALLOCATION_UNDO_TIME;
}

enum allocation_state allocation_decide(const struct allocation *is)
{
    struct pending pending;
    bool is_pending = service_read_pending(is->copy, &pending);

    if (is->may_be_released)
        return ALLOCATION_AWAITS_RELEASE;
    if (is->refused)
        return ALLOCATION_REFUSED;
    if (is->copy_is_foreign)
        return ALLOCATION_COPY_FOREIGN;
    if (is_pending && text_eq(pending.request, is->id) && !obj_deleting(is->copy))
        return *js_str(is->service, "spec.clusterIP") || is->copy_is_in_range
                   ? ALLOCATION_DONE
                   : ALLOCATION_OUT_OF_RANGE;
    if (is->dry_run)
        return is->copy ? ALLOCATION_DONE : ALLOCATION_DRY_RUN;
    if (!is->old && is->namesake)
        return ALLOCATION_DUPLICATE;
    /* A request that comes by a second time brings the address along. */
    if (obj_deleting(is->copy) ||
        (!is->old && is_pending && is->now < pending.since + ALLOCATION_STORE_TIME &&
         !allocation_is_shared(is->service, is->copy)))
        return ALLOCATION_COPY_BUSY;
    if (is_pending && follows_unsettled_update(is, pending))
        return ALLOCATION_COPY_BUSY;
    if (!cannot_become(is->copy, is->service, is->old))
        return ALLOCATION_TO_WRITE;
    return is->old && !service_is_external(is->old) ? ALLOCATION_IN_REPAIR : ALLOCATION_COPY_UNFIT;
}
