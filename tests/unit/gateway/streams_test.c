/* Which of the host's pods, containers, addresses and metrics a tenant gets to. */
#include "gateway/kubelet.h"
#include "gateway/metrics_api.h"
#include "support/sync_fixture.h"
#include "sync/tenant_addresses.h"

#define HOST_PODS "/api/v1/namespaces/" WORLD_HOST_NAMESPACE "/pods/"

static void patch_copy(const char *name, const char *fields)
{
    world_patch(HOST, &RES_PODS, sync_host_key(name), J("%s", fields));
    world_settle();
}

/* Pod "web" runs at 10.1.0.1, with a sidecar that the host added. */
static void begin(void)
{
    sync_begin(0, NULL);
    sync_put_pod("web", "{}");
    sync_put_pod("unplaced", "{}");
    world_put(HOST, &RES_PODS,
              J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'stranger','labels':"
                "{'sublet.dev/tenant':'blue'}},'status':{'podIPs':[{'ip':'10.1.0.2'}]}}"));
    world_settle();
    patch_copy("web",
               "{'spec':{'nodeName':'n1','containers':[{'name':'app','image':'app:1'},"
               "{'name':'mesh'}]},'status':{'podIPs':[{'ip':'10.1.0.1'},{'ip':'fd00::1'}]}}");
}

/* The host's subresource and query, or the status of the refusal. */
static const char *route(const char *request)
{
    const char *method = text_next(&request, ' ');
    struct kubelet_route found = kubelet_route(&syncer, method, text_next(&request, ' '));

    if (!found.target)
        return scratch_printf("%d", found.status);
    return text_replace(found.target,
                        scratch_printf(HOST_PODS "%s/", key_name(sync_host_key("web"))), "");
}

static void requests_lead_only_to_the_tenants_containers(void **state UNUSED)
{
    const char *const rows[][2] = {
        {"GET /containerLogs/ns/web/app?follow=true&container=mesh&tailLines=1&x",
         "log?container=app&follow=true&tailLines=1"},
        {"POST /exec/ns/web/app?command=ls&command=&command=a+%26&error=1&input=1&output=1&tty=1",
         "exec?container=app&command=ls&command=&command=a+%26&stderr=1&stdin=1&stdout=1&tty=1"},
        {"GET /attach/ns/web/app?output=1&command=ls", "attach?container=app&stdout=1"},
        {"POST /portForward/ns/web", "portforward"},
        {"GET /portForward/ns/web?port=80%2C81", "portforward?ports=80%2C81"},
        {"GET /exec/ns/web/app?command=a;container=mesh", "400"},
        {"GET /containerLogs/ns/web/mesh", "404"},
        {"GET /containerLogs/ns/unplaced/app", "400"},
        {"GET /containerLogs/" WORLD_HOST_NAMESPACE "/stranger/app", "404"},
        {"GET /containerLogs/ns/web", "404"},
        {"GET /containerLogs/ns/web/app/..", "404"},
        {"DELETE /exec/ns/web/app", "405"},
        {"POST /run/ns/web/app?cmd=ls", "403"},
        {"GET /logs/", "403"},
        {"GET /pods", "403"},
        {"GET /", "403"},
    };

    begin();
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], route(rows[i][0]), rows[i][1]);

    world_patch(TENANT, &RES_PODS, "ns/web",
                J("{'spec':{'ephemeralContainers':[{'name':'mesh'}]}}"));
    world_settle();
    expect_text("a sidecar's namesake", route("POST /exec/ns/web/mesh"), "400");

    patch_copy("web", "{'spec':{'ephemeralContainers':[{'name':'root'}]}}");
    world_patch(TENANT, &RES_PODS, "ns/web",
                J("{'spec':{'ephemeralContainers':[{'name':'root'},{'name':'own'}]}}"));
    world_settle();
    expect_text("a debugger's namesake", route("POST /exec/ns/web/root"), "400");
    expect_text("its own debugger", route("POST /exec/ns/web/own"), "exec?container=own");

    world_patch(HOST, &RES_PODS, sync_host_key("web"), J("{'metadata':{'finalizers':['a/b']}}"));
    world_delete(TENANT, &RES_PODS, "ns/web", 0);
    sync_put_pod("web", "{}");
    world_settle();
    expect_text("an earlier pod's copy", route("POST /exec/ns/web/app"), "400");
    world_end();
}

