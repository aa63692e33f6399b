#include "tenant/network/front_service.h"

#include "net/cidr.h"
#include "sync/copy.h"
#include "sync/to_host/service/front.h"
#include "sync/to_host/service/ranges.h"
#include "tenant/lifecycle.h"
#include "tenant/network/network.h"
#include "tenant/owner/record.h"

#include <string.h>

#define TIMEOUT (15 * SECOND)
#define RANGE_FOLLOWS "The range of valid IPs is "
#define SET_RANGES "list the host's service ranges under services.ranges in --config"

enum {
    /* A host with several ranges names any one of them each time. */
    MAX_PROBE_ROUNDS = 12,
    STATUS_NOT_FOUND = 404,
    STATUS_CONFLICT = 409,
    STATUS_INVALID = 422,
};

struct question {
    struct tenant *tenant;
    struct kube_call *call;
    void (*on_reply)(struct tenant *tenant, const struct kube_reply *reply, const json_t *body);
};

/* At most two questions are open at a time. When both are answered, `decide` goes on. */
struct front_service {
    struct question questions[2];
    tenant_done done;
    const json_t *service;
    json_t *ranges;
    const char *wanted_ip, *last_refusal;
    bool ranges_are_final;
    unsigned probe_rounds;
};

static void decide(struct tenant *tenant);

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct question *question = arg;
    struct tenant *tenant = question->tenant;
    const struct question *both = tenant->network->front->questions;
    SCRATCH_IN(&tenant->network->arena);

    question->call = NULL;
    question->on_reply(tenant, reply, js_parse(reply->body.start, reply->body.len, NULL));
    if (!both[0].call && !both[1].call && !tenant->stopping)
        decide(tenant);
}

static void ask(struct tenant *tenant, const char *path, const json_t *post,
                void (*handler)(struct tenant *, const struct kube_reply *, const json_t *))
{
    struct question *question = tenant->network->front->questions;

    question += question->call != NULL;
    *question = (struct question){.tenant = tenant, .on_reply = handler};
    question->call =
        kube_send(tenant->host, &(struct kube_request){.method = post ? "POST" : "GET",
                                                       .path = path,
                                                       .body = post ? js_dump(post) : NULL,
                                                       .timeout = TIMEOUT,
                                                       .on_done = on_reply,
                                                       .arg = question});
}

static json_t *new_service(const struct tenant *tenant, const char *ip)
{
    return front_host_service(tenant->options.name, tenant->host_namespace, ip,
                              &tenant->network->host);
}

static const char *services_path(const struct tenant *tenant, const char *name)
{
    return resource_path(&RES_SERVICES, tenant->host_namespace, name, NULL);
}

static void fail(struct tenant *tenant, const struct kube_reply *reply)
{
    tenant_fail(tenant,
                "make a Service in host namespace %s for the tenant's API and DNS: %s; check the "
                "host, and the namespace's quota and policies",
                tenant->host_namespace, text_cut(reply->message, 400));
}

static void on_found(struct tenant *tenant, const struct kube_reply *reply, const json_t *body)
{
    if (kube_ok(reply))
        tenant->network->front->service = body;
    else if (reply->status != STATUS_NOT_FOUND)
        fail(tenant, reply);
}

static void look_for_service(struct tenant *tenant)
{
    ask(tenant, services_path(tenant, obj_name(new_service(tenant, NULL))), NULL, on_found);
}

static void on_created(struct tenant *tenant, const struct kube_reply *reply, const json_t *body)
{
    struct front_service *front = tenant->network->front;

    if (kube_ok(reply))
        front->service = body;
    else if (reply->status == STATUS_CONFLICT)
        look_for_service(tenant);
    else if (reply->status == STATUS_INVALID && front->wanted_ip)
        front->wanted_ip = NULL;
    else
        fail(tenant, reply);
}

static void create_service(struct tenant *tenant)
{
    const struct front_service *front = tenant->network->front;
    const char *address = tenant->network->host.address;
    json_t *service = new_service(tenant, front->wanted_ip);

    obj_set_annotation(service, ANNOTATION_SERVED_BY, OWNER_NONE_YET);
    JS_EACH (range, address ? front->ranges : NULL)
        if (cidr_is_v6(js_str(range, "")) == cidr_is_v6(address))
            js_set(service, "spec.ipFamilies",
                   json_pack("[s]", cidr_is_v6(address) ? "IPv6" : "IPv4"));
    ask(tenant, services_path(tenant, NULL), service, on_created);
}

static void add_range(struct front_service *front, const char *range)
{
    if (strchr(range, '/') && cidr_parse(range, &(struct cidr){0}) &&
        !js_find(front->ranges, "", range))
        json_array_append(front->ranges, js_string(range));
}

