/* Whose address a Service or an Ingress shows. */
#include "support/sync_fixture.h"
#include "sync/from_host/classes.h"

#define WRITER                                                                                     \
    "[{'manager':'%s','fieldsV1':{'f:status':{'f:loadBalancer':{'f:ingress':{}}}}},"               \
    "{'manager':'kubectl','fieldsV1':{'f:spec':{}}}]"

static void record_writer(struct world_request *request)
{
    if (request->side == TENANT && text_eq(request->subresource, "status") && request->object)
        js_set(request->object, "metadata.managedFields", J(WRITER, "sublet"));
}

static json_t *status_with(const char *ip)
{
    return J("{'status':{'loadBalancer':{'ingress':%s}}}",
             ip ? scratch_printf("[{'ip':'%s'}]", ip) : "null");
}

static void expect_shown(const struct resource *resource, const char *want)
{
    world_run_for(MINUTE);
    world_expect_quiet(want);
    expect_json(resource->kind,
                js_select(world_get(TENANT, resource, "ns/x"), "status.loadBalancer.ingress[].ip"),
                want);
}

static void the_tenants_address_stays_and_the_hosts_comes_and_goes(void **state UNUSED)
{
    static const struct {
        const struct resource *resource;
        const char *fields;
    } rows[] = {
        {&RES_SERVICES, "{'spec':{'type':'LoadBalancer','clusterIP':'10.96.1.1'}}"},
        {&RES_INGRESSES, "{'spec':{'ingressClassName':'public','rules':[{'host':'a.test'}]}}"},
        {&RES_INGRESSES, "{'spec':{'rules':[{'host':'a.test'}]}}"},
    };

    EACH_SEED (seed, 0, 14) {
        const struct resource *resource = rows[seed % COUNT(rows)].resource;
        json_t *own = status_with("192.0.2.1");

        sync_begin(seed, J("{'isolation':{'hostnames':['*']}}"));
        world.hook = record_writer;
        world_put(HOST, &RES_INGRESS_CLASSES, J("{'metadata':{'name':'public'}}"));
        sync_put(resource, "x", rows[seed % COUNT(rows)].fields);
        expect_shown(resource, "[]");

        js_set(own, "metadata.managedFields", J(WRITER, "metallb"));
        world_patch(TENANT, resource, "ns/x", own);
        expect_shown(resource, "['192.0.2.1']");
        world_patch(HOST, resource, sync_host_key("x"), status_with("192.0.2.2"));
        expect_shown(resource, "['192.0.2.2']");
        world_sleep();
        world_patch(HOST, resource, sync_host_key("x"), status_with(NULL));
        world_wake();
        expect_shown(resource, "[]");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_tenants_address_stays_and_the_hosts_comes_and_goes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
