/* The manager deletes a tenant's namespace only if nothing of others' would go with it. */
#include "support/fleet_fixture.h"

#include <string.h>

static const struct resource WIDGETS = {"example.com/v1", "Widget", "widgets", true};
static const struct resource *const served[] = {
    &RES_CONFIG_MAPS, &RES_SECRETS, &RES_SERVICE_ACCOUNTS, &RES_EVENTS, &RES_PODS,
    &RES_LEASES,      &WIDGETS,
};
static int widgets_status;

static void serve_discovery(struct world_request *request)
{
    json_t *reply = J("{'resources':[]}");

    for (size_t i = 0; i < COUNT(served); i++)
        if (text_eq(request->path, resource_group_path(served[i]->api_version)))
            js_append(reply, "resources",
                      J("{'name':'%s','kind':'%s','namespaced':true,'verbs':['delete','list']}",
                        served[i]->plural, served[i]->kind));
    if (text_eq(request->path, "/apis"))
        reply = J("{'groups':[{'versions':[{'groupVersion':'example.com/v1'},{'groupVersion':"
                  "'coordination.k8s.io/v1'},{'groupVersion':'metrics.k8s.io/v1beta1'}]}]}");
    if (js_len(reply, "resources") || js_len(reply, "groups")) {
        request->status = 200;
        request->reply = reply;
    } else if (text_starts(request->path, "/apis/metrics.k8s.io")) {
        request->status = 503;
    } else if (text_eq(request->plural, "widgets")) {
        request->status = widgets_status;
        request->message = "no answer";
    }
}

static void begin_with_discovery(uint64_t seed)
{
    begin(seed, "{}", NULL);
    world.hook = serve_discovery;
    widgets_status = 0;
}

static void put_in(const char *namespace, const struct resource *resource, const char *metadata)
{
    world_put(TENANT, resource, J("{'metadata':{'namespace':'%s',%s}}", namespace, metadata));
}

