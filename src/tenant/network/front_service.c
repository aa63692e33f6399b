#include "tenant/network/front_service.h"

#include "net/cidr.h"
#include "sync/copy.h"
#include "sync/to_host/service/front.h"
#include "sync/to_host/service/ranges.h"
#include "tenant/ask.h"
#include "tenant/network/network.h"
#include "tenant/owner/record.h"

#include <string.h>

#define RANGE_FOLLOWS "The range of valid IPs is "
#define SET_RANGES "list the host's service ranges under services.ranges in --config"

enum {
    /* A host with several ranges names any one of them each time. */
    MAX_PROBE_ROUNDS = 12
};

struct front_service {
    struct tenant *tenant;
    const json_t *service; /* NULL until it is found or made */
    json_t *ranges;
    const char *wanted_ip, *last_refusal;
};

static json_t *new_service(const struct tenant *tenant, const char *ip)
{
    return front_host_service(tenant->options.name, tenant->host_namespace, ip,
                              &tenant->network->host);
}

static const char *services_path(const struct tenant *tenant, const char *name)
{
    return resource_path(&RES_SERVICES, tenant->host_namespace, name, NULL);
}

static bool fail(const struct tenant *tenant, struct kube_reply reply, struct err *err)
{
    return err_set(
        err, ERR_FAILED,
        "make a Service in host namespace %s for the tenant's API and DNS: %s; check the "
        "host, and the namespace's quota and policies",
        tenant->host_namespace, text_cut(reply.message, 400));
}

static bool look_for_service(struct front_service *front, struct err *err)
{
    struct tenant *tenant = front->tenant;
    const char *path = services_path(tenant, obj_name(new_service(tenant, NULL)));
    struct kube_reply reply = ask_host(tenant, (struct kube_request){.path = path});

    front->service = kube_ok(&reply) ? ask_body(reply) : NULL;
    return kube_ok(&reply) || reply.status == 404 || fail(tenant, reply, err);
}

static bool create_service(struct front_service *front, struct err *err)
{
    struct tenant *tenant = front->tenant;
    const char *address = tenant->network->host.address;
    json_t *service = new_service(tenant, front->wanted_ip);

    obj_set_annotation(service, ANNOTATION_SERVED_BY, OWNER_NONE_YET);
    JS_EACH (range, address ? front->ranges : NULL)
        if (cidr_is_v6(js_str(range, "")) == cidr_is_v6(address))
            js_set(service, "spec.ipFamilies",
                   json_pack("[s]", cidr_is_v6(address) ? "IPv6" : "IPv4"));

    struct kube_reply reply = ask_host(
        tenant, (struct kube_request){"POST", services_path(tenant, NULL), js_dump(service)});
    if (kube_ok(&reply))
        front->service = ask_body(reply);
    else if (reply.status == 422 && front->wanted_ip)
        front->wanted_ip = NULL;
    else
        return reply.status == 409 ? look_for_service(front, err) : fail(tenant, reply, err);
    return true;
}

static void add_ranges(struct front_service *front, const json_t *ranges)
{
    JS_EACH (each, ranges) {
        const char *range = js_str(each, "");

        if (strchr(range, '/') && cidr_parse(range, &(struct cidr){0}) &&
            !js_find(front->ranges, "", range))
            json_array_append(front->ranges, each);
    }
}

/* From the configuration, or else from the host's ServiceCIDRs. False if neither gives any. */
static bool read_ranges(struct front_service *front)
{
    struct tenant *tenant = front->tenant;
    const char *path = resource_path(&RES_SERVICE_CIDRS, NULL, NULL, NULL);

    add_ranges(front, js_get(tenant->config, "services.ranges"));
    if (js_len(front->ranges, ""))
        return true;

    struct kube_reply reply = ask_host(tenant, (struct kube_request){.path = path});
    if (kube_ok(&reply))
        add_ranges(front, js_select(ask_body(reply), "items[].spec.cidrs[]"));
    return tenant->network->host.follows_host = js_len(front->ranges, "");
}

/* A dry run that asks for an address outside the range is told the range. These addresses are
 * reserved for documentation, and nothing is sent to them. */
static void probe(struct front_service *front, unsigned round)
{
    const char *foreign[] = {round % 2 ? "192.0.2.1" : "203.0.113.1", "2001:db8:5b1e::1"};
    const char *path = scratch_printf("%s?dryRun=All", services_path(front->tenant, NULL));

    for (size_t i = 0; i < COUNT(foreign); i++) {
        json_t *service = new_service(front->tenant, foreign[i]);

        js_set_str(service, "metadata.name", "sublet-range-probe");

        struct kube_reply reply =
            ask_host(front->tenant, (struct kube_request){"POST", path, js_dump(service)});
        const char *range = strstr(reply.message, RANGE_FOLLOWS);
        if (range) {
            range += strlen(RANGE_FOLLOWS);
            add_ranges(front, json_pack("[s#]", range, (int)strspn(range, "0123456789abcdef.:/")));
        } else if (!kube_ok(&reply) && reply.status != 422) {
            front->last_refusal = text_cut(reply.message, 400);
        }
    }
}

/* Goes on until there is a Service, and a range that holds its address. */
static bool settle(struct front_service *front, struct err *err)
{
    const struct tenant *tenant = front->tenant;
    const json_t *saved = tenant->network->saved;
    bool ranges_are_final = read_ranges(front);

    for (unsigned probe_rounds = 0;;) {
        const json_t *service = front->service;
        const char *ip = js_str(service, "spec.clusterIP");

        /* Finding the Service at its old address means that this is the same host. */
        if (!ranges_are_final && !probe_rounds && service && js_is(saved, "serviceIP", ip))
            add_ranges(front, js_get(saved, "ranges"));
        if (service && (!names_origin(tenant->options.name, service) || obj_deleting(service) ||
                        !cidr_parse(ip, &(struct cidr){0})))
            return err_set(
                err, ERR_FAILED,
                "the Service %s in host namespace %s is not as sublet made it, or is being "
                "deleted; start again once it is gone",
                obj_name(service), tenant->host_namespace);
        if (service && cidr_list_contains(front->ranges, ip))
            return true;
        if (!service && js_len(front->ranges, "")) {
            if (!create_service(front, err))
                return false;
            continue;
        }
        if (ranges_are_final)
            return err_set(err, ERR_FAILED,
                           "the host gave out %s, which is in none of %s; " SET_RANGES, ip,
                           js_dump(front->ranges));
        if (probe_rounds == MAX_PROBE_ROUNDS || front->last_refusal)
            return err_set(
                err, ERR_FAILED, "cannot learn the host's service range: %s; " SET_RANGES,
                front->last_refusal ? front->last_refusal : "its refusals do not name it");
        probe(front, probe_rounds++);
    }
}

bool front_service_ensure(struct tenant *tenant, struct err *err)
{
    /* Running pods hold the old address. */
    const char *old_ip = js_str(tenant->network->saved, "serviceIP");
    struct front_service front = {tenant, NULL, json_array(), *old_ip ? old_ip : NULL};

    if (!look_for_service(&front, err) || !settle(&front, err))
        return false;
    tenant->service_ip = tenant_strdup(tenant, js_str(front.service, "spec.clusterIP"));
    tenant->network->host.ranges = tenant_copy(tenant, front.ranges);
    return true;
}
