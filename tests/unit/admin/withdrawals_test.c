/* A tenant's move to another image waits while the defaults would withdraw something. */
#include "model/nginx_limits.h"
#include "support/fleet_fixture.h"
#include "sync/kinds.h"

#define ROUTES                                                                                     \
    "'toHost':{'customResources':[{'apiVersion':'gateway.networking.k8s.io/v1',"                   \
    "'kind':'HTTPRoute'}]}"
#define TEN(text) text text text text text text text text text text
#define KILOBYTE TEN(TEN(TEN("a")))
#define ANNOTATED(key, value) "{'metadata':{'annotations':{'" key "':'" value "'}}}"

static const struct resource RES_ROUTES = {"gateway.networking.k8s.io/v1", "HTTPRoute",
                                           "httproutes", true};

static void put_copy(const struct resource *resource, const char *name, const char *fields)
{
    json_t *copy = js_merge_patch(obj_new(resource, home(), names_host("blue", "shop", name)),
                                  J("%s", fields));

    obj_set_label(copy, LABEL_TENANT, "blue");
    obj_set_annotation(copy, ANNOTATION_NAMESPACE, "shop");
    obj_set_annotation(copy, ANNOTATION_NAME, name);
    world_put(TENANT, resource, copy);
}

static void begin_with(const char *config)
{
    begin(0, "{'image':'sublet:1','config':{'isolation':{'hostnames':['*.blue.test']}}}", "*");
    put(scratch_printf("{'config':{%s}}", config ? config : ""));
    world_put(TENANT, &RES_STORAGE_CLASSES,
              J("{'metadata':{'name':'fast'},'provisioner':'a.test'}"));
    world_put(TENANT, &RES_STORAGE_CLASSES,
              J("{'metadata':{'name':'local'},'provisioner':'kubernetes.io/no-provisioner'}"));
    world_patch(TENANT, &RES_CLAIMS, key_join(home(), OWN_NAME),
                J("{'spec':{'storageClassName':'standard'}}"));
}

