/* No name reaches the host's controllers without a grant, and no reference without a rule. */
#include "model/nginx_limits.h"
#include "model/unlisted.h"
#include "support/sync_fixture.h"
#include "sync/kinds.h"

#define KINDS                                                                                      \
    "'toHost':{'customResources':["                                                                \
    "{'apiVersion':'gateway.networking.k8s.io/v1','kind':'HTTPRoute','definition':'tenant'},"      \
    "{'apiVersion':'a.test/v1','kind':'Database','definition':'tenant','hostnames':['spec.at']}]}"

static const struct resource routes = {"gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes",
                                       true};
static const struct resource databases = {"a.test/v1", "Database", "databases", true};

static void begin(const char *granted)
{
    sync_begin(0, granted ? J("{" KINDS ",'isolation':{'hostnames':[%s]}}", granted)
                          : J("{" KINDS "}"));
}

static json_t *put(const struct resource *resource, const char *fields)
{
    sync_put(resource, "x", fields);
    world_settle();
    return sync_copy(resource, "x");
}

static void only_granted_names_reach_the_host(void **state UNUSED)
{
    static const struct {
        const char *granted;
        const struct resource *resource;
        const char *spec;
        const char *refused; /* the field */
    } rows[] = {
        {NULL, &RES_INGRESSES, "{'rules':[{'host':'a.test'}]}", "spec.rules[0].host"},
        {NULL, &RES_INGRESSES, "{'rules':[{'host':'*.a.test'}]}", "spec.rules[0].host"},
        {NULL, &RES_INGRESSES, "{'rules':[{}]}", "spec.rules[0].host"},
        {NULL, &RES_INGRESSES, "{'defaultBackend':{}}", "spec.defaultBackend"},
        {NULL, &routes, "{'hostnames':['a.test']}", "spec.hostnames[]"},
        {NULL, &routes, "{}", "spec.hostnames[]"},
        {"''", &RES_INGRESSES, "{'rules':[{}]}", "spec.rules[0].host"},
        {"'*.b.test'", &RES_INGRESSES, "{'rules':[{'host':'*.test'}]}", "spec.rules[0].host"},
        {"'*.b.test'", &RES_INGRESSES, "{'rules':[{'host':'ab.test'}]}", "spec.rules[0].host"},
        {"'*.b.test'", &RES_INGRESSES, "{'tls':[{'hosts':['b.test']}]}", "spec.tls[0].hosts[0]"},
        {"'*.b.test'", &RES_INGRESSES, "{'rules':[{'host':'a.b.test'},{'host':'*.b.test'}]}"},
        {"'*.b.test'", &routes, "{'hostnames':['a.b.test']}"},
        {"'*'", &RES_INGRESSES, "{'defaultBackend':{}}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(rows[i].granted);

        bool is_copied = put(rows[i].resource, scratch_printf("{'spec':%s}", rows[i].spec));
        const char *events = world_take_events();
        expect_text(rows[i].spec, is_copied ? NULL : "refused", rows[i].refused ? "refused" : NULL);
        if (rows[i].refused) {
            expect_contains(rows[i].spec, events, scratch_printf("Forbidden: %s", rows[i].refused));
            expect_contains(rows[i].spec, events, "isolation.hostnames");
        }
        world_expect_quiet(rows[i].spec);
        world_end();
    }
}

static void the_www_redirect_needs_the_other_name_too(void **state UNUSED)
{
    const char *key = NGINX_PREFIX "from-to-www-redirect";
    const char *form =
        "{'metadata':{'annotations':{'" NGINX_PREFIX "from-to-www-redirect':'true'}},"
        "'spec':{'rules':[{'host':'HOST'}]}}";

    begin("'*.b.test'");
    assert_non_null(
        obj_annotation(put(&RES_INGRESSES, text_replace(form, "HOST", "a.b.test")), key));
    assert_null(obj_annotation(put(&RES_INGRESSES, text_replace(form, "HOST", "www.b.test")), key));
    expect_contains("event", world_take_events(), "b.test is not in isolation.hostnames");
    world_end();
}

static void a_copy_that_loses_its_grant_goes_unless_it_may_hold_data(void **state UNUSED)
{
    begin("'a.test'");
    assert_non_null(put(&RES_INGRESSES, "{'spec':{'rules':[{'host':'a.test'}]}}"));
    assert_non_null(put(&routes, "{'spec':{'hostnames':['a.test']}}"));
    assert_non_null(put(&databases, "{'spec':{'at':'a.test'}}"));
    json_array_clear(js_get(syncer.config, "isolation.hostnames"));
    world_restart();
    world_settle();
    assert_null(sync_copy(&RES_INGRESSES, "x"));
    assert_null(sync_copy(&routes, "x"));
    assert_non_null(sync_copy(&databases, "x"));
    world_expect_quiet("withdrawn");
    world_end();
}

static void a_reference_that_no_rule_lists_is_found(void **state UNUSED)
{
    static const struct {
        const char *rules, *spec, *want;
    } rows[] = {
        {"{}", "{'size':1,'name':'a','users':[{'name':'b'}],'labels':{'namespace':'c'}}"},
        {"{}", "{'secretName':''}"},
        {"{}", "{'tls':{'secretName':'admin-kubeconfig'}}", "spec.tls.secretName"},
        {"{}", "{'env':[{'secretKeyRef':{'name':'a'}}]}", "spec.env[].secretKeyRef.name"},
        {"{}", "{'imagePullSecrets':[{'name':'a'}]}", "spec.imagePullSecrets[].name"},
        {"{}", "{'serviceAccountName':'sublet'}", "spec.serviceAccountName"},
        {"{}", "{'targetNamespace':'kube-system'}", "spec.targetNamespace"},
        {"{}", "{'namespaceSelector':{}}", "spec.namespaceSelector"},
        {"{'names':['spec.toRef.name']}", "{'toRef':{'name':'a','namespace':'ns'}}"},
        {"{'secrets':['spec.secretName']}", "{'secretName':'a'}"},
        {"{'verbatim':['spec.vault']}", "{'vault':{'namespace':'a'}}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(
            rows[i].spec,
            unlisted_reference(J("%s", rows[i].rules),
                               J("{'metadata':{'namespace':'ns'},'spec':%s}", rows[i].spec)),
            rows[i].want);
    begin("'*'");
    assert_null(put(&databases, "{'spec':{'secretName':'admin-kubeconfig'}}"));
    expect_contains("event", world_take_events(), "Forbidden: spec.secretName");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_granted_names_reach_the_host),
        TEST(the_www_redirect_needs_the_other_name_too),
        TEST(a_copy_that_loses_its_grant_goes_unless_it_may_hold_data),
        TEST(a_reference_that_no_rule_lists_is_found),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
