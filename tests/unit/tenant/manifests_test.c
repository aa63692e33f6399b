/* Reading a tenant's manifests, and applying them. */
#include "config/manifests.h"
#include "support/world.h"
#include "tenant/manifests/applier.h"

#include <string.h>

#define MAP(name) "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " name "}\n"
#define WIDGET "apiVersion: a.test/v1\nkind: Widget\nmetadata: {name: w}\nspec: {size: 1}\n"
#define CRD                                                                                        \
    "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: w}\n"

static const struct resource WIDGETS = {"a.test/v1", "Widget", "widgets", true};

static const json_t *manifests;
static bool has_started;
static char verdict[768];
static const char *refused; /* the name of an object that the server refuses */
static int refusal;

static void on_started(void *arg UNUSED)
{
    has_started = true;
}

static void on_verdict(void *arg UNUSED, const char *problem)
{
    snprintf(verdict, sizeof verdict, "%s", problem ? problem : "applied");
}

static void start(void)
{
    applier_start(world.executor, world.tenant, manifests,
                  (struct applier_listener){on_started, on_verdict});
}

static json_t *served(const struct resource *resource)
{
    return J("{'name':'%s','kind':'%s','namespaced':%s,'verbs':['watch']}", resource->plural,
             resource->kind, resource->namespaced ? "true" : "false");
}

static void play_server(struct world_request *request)
{
    const struct resource *const kinds[] = {&RES_CONFIG_MAPS, &RES_NAMESPACES, &RES_CRDS, &WIDGETS};

    if (request->object && text_eq(key_name(request->key), refused)) {
        request->status = refusal;
        request->message = "not that one";
    }
    js_del(request->object, "spec.dropped");
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (!text_eq(request->path, resource_group_path(kinds[i]->api_version)))
            continue;
        request->status = kinds[i] != &WIDGETS || world_get(TENANT, &RES_CRDS, "w") ? 200 : 404;
        request->reply = request->reply ? request->reply : json_object();
        if (request->status == 200)
            js_append(request->reply, "resources", served(kinds[i]));
    }
}

static json_t *manifest(const char *content, const char *policy)
{
    return json_pack("{ss ss*}", "content", content, "policy", policy);
}

static void begin(uint64_t seed, json_t *given)
{
    manifests = given;
    has_started = false;
    verdict[0] = '\0';
    assert_null(manifests_check(given));
    world_begin(seed, start);
    world.hook = play_server;
}

static json_t *map(const char *name)
{
    return world_get(TENANT, &RES_CONFIG_MAPS, key_join("default", name));
}

static void test_yaml_is_read_as_people_save_it(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"---\n# a\n---\n" MAP("a") "---\n---\n" MAP("b") "...\n", "\"a\"}},{"},
        {"\xef\xbb\xbf"
         "apiVersion: v1\r\nkind: Secret\r\nmetadata:\r\n  name: a\r\n"
         "stringData: {k: v}\r\n",
         "[{\"apiVersion\":\"v1\",\"data\":{\"k\":\"dg==\"},\"kind\":\"Secret\",\"metadata\":{"},
        {"\t{\"kind\":\"List\",\"items\":[{\"apiVersion\":\"v1\",\"kind\":\"Pod\",\"status\":{},"
         "\"metadata\":{\"name\":\"a\",\"uid\":\"1\",\"creationTimestamp\":null}}]}",
         "[{\"apiVersion\":\"v1\",\"kind\":\"Pod\",\"metadata\":{\"name\":\"a\"}}]"},
        {"", "it holds no object"},
        {"app.yaml", "line 1: this is no object; give the file's content"},
        {MAP("a") "---\nkind: Pod\n", "line 4: the object needs apiVersion and kind"},
        {MAP("a") "data:\n\ta: b\n", "line 5: invalid YAML"},
        {MAP("''"), "needs a metadata.name"},
        {MAP("a/../b"), "needs a metadata.name"},
        {MAP("a, namespace: 7"), "metadata.namespace must be"},
        {MAP("a, labels: {v: 1.0}"), "must be text"},
        {"{apiVersion: 'v1?watch=1', kind: Pod, metadata: {name: a}}", "apiVersion must be"},
        {"{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}", "kubectl kustomize"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err;
        const json_t *objects = manifests_parse(rows[i][0], strlen(rows[i][0]), &err);

        expect_contains(rows[i][0], objects ? js_dump(objects) : err.text, rows[i][1]);
    }
}

static void test_manifests_are_checked_together(void **state UNUSED)
{
    char *large = memset(scratch_alloc(MANIFESTS_MAX_BYTES + 1), '#', MANIFESTS_MAX_BYTES);
    json_t *one = manifest(MAP("a"), NULL);

    expect_contains("name", manifests_check(json_pack("{so}", "a.b", one)), "the name \"a.b\"");
    expect_contains("size", manifests_check(json_pack("{so}", "a", manifest(large, NULL))),
                    "larger than 256 KiB");
    expect_contains("twins",
                    manifests_check(json_pack("{so so}", "x", one, "y",
                                              manifest(MAP("a") "data: {a: b}", NULL))),
                    "ConfigMap default/a is in x, and again in y");
    assert_int_equal(json_array_size(manifests_objects(json_pack("{so so}", "x", one, "y", one))),
                     1);
}

