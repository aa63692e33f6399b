/* From a tenant's Service to its copy. */
#include "net/cidr.h"
#include "sync/kinds.h"
#include "sync/to_host/annotations.h"
#include "sync/to_host/selectors.h"
#include "sync/to_host/service/internal.h"

/* The tenant's DNS answers for an ExternalName. On the host it would only let an Ingress reach
 * whatever the host can resolve. */
bool service_goes_down(const struct syncer *syncer, const json_t *service)
{
    if (imports_has_service(syncer, service))
        return false;
    return !service_is_external(service) || js_bool(syncer->config, "isolation.externalNames");
}

static void check_addresses(json_t *found, const json_t *config, const char *name,
                            const json_t *addresses)
{
    const char *setting = scratch_printf("isolation.%sRanges", name);
    const char *field = scratch_printf("spec.%s%s", name, text_eq(name, "externalIP") ? "s" : "");

    JS_EACH (address, addresses)
        if (*js_str(address, "") &&
            !cidr_list_contains(js_get(config, setting), js_str(address, "")))
            json_object_set(
                found, field,
                js_string(scratch_printf("%s would take over an address of the host's network; an "
                                         "administrator can allow it with %s",
                                         text_cut(js_str(address, ""), 64), setting)));
}

json_t *service_forbidden(const json_t *config, const json_t *service)
{
    json_t *found = json_object();

    check_addresses(found, config, "externalIP", js_get(service, "spec.externalIPs"));
    check_addresses(found, config, "loadBalancerIP", js_select(service, "spec.loadBalancerIP"));
    return found;
}

json_t *service_empty_selector(const struct syncer *syncer)
{
    return json_pack("{ss ss}", LABEL_TENANT, syncer->name, NAMES_DOMAIN "/selects", "nothing");
}

static json_t *selector_of(const struct syncer *syncer, const json_t *service, const json_t *copy)
{
    json_t *selector =
        selector_map_to_host(syncer, js_get(service, "spec.selector"), obj_namespace(service));

    /* The host would keep the last endpoints, whose addresses pass to other tenants' pods. */
    return !selector && js_len(copy, "spec.selector") ? service_empty_selector(syncer) : selector;
}

json_t *service_to_host(struct plan *plan, const struct syncer *syncer, const json_t *service,
                        const json_t *copy)
{
    json_t *wanted = copy_new(syncer, &RES_SERVICES, service);

    copy_add_labels(wanted, service);
    annotations_to_host(plan, syncer, wanted, service);
    js_copy_fields(wanted, service, "spec");
    service_ask_for_node_ports(wanted);
    js_set(wanted, "spec.selector", selector_of(syncer, service, copy));
    /* The Service still needs its address, so only the field is left out. */
    JS_EACH_KEY (field, reason, service_forbidden(syncer->config, service)) {
        js_del(wanted, field);
        if (plan)
            plan_warn(plan, service, "Forbidden", "%s: %s", field, js_str(reason, ""));
    }
    /* A host's webhook may choose the class, which then cannot be removed. */
    if (js_is(wanted, "spec.type", "LoadBalancer") && !js_get(wanted, "spec.loadBalancerClass"))
        js_copy_fields(wanted, copy, "spec.loadBalancerClass");
    return wanted;
}