static const char *behind(const struct tenant_addresses *addresses, const char *text)
{
    struct address address;
    uint16_t port;

    assert_true(address_parse(&address, text));
    if (!tenant_addresses_is_own(addresses, &address))
        return "foreign";

    const char *pod = tenant_addresses_pod_behind(addresses, &address, &port);
    return pod ? scratch_printf("%.3s:%u", key_name(pod), port) : "nobody";
}

static void put_slice(const char *ip)
{
    sync_put(&RES_ENDPOINT_SLICES, "db",
             scratch_printf("{'metadata':{'labels':{'kubernetes.io/service-name':'db'}},"
                            "'ports':[{'name':'','port':81}],'endpoints':[{'addresses':['%s']}]}",
                            ip));
    world_settle();
}

static void addresses_are_the_tenants_only_by_the_hosts_word(void **state UNUSED)
{
    begin();

    const struct tenant_addresses *addresses = tenant_addresses_start(&syncer, true);
    sync_put(&RES_SERVICES, "db",
             "{'spec':{'type':'ClusterIP','clusterIP':'10.96.0.9','clusterIPs':['10.96.0.9'],"
             "'ports':[{'port':80,'protocol':'TCP'},{'name':'u','port':53,'protocol':'UDP'}]}}");
    world_patch(TENANT, &RES_PODS, "ns/unplaced", J("{'status':{'podIPs':[{'ip':'10.1.0.3'}]}}"));
    put_slice("10.1.0.2");

    const char *const rows[][2] = {
        {"10.1.0.1:7", "web:7"},     {"[fd00::1]:7", "web:7"},   {"10.1.0.2:7", "foreign"},
        {"10.1.0.3:7", "foreign"},   {"10.96.0.9:80", "nobody"}, {"10.96.0.9:81", "foreign"},
        {"10.96.0.9:53", "foreign"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], behind(addresses, rows[i][0]), rows[i][1]);

    put_slice("10.1.0.1");
    expect_text("own backend", behind(addresses, "10.96.0.9:80"), "web:81");
    patch_copy("web", "{'spec':{'hostNetwork':true}}");
    expect_text("a node's address", behind(addresses, "10.1.0.1:7"), "foreign");
    patch_copy("web", "{'spec':{'hostNetwork':null},'status':{'phase':'Succeeded'}}");
    expect_text("a finished pod's", behind(addresses, "10.1.0.1:7"), "foreign");
    world_end();
}

static json_t *pod_metrics(const char *host_name)
{
    return metrics_api_pod_to_tenant(
        &syncer, J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'%s','labels':"
                   "{'a':'b'}},'window':'1s','containers':[{'name':'mesh'},{'name':'app'}]}",
                   host_name));
}

static void metrics_show_nothing_of_the_hosts_own(void **state UNUSED)
{
    begin();
    world_put(TENANT, &RES_NODES, J("{'metadata':{'name':'n2'}}"));
    world_settle();
    expect_json("pod", pod_metrics(key_name(sync_host_key("web"))),
                "{'apiVersion':'metrics.k8s.io/v1beta1','kind':'PodMetrics','window':'1s',"
                "'metadata':{'namespace':'ns','name':'web'},'containers':[{'name':'app'}]}");
    assert_null(pod_metrics("stranger"));
    assert_non_null(metrics_api_node_to_tenant(&syncer, J("{'metadata':{'name':'n1'}}")));
    assert_null(metrics_api_node_to_tenant(&syncer, J("{'metadata':{'name':'n2'}}")));
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(requests_lead_only_to_the_tenants_containers),
        TEST(addresses_are_the_tenants_only_by_the_hosts_word),
        TEST(metrics_show_nothing_of_the_hosts_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
