/* Gateway API's routes reach only granted Gateways, granted names and the tenant's Services. */
#include "contract/gateway_api.h"
#include "support/seeds.h"
#include "support/sync_fixture.h"

#include <string.h>

#define GRANTS "'isolation':{'gateways':['gw/public'],'hostnames':['*.b.test']}"
#define PUBLIC "{'namespace':'gw','name':'public'}"
#define PLAIN                                                                                      \
    "{'parentRefs':[" PUBLIC "],'hostnames':['a.b.test'],"                                         \
    "'rules':[{'backendRefs':[{'name':'web','port':80}]}]}"
#define FILTER(fields) "{'rules':[{'filters':[{" fields "}]}]}"
#define ACROSS "{'rules':[{'backendRefs':[{'namespace':'shop','name':'web','port':80}]}]}"

static const struct resource old_tls_routes = {GATEWAY_GROUP "/v1alpha2", "TLSRoute", "tlsroutes",
                                               true};
static const char *lacking; /* the start of the paths that the host does not serve */

/* The simulated servers hold each object in every version. */
static void lack_paths(struct world_request *request)
{
    if (request->side == HOST && text_starts(request->path, lacking))
        request->status = 404;
}

static void begin(uint64_t seed, const char *lacks)
{
    sync_begin(seed, J("{" GRANTS "}"));
    lacking = scratch_printf("/apis/" GATEWAY_GROUP "/%s", lacks);
    world.hook = lack_paths;
    world_restart();
    world_settle();
    world_take_writes();
}

static json_t *put(const struct resource *resource, const char *changes)
{
    sync_put(resource, "x",
             js_dump(json_pack("{so}", "spec", js_merge_patch(J(PLAIN), J("%s", changes)))));
    world_settle();
    return sync_copy(resource, "x");
}

static json_t *in_status(const char *pattern)
{
    return js_select(js_get(world_get(TENANT, &RES_HTTP_ROUTES, "ns/x"), "status"), pattern);
}

static const char *backend_on_host(void)
{
    const json_t *copy = sync_copy(&RES_HTTP_ROUTES, "x");

    return js_str(json_array_get(js_select(copy, "spec.rules[].backendRefs[].name"), 0), "");
}

static void what_could_reach_others_is_refused(void **state UNUSED)
{
    static const struct {
        const char *changes, *field;
    } rows[] = {
        {"{'parentRefs':[{'namespace':'gw','name':'private'}]}", "spec.parentRefs"},
        {"{'parentRefs':[{'name':'public'}]}", "spec.parentRefs"},
        {"{'parentRefs':[7]}", "spec.parentRefs"},
        {"{'hostnames':null}", "spec.hostnames[]"},
        {"{'hostnames':[]}", "spec.hostnames[]"},
        {"{'hostnames':'a.b.test'}", "spec.hostnames[]"},
        {"{'hostnames':['*.test']}", "spec.hostnames[]"},
        {"{'hostnames':['a.b.test','b.test']}", "spec.hostnames[]"},
        {"{'rules':[{'backendRefs':[{'kind':'TraefikService','name':'api@internal'}]}]}",
         "spec.rules[].backendRefs[].kind"},
        {"{'rules':[{'backendRefs':[{'group':'a.test','name':'a'}]}]}",
         "spec.rules[].backendRefs[].kind"},
        {FILTER("'extensionRef':{'group':'traefik.io','kind':'Middleware','name':'a'}"),
         "spec.rules[].filters[].extensionRef"},
        {FILTER("'future':{}"), "spec.rules[].filters[].future"},
        {"{'rules':[{'matches':[{'headers':[{'name':'a','value':'`'}]}]}]}",
         "spec.rules[].matches"},
        {"{'futureRef':{}}", "spec.futureRef"},
    };
    const struct resource *resources[] = {&RES_HTTP_ROUTES, &RES_GRPC_ROUTES, &RES_TLS_ROUTES};

    begin(0, "v1alpha2");
    for (size_t i = 0; i < COUNT(rows) * COUNT(resources); i++) {
        const struct resource *resource = resources[i % COUNT(resources)];
        const char *changes = rows[i / COUNT(resources)].changes;

        assert_non_null(put(resource, "{}"));
        assert_null(put(resource, changes));
        expect_contains(changes, world_take_events(),
                        scratch_printf("Forbidden: %s: ", rows[i / COUNT(resources)].field));
        expect_json(
            changes,
            js_select(world_get(TENANT, resource, "ns/x"), "status.parents[].conditions[].status"),
            "['False']");
        world_delete(TENANT, resource, "ns/x", 0);
    }
    put(&RES_HTTP_ROUTES, rows[0].changes);
    world_expect_quiet("refused");
    world_end();
}