static void on_service_cidrs(struct tenant *tenant, const struct kube_reply *reply,
                             const json_t *body)
{
    struct front_service *front = tenant->network->front;

    JS_EACH (range, kube_ok(reply) ? js_select(body, "items[].spec.cidrs[]") : NULL)
        add_range(front, js_str(range, ""));
    tenant->network->host.follows_host = front->ranges_are_final = js_len(front->ranges, "");
}

static void on_probe(struct tenant *tenant, const struct kube_reply *reply,
                     const json_t *body UNUSED)
{
    struct front_service *front = tenant->network->front;
    const char *range = strstr(reply->message, RANGE_FOLLOWS);

    if (range) {
        range += strlen(RANGE_FOLLOWS);
        add_range(front, scratch_strndup(range, strspn(range, "0123456789abcdef.:/")));
    } else if (!kube_ok(reply) && reply->status != STATUS_INVALID) {
        front->last_refusal = scratch_strdup(text_cut(reply->message, 400));
    }
}

/* A dry run that asks for an address outside the range is told the range. These addresses are
 * reserved for documentation, and nothing is sent to them. */
static void probe(struct tenant *tenant, unsigned round)
{
    const char *foreign[] = {round % 2 ? "192.0.2.1" : "203.0.113.1", "2001:db8:5b1e::1"};

    for (size_t i = 0; i < COUNT(foreign); i++) {
        json_t *service = new_service(tenant, foreign[i]);

        js_set_str(service, "metadata.name", "sublet-range-probe");
        ask(tenant, scratch_printf("%s?dryRun=All", services_path(tenant, NULL)), service,
            on_probe);
    }
}

static void finish(struct tenant *tenant)
{
    struct network *network = tenant->network;

    tenant->service_ip = js_str(network->front->service, "spec.clusterIP");
    network->host.ranges = network->front->ranges;
    network->front->done(tenant);
}

static void decide(struct tenant *tenant)
{
    struct front_service *front = tenant->network->front;
    const json_t *saved = tenant->network->saved, *service = front->service;
    const char *ip = js_str(service, "spec.clusterIP");

    /* Finding the Service at its old address means that this is the same host. */
    if (!front->ranges_are_final && !front->probe_rounds && service &&
        js_is(saved, "serviceIP", ip))
        JS_EACH (range, js_get(saved, "ranges"))
            add_range(front, js_str(range, ""));

    if (service && (!names_origin(tenant->options.name, service) || obj_deleting(service) ||
                    !cidr_parse(ip, &(struct cidr){0})))
        tenant_fail(tenant,
                    "the Service %s in host namespace %s is not as sublet made it, or is being "
                    "deleted; start again once it is gone",
                    obj_name(service), tenant->host_namespace);
    else if (service && cidr_list_contains(front->ranges, ip))
        finish(tenant);
    else if (!service && js_len(front->ranges, ""))
        create_service(tenant);
    else if (front->ranges_are_final)
        tenant_fail(tenant, "the host gave out %s, which is in none of %s; " SET_RANGES, ip,
                    js_dump(front->ranges));
    else if (front->probe_rounds < MAX_PROBE_ROUNDS && !front->last_refusal)
        probe(tenant, front->probe_rounds++);
    else
        tenant_fail(tenant, "cannot learn the host's service range: %s; " SET_RANGES,
                    front->last_refusal ? front->last_refusal : "its refusals do not name it");
}

void front_service_start(struct tenant *tenant, tenant_done done)
{
    struct network *network = tenant->network;
    SCRATCH_IN(&network->arena);
    struct front_service *front = network->front = scratch_alloc(sizeof *front);
    /* Running pods hold the old address. */
    const char *old_ip = js_str(network->saved, "serviceIP");

    *front = (struct front_service){
        .done = done, .ranges = json_array(), .wanted_ip = *old_ip ? old_ip : NULL};
    JS_EACH (range, js_get(tenant->config, "services.ranges"))
        add_range(front, js_str(range, ""));
    front->ranges_are_final = js_len(front->ranges, "");
    look_for_service(tenant);
    if (!front->ranges_are_final)
        ask(tenant, resource_path(&RES_SERVICE_CIDRS, NULL, NULL, NULL), NULL, on_service_cidrs);
}

void front_service_stop(struct tenant *tenant)
{
    struct front_service *front = tenant->network->front;

    for (size_t i = 0; i < COUNT(front->questions); i++)
        if (front->questions[i].call)
            kube_cancel(front->questions[i].call);
    tenant->network->front = NULL;
}