static void test_kept_objects_come_back_and_others_are_left_alone(void **state UNUSED)
{
    EACH_SEED (seed, 0, 15) {
        SCRATCH;

        refused = NULL;
        begin(seed, json_pack("{so so}", "a", manifest(WIDGET "---\n" MAP("once"), "Once"), "b",
                              manifest(MAP("kept") "data: {k: v, l: w}\n---\n" CRD, NULL)));
        world_put(TENANT, &RES_CONFIG_MAPS,
                  J("{'metadata':{'namespace':'default','name':'kept'},'data':{'own':'1'}}"));
        world_run_for(MINUTE);
        assert_true(has_started);
        expect_text("verdict", verdict, "applied");
        assert_non_null(world_get(TENANT, &WIDGETS, "default/w"));

        world_patch(TENANT, &WIDGETS, "default/w", J("{'spec':{'size':2}}"));
        world_delete(TENANT, &RES_CONFIG_MAPS, "default/once", 0);
        world_delete(TENANT, &RES_CRDS, "w", 0);
        world_patch(TENANT, &RES_CONFIG_MAPS, "default/kept", J("{'data':{'k':'x'}}"));
        world_run_for(MINUTE);
        expect_json("repaired", js_get(map("kept"), "data"), "{'k':'v','l':'w','own':'1'}");
        assert_non_null(world_get(TENANT, &RES_CRDS, "w"));

        manifests = json_pack("{so so}", "a", manifest(MAP("once") "data: {a: b}", "Once"), "b",
                              manifest(MAP("kept") "data: {k: new}", NULL));
        world_restart();
        world_run_for(MINUTE);
        expect_json("changed", js_get(map("kept"), "data"), "{'k':'new','own':'1'}");
        expect_json("left", js_get(world_get(TENANT, &WIDGETS, "default/w"), "spec.size"), "2");
        assert_null(map("once"));
        world_expect_quiet("applied");
        assert_true(world_is_idle());
        world_end();
    }
}

static void test_what_the_server_drops_is_not_sent_again(void **state UNUSED)
{
    refused = NULL;
    begin(0, json_pack("{so}", "a", manifest(CRD "spec: {a: b, dropped: false}", NULL)));
    world_expect_quiet("dropped");
    expect_text("verdict", verdict, "applied");
    world_end();
}

static void test_an_object_comes_back_after_a_fight(void **state UNUSED)
{
    refused = NULL;
    begin(0, json_pack("{so}", "a", manifest(MAP("kept") "data: {k: v}", NULL)));
    for (int i = 0; i < 10; i++) {
        world_run_for(SECOND);
        world_patch(TENANT, &RES_CONFIG_MAPS, "default/kept", J("{'data':{'k':'x'}}"));
    }
    world_settle();
    expect_json("it gives way", js_get(map("kept"), "data.k"), "'x'");
    world_run_for(10 * MINUTE);
    expect_json("for a while", js_get(map("kept"), "data.k"), "'v'");
    world_end();
}

static void test_a_problem_is_told_and_holds_up_nothing_else(void **state UNUSED)
{
    static const struct {
        const char *content;
        int status;
        const char *soon, *later;
    } rows[] = {
        {MAP("bad"), 422, "manifest a: ConfigMap default/bad: not that one", "not that one"},
        {MAP("bad"), 500, "", "not that one"},
        {WIDGET, 0, "manifest a: Widget w: the tenant has no such kind in a.test/v1", "no such"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        refused = "bad";
        refusal = rows[i].status;
        begin(0, json_pack("{so so}", "a", manifest(rows[i].content, "Once"), "b",
                           manifest(MAP("good"), NULL)));
        world_run_for(10 * SECOND);
        assert_non_null(map("good"));
        assert_true(*rows[i].soon ? text_starts(verdict, rows[i].soon) : !*verdict);
        world_run_for(4 * MINUTE);
        expect_contains("later", verdict, rows[i].later);
        assert_false(has_started);

        refused = NULL;
        world_put(TENANT, &RES_CRDS, J("{'metadata':{'name':'w'}}"));
        world_run_for(2 * MINUTE);
        expect_text("it has passed", verdict, "applied");
        assert_true(has_started);
        world_end();
    }
}

static void test_a_refused_repair_keeps_no_tenant_from_starting_or_sleeping(void **state UNUSED)
{
    refused = NULL;
    begin(0, json_pack("{so}", "a", manifest(MAP("kept") "data: {k: v}", NULL)));
    world_settle();
    refused = "kept";
    refusal = 403;
    has_started = false;
    world_patch(TENANT, &RES_CONFIG_MAPS, "default/kept", J("{'data':{'k':'x'}}"));
    world_restart();
    world_run_for(MINUTE);
    expect_contains("verdict", verdict, "not that one");
    assert_true(has_started && world_is_idle());
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_yaml_is_read_as_people_save_it),
        TEST(test_manifests_are_checked_together),
        TEST(test_kept_objects_come_back_and_others_are_left_alone),
        TEST(test_what_the_server_drops_is_not_sent_again),
        TEST(test_an_object_comes_back_after_a_fight),
        TEST(test_a_problem_is_told_and_holds_up_nothing_else),
        TEST(test_a_refused_repair_keeps_no_tenant_from_starting_or_sleeping),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