static void every_reference_gets_the_hosts_name(void **state UNUSED)
{
    const char *filters = "[{'requestMirror':{'backendRef':{'name':'web','namespace':'ns'}}},"
                          "{'externalAuth':{'backendRef':{'name':'web'}}},"
                          "{'extensionRef':{'group':'a.test','kind':'Filter','name':'web'}}]";
    const char *rules = scratch_printf(
        "[{'filters':%s,'backendRefs':[{'name':'web','filters':%s},'junk']}]", filters, filters);

    sync_begin(0, J("{" GRANTS
                    ",'toHost':{'customResources':[{'apiVersion':'a.test/v1','kind':'Filter'}]}}"));

    const json_t *copy =
        put(&RES_HTTP_ROUTES,
            scratch_printf("{'rules':%s,'useDefaultGateways':'All','parentRefs':[" PUBLIC
                           ",{'name':'other'},"
                           "{'group':'','kind':'Service','name':'web'}]}",
                           rules));
    const char *on_host = text_replace(text_replace(rules, ",'namespace':'ns'", ""), "web",
                                       key_name(sync_host_key("web")));
    expect_json(
        "spec", js_get(copy, "spec"),
        scratch_printf("{'hostnames':['a.b.test'],'parentRefs':[" PUBLIC "],'rules':%s}", on_host));
    expect_contains("event", world_take_events(), "Narrowed: there is no Gateway ns/other");
    world_expect_quiet("translated");
    world_end();
}

static void a_backend_elsewhere_needs_a_reference_grant(void **state UNUSED)
{
    static const struct {
        const char *namespace, *from_kind, *from_namespace, *to;
        bool allows;
    } rows[] = {
        {"shop", "HTTPRoute", "ns", "'kind':'Service'", true},
        {"shop", "HTTPRoute", "ns", "'kind':'Service','name':'web'", true},
        {"shop", "HTTPRoute", "ns", "'kind':'Service','name':'db'"},
        {"shop", "HTTPRoute", "ns", "'kind':'Secret'"},
        {"shop", "HTTPRoute", "other", "'kind':'Service'"},
        {"shop", "GRPCRoute", "ns", "'kind':'Service'"},
        {"ns", "HTTPRoute", "ns", "'kind':'Service'"},
    };

    begin(0, "v1alpha2");
    put(&RES_HTTP_ROUTES, ACROSS);
    for (size_t i = 0; i < COUNT(rows); i++) {
        world_put(TENANT, &RES_REFERENCE_GRANTS,
                  J("{'metadata':{'namespace':'%s','name':'g'},'spec':{'to':[{'group':'',%s}],"
                    "'from':[{'group':'" GATEWAY_GROUP "','kind':'%s','namespace':'%s'}]}}",
                    rows[i].namespace, rows[i].to, rows[i].from_kind, rows[i].from_namespace));
        world_settle();
        assert_int_equal(text_eq(backend_on_host(), names_host("blue", "shop", "web")),
                         rows[i].allows);
        world_delete(TENANT, &RES_REFERENCE_GRANTS, key_join(rows[i].namespace, "g"), 0);
        world_settle();
        assert_true(text_starts(backend_on_host(), "not-permitted-web-shop-"));
    }
    world_end();
}

static void status_comes_back_beside_that_of_the_tenants_own_gateway(void **state UNUSED)
{
    EACH_SEED (seed, 0, 3) {
        begin(seed, "v1alpha2");
        sync_put(&RES_GATEWAYS, "own", "{'spec':{}}");
        assert_null(put(&RES_HTTP_ROUTES, "{'parentRefs':[{'name':'own'}]}"));
        expect_json("own", in_status("parents[]"), "[]");
        world_patch(
            TENANT, &RES_HTTP_ROUTES, "ns/x",
            J("{'spec':{'parentRefs':[{'name':'own'}," PUBLIC "]},"
              "'status':{'parents':[{'parentRef':{'name':'own'},'controllerName':'own'}]}}"));
        world_run_for(MINUTE);
        world_patch(
            HOST, &RES_HTTP_ROUTES, sync_host_key("x"),
            J("{'status':{'parents':[{'controllerName':'host','parentRef':{'kind':'Gateway',"
              "'namespace':'gw','name':'public'},'conditions':[{'type':'ResolvedRefs',"
              "'status':'False','observedGeneration':1,'message':'no %s'}]}]}}",
              sync_host_key("web")));
        world_run_for(MINUTE);
        expect_json("both", in_status("parents[]"),
                    "[{'parentRef':{'name':'own'},'controllerName':'own'},"
                    "{'parentRef':" PUBLIC
                    ",'controllerName':'host','conditions':[{'status':'False',"
                    "'type':'ResolvedRefs','observedGeneration':2,'message':'no ns/web'}]}]");
        world_expect_quiet("status");
        world_end();
    }
}