static void each_loss_is_named_with_the_setting_that_ends_the_wait(void **state UNUSED)
{
    static const struct {
        const struct resource *resource;
        const char *fields, *said, *keep, *config;
    } rows[] = {
        {&RES_INGRESSES, "{'spec':{'rules':[{'host':'a.blue.test'}]}}"},
        {&RES_INGRESSES, "{'spec':{'rules':[{'host':'a.test'}]}}",
         "Ingress shop/x: it loses the host name a.test; keep that with \"a.test\" in "
         "config.isolation.hostnames",
         "{'isolation':{'hostnames':['a.test']}}"},
        {&RES_INGRESSES, "{'spec':{'defaultBackend':{}}}", "\"*\" in config.isolation.hostnames",
         "{'isolation':{'hostnames':['*']}}"},
        {&RES_INGRESSES, ANNOTATED(NGINX_PREFIX "server-alias", "a.blue.test, b.test"),
         "name b.test", "{'isolation':{'hostnames':['*.test']}}"},
        {&RES_ROUTES, "{'spec':{'hostnames':['a.test']}}", "HTTPRoute shop/x: it loses",
         "{'isolation':{'hostnames':['a.test']}}", ROUTES},
        {&RES_INGRESSES, ANNOTATED(NGINX_PREFIX "proxy-read-timeout", "600")},
        {&RES_INGRESSES, ANNOTATED(NGINX_PREFIX "proxy-read-timeout", "86400"),
         "86400 becomes 3600; keep that with config.isolation.ingress.maxTimeout: 0",
         "{'isolation':{'ingress':{'maxTimeout':0}}}"},
        {&RES_DISRUPTION_BUDGETS, "{'spec':{'minAvailable':1},'status':{'expectedPods':2}}"},
        {&RES_DISRUPTION_BUDGETS, "{'spec':{'minAvailable':2},'status':{'expectedPods':2}}",
         "config.isolation.drains.blockingBudgets: true",
         "{'isolation':{'drains':{'blockingBudgets':true,'maxHold':0}}}"},
        {&RES_PODS, "{'spec':{'terminationGracePeriodSeconds':3600}}"},
        {&RES_PODS, "{'spec':{'terminationGracePeriodSeconds':3601}}",
         "config.isolation.drains.maxGracePeriod: 0",
         "{'isolation':{'drains':{'maxGracePeriod':0}}}"},
        {&RES_CLAIMS, "{'spec':{'storageClassName':'standard'}}"},
        {&RES_CLAIMS, "{'spec':{'storageClassName':''}}", "\"\" in config.isolation.storageClasses",
         "{'isolation':{'storageClasses':['*','']}}"},
        {&RES_CLAIMS, "{'spec':{'storageClassName':'local'}}", "\"local\" in config.isolation",
         "{'isolation':{'storageClasses':['*','local']}}"},
        {&RES_CLAIMS, "{'spec':{'storageClassName':'fast'}}"},
        {&RES_CLAIMS, "{'spec':{'storageClassName':'unknown'}}", "\"unknown\" in config.isolation",
         "{'isolation':{'storageClasses':['*','unknown']}}"},
        {&RES_ROUTES, "{'spec':{'hostnames':['a.blue.test'],'secretName':'s'}}",
         "as spec.secretName is not listed",
         "{'toHost':{'customResources':[{'apiVersion':'gateway.networking.k8s.io/v1',"
         "'kind':'HTTPRoute','verbatim':['spec.secretName']}]}}",
         ROUTES},
        {&RES_NETWORK_POLICIES, "{}", "config.sync.networkPolicies: true",
         "{'sync':{'networkPolicies':true}}", "'sync':{'networkPolicies':false}"},
        {&RES_CLAIMS, "{'spec':{}}", .config = "'sync':{'claims':false}"},
        {&RES_SECRETS, "{'data':{'a':'" KILOBYTE "'}}",
         .config = "'isolation':{'copies':{'bytes':'64Ki'}}"},
        {&RES_SECRETS, "{'data':{'a':'" KILOBYTE "'}}", "config.isolation.copies.bytes: 0",
         "{'isolation':{'copies':{'bytes':0}}}", "'isolation':{'copies':{'bytes':'1Ki'}}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        SCRATCH;

        begin_with(rows[i].config);
        put_copy(rows[i].resource, "x", rows[i].fields);
        change("{'image':'sublet:2'}");
        if (rows[i].said) {
            expect_state(rows[i].fields, "Error UpgradeHeld");
            expect_state(rows[i].fields, rows[i].said);
            expect_text(rows[i].fields, sublet_image(), "sublet:1");
            change(scratch_printf("{'config':%s}", rows[i].keep));
        }
        expect_text(rows[i].fields, sublet_image(), "sublet:2");
        world_end();
    }
}

static void the_wait_is_quiet_and_ends_with_its_cause_or_by_force(void **state UNUSED)
{
    begin_with("'isolation':{'copies':{'ingresses':1}}");
    put_copy(&RES_INGRESSES, "x", "{}");
    put_copy(&RES_INGRESSES, "y", "{}");
    change("{'image':'sublet:2'}");
    expect_state("held", "ingresses: the host has 2, and past 1");
    world_expect_quiet("held");
    world_delete(TENANT, &RES_INGRESSES, key_join(home(), names_host("blue", "shop", "y")), 0);
    world_run_for(2 * MINUTE);
    expect_text("fewer", sublet_image(), "sublet:2");

    put_copy(&RES_INGRESSES, "y", "{}");
    world_patch(TENANT, &RES_VIRTUAL_CLUSTERS, VC,
                J("{'metadata':{'annotations':{'sublet.dev/force':'sublet:3'}}}"));
    change("{'image':'sublet:3'}");
    expect_text("forced", sublet_image(), "sublet:3");
    change("{'image':'sublet:4'}");
    expect_state("only for that image", "UpgradeHeld");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_loss_is_named_with_the_setting_that_ends_the_wait),
        TEST(the_wait_is_quiet_and_ends_with_its_cause_or_by_force),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