static void only_others_objects_keep_the_namespace(void **state UNUSED)
{
#define OWNED_BY(version, kind)                                                                    \
    "'name':'x','ownerReferences':[{'apiVersion':'" version "','kind':'" kind "','name':'o'}]"
    static const struct {
        const struct resource *resource;
        const char *metadata, *named;
    } rows[] = {
        {&WIDGETS, "'name':'x'", "Widget x"},
        {&RES_SECRETS, "'name':'db-0123456789abcdef'", "Secret db-"},
        {&RES_SERVICE_ACCOUNTS, "'name':'deploy'", "ServiceAccount deploy"},
        {&RES_CONFIG_MAPS, "'name':'x','labels':{'sublet.dev/tenant':'green'}", "ConfigMap x"},
        {&RES_CONFIG_MAPS, OWNED_BY("example.com/v1", "ClusterWidget"), "ConfigMap x"},
        {&RES_LEASES, "'name':'sublet.blue2'", "Lease sublet.blue2"},
        {&WIDGETS, "'name':'x','labels':{'sublet.dev/tenant':'blue'}"},
        {&RES_CONFIG_MAPS, OWNED_BY("example.com/v1", "Widget")},
        {&RES_CONFIG_MAPS, "'name':'kube-root-ca.crt'"},
        {&RES_CONFIG_MAPS, "'name':'everywhere'"},
        {&RES_SERVICE_ACCOUNTS, "'name':'default'"},
        {&RES_EVENTS, "'name':'x'"},
        {&RES_LEASES, "'name':'sublet.blue'"},
        {&RES_LEASES, "'name':'sublet.blue.replica-a'"},
        {&RES_SECRETS, "'name':'x','labels':{'sublet.dev/keys-of':'blue'}"},
        {&RES_SECRETS, "'name':'tls-shop-abcdefghijklmnop','annotations':{"
                       "'cert-manager.io/certificate-name':'c'}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        SCRATCH;

        begin_with_discovery(i % 3);
        put_in("kube-node-lease", &RES_CONFIG_MAPS, "'name':'everywhere'");
        put("{}");
        world_run_for(MINUTE);
        put_in(home(), rows[i].resource, rows[i].metadata);
        delete_cluster();
        world_run_for(6 * MINUTE);
        assert_null(cluster());
        expect_text(rows[i].metadata, count(&RES_NAMESPACES) ? "stays" : "goes",
                    rows[i].named ? "stays" : "goes");
        if (rows[i].named) {
            expect_contains("why", world_take_events(), rows[i].named);
            assert_int_equal(count(&RES_STATEFUL_SETS) + count(&RES_CLAIMS), 0);
        }
        world_end();
    }
}

static void a_namespace_that_cannot_be_read_stays(void **state UNUSED)
{
    static const struct {
        int status;
        int64_t lasts;
        size_t namespaces;
    } rows[] = {{403, MINUTE, 1}, {503, MINUTE, 0}, {503, 10 * MINUTE, 1}, {404, MINUTE, 0}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_with_discovery(0);
        put("{}");
        widgets_status = rows[i].status;
        delete_cluster();
        world_run_for(rows[i].lasts);
        widgets_status = 0;
        world_run_for(MINUTE);
        assert_null(cluster());
        assert_int_equal(count(&RES_NAMESPACES), rows[i].namespaces);
        world_end();
    }
}

static void put_expiring(const char *given)
{
    begin_with_discovery(0);
    world_put(TENANT, &RES_NAMESPACES,
              J("{'metadata':{'name':'blue','annotations':{'" ANNOTATION_MADE_FOR "':'blue'}}}"));
    put_tenant("blue", given);
    put_workload(&RES_CLAIMS, "blue");
}

static void expiry_leaves_others_objects(void **state UNUSED)
{
    put_expiring("{'ttl':'1m'}");
    put_in("blue", &WIDGETS, "'name':'x'");
    world_run_for(2 * MINUTE);
    assert_int_equal(count(&RES_NAMESPACES), 1);
    assert_int_equal(count(&RES_STATEFUL_SETS) + count(&RES_CLAIMS), 0);
    expect_contains("why", world_take_events(), "NamespaceKept");
    world_expect_quiet("expired");
    world_end();
}

static void expiry_retains_the_claims_of_replicas(void **state UNUSED)
{
    put_expiring("{'ttl':'1m','deletionPolicy':'Retain','replicas':3,"
                 "'etcd':{'servers':['http://a']}}");
    world_run_for(2 * MINUTE);
    assert_int_equal(count(&RES_STATEFUL_SETS), 0);
    assert_int_equal(count(&RES_NAMESPACES), 1);
    assert_int_equal(count(&RES_CLAIMS), 1);
    world_end();
}

static const char *refused_method;
static int refused_status, refusals;

static void refuse_services(struct world_request *request)
{
    if (text_eq(request->plural, "services") && text_eq(request->method, refused_method) &&
        strstr(request->path, "/namespaces/")) {
        request->status = refused_status;
        request->message = "not now";
        refusals++;
    }
}

static void a_refusal_is_shown_and_tried_again_slowly(void **state UNUSED)
{
    static const struct {
        const char *method;
        int status;
    } rows[] = {{"DELETE", 403}, {"DELETE", 500}, {"GET", 500}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, "{}", NULL);
        put("{}");
        put_workload(&RES_SERVICES, home());
        refused_method = rows[i].method;
        refused_status = rows[i].status;
        refusals = 0;
        world.hook = refuse_services;
        delete_cluster();
        world_run_for(2 * MINUTE);
        expect_state(rows[i].method, "Deleting HostRefused: cannot ");
        expect_state(rows[i].method, "not now");
        assert_in_range(refusals, 2, 15);
        world.hook = NULL;
        world_run_for(MINUTE);
        assert_null(cluster());
        world_end();
    }
}

static void what_may_not_be_listed_is_left_to_the_host(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{}");
    refused_method = "GET";
    refused_status = 403;
    world.hook = refuse_services;
    delete_cluster();
    assert_null(cluster());
    world_end();
}

/* The first page stays, as objects with a finalizer do. */
static void serve_pages(struct world_request *request)
{
    if (text_eq(request->plural, "services") && text_ends(request->query, "&continue=")) {
        request->status = 200;
        request->reply = J("{'metadata':{'continue':'next'},'items':[{'metadata':{'name':'held',"
                           "'deletionTimestamp':'" WORLD_EPOCH "'}}]}");
    }
}

static void every_page_of_copies_is_removed(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{}");
    put_workload(&RES_SERVICES, home());
    world.hook = serve_pages;
    delete_cluster();
    assert_null(world_get(TENANT, &RES_SERVICES, key_join(home(), "w")));
    expect_state("held", "Deleting Deleting: waiting for Service held");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_others_objects_keep_the_namespace),
        TEST(a_namespace_that_cannot_be_read_stays),
        TEST(a_refusal_is_shown_and_tried_again_slowly),
        TEST(what_may_not_be_listed_is_left_to_the_host),
        TEST(every_page_of_copies_is_removed),
        TEST(expiry_leaves_others_objects),
        TEST(expiry_retains_the_claims_of_replicas),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