static void
the_tenant_gets_the_granted_gateway_and_every_version_of_a_definition(void **state UNUSED)
{
    const char *name = "httproutes." GATEWAY_GROUP;

    begin(0, "v1alpha2");
    world_put(HOST, &RES_CRDS,
              J("{'metadata':{'name':'%s'},'spec':{'versions':[{'name':'v1'},{'name':'v1beta1'}]}}",
                name));
    world_put(
        HOST, &RES_GATEWAYS,
        J("{'metadata':" PUBLIC ",'spec':{'gatewayClassName':'c','infrastructure':{'a':1}}}"));
    world_put(HOST, &RES_GATEWAYS, J("{'metadata':{'namespace':'gw','name':'private'},'spec':{}}"));
    world_settle();
    expect_json("shown", js_select(world_list(TENANT, &RES_GATEWAYS), "[].spec"),
                "[{'gatewayClassName':'c'}]");
    expect_json("versions", js_select(world_get(TENANT, &RES_CRDS, name), "spec.versions[].name"),
                "['v1','v1beta1']");
    assert_non_null(put(&RES_HTTP_ROUTES, "{}"));
    world_expect_quiet("shown");
    world_end();
}

static void any_version_on_the_host_or_none_will_do(void **state UNUSED)
{
    static const struct {
        const char *lacks;
        const struct resource *copied_as;
    } rows[] = {{"v1alpha2", &RES_TLS_ROUTES},
                {"nothing", &RES_TLS_ROUTES},
                {"v1/", &old_tls_routes},
                {""}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, rows[i].lacks);
        expect_text(rows[i].lacks, js_str(put(&RES_TLS_ROUTES, "{}"), "apiVersion"),
                    rows[i].copied_as ? rows[i].copied_as->api_version : "");
        expect_text("writes", sync_take_writes(),
                    rows[i].copied_as ? "POST host tlsroutes x-ns" : "");
        assert_int_equal(text_starts(world_take_events(), "NotOnHost"), !rows[i].copied_as);
        world_expect_quiet(rows[i].lacks);
        assert_true(world_is_idle());
        world_end();
    }
}

static void without_a_grant_copies_go_and_then_nothing_is_watched(void **state UNUSED)
{
    begin(0, "v1alpha2");
    assert_non_null(put(&RES_HTTP_ROUTES, "{}"));
    json_array_clear(js_get(syncer.config, "isolation.gateways"));
    world_restart();
    world_settle();
    assert_null(sync_copy(&RES_HTTP_ROUTES, "x"));
    world_restart();
    world_settle();
    MAP_EACH (slot, &world.host->caches)
        assert_null(strstr(slot->key, GATEWAY_GROUP));
    world_expect_quiet("off");
    world_end();
}

static void a_rule_in_the_configuration_comes_first(void **state UNUSED)
{
    const char *gateways[] = {"[]", "['gw/other']"};

    for (size_t i = 0; i < COUNT(gateways); i++) {
        sync_begin(
            0, J("{'isolation':{'gateways':%s,'hostnames':['*']},'toHost':{'customResources':"
                 "[{'apiVersion':'" GATEWAY_GROUP "/v1','kind':'HTTPRoute','verbatim':['spec']}]}}",
                 gateways[i]));
        expect_json("verbatim", js_get(put(&RES_HTTP_ROUTES, "{}"), "spec"), PLAIN);
        world_expect_quiet("custom");
        world_end();
    }
}

static void the_fence_opens_a_backends_port(void **state UNUSED)
{
    const char *ports = "[].spec.ingress[].ports[].port";

    begin(0, "v1alpha2");
    sync_put(
        &RES_SERVICES, "web",
        "{'spec':{'selector':{'a':'b'},'clusterIP':'None','ports':[{'protocol':'TCP','port':80,"
        "'targetPort':8080},{'protocol':'TCP','port':81,'targetPort':8081}]}}");
    put(&RES_HTTP_ROUTES, "{}");
    expect_json("open", js_select(world_list(HOST, &RES_NETWORK_POLICIES), ports), "[8080]");
    put(&RES_HTTP_ROUTES, "{'hostnames':['a.test']}");
    expect_json("shut", js_select(world_list(HOST, &RES_NETWORK_POLICIES), ports), "[]");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(what_could_reach_others_is_refused),
        TEST(every_reference_gets_the_hosts_name),
        TEST(a_backend_elsewhere_needs_a_reference_grant),
        TEST(status_comes_back_beside_that_of_the_tenants_own_gateway),
        TEST(the_tenant_gets_the_granted_gateway_and_every_version_of_a_definition),
        TEST(any_version_on_the_host_or_none_will_do),
        TEST(without_a_grant_copies_go_and_then_nothing_is_watched),
        TEST(a_rule_in_the_configuration_comes_first),
        TEST(the_fence_opens_a_backends_port),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
