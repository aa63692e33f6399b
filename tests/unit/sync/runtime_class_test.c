/* A pod runs with the host's granted class for its handler, and never with another runtime. */
#include "support/sync_fixture.h"

#define OVERHEAD "'overhead':{'cpu':'300m','memory':'1Mi'}"

static const struct resource classes = {"node.k8s.io/v1", "RuntimeClass", "runtimeclasses"};

static void hide_classes(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->plural, classes.plural))
        request->status = 403;
}

static void put_class(enum side side, const char *name, const char *handler, const char *more)
{
    world_put(side, &classes,
              J("{'metadata':{'name':'%s'},'handler':'%s'%s}", name, handler, more));
}

static void begin(const char *granted, bool is_hidden)
{
    sync_begin(0, J("{'isolation':{'pods':{'runtimeClasses':[%s]}}}", granted));
    put_class(HOST, "gvisor", "runsc", ",'overhead':{'podFixed':{'cpu':'100m','memory':'9Mi'}}");
    put_class(HOST, "kata", "kata", "");
    put_class(HOST, "sandbox", "runsc", "");
    world.hook = is_hidden ? hide_classes : NULL;
    world_restart();
}

static const json_t *run(const char *class, const char *spec)
{
    sync_put_pod("p", scratch_printf("{'spec':{'runtimeClassName':'%s',%s}}", class, spec));
    world_settle();
    return sync_copy(&RES_PODS, "p");
}

static bool can_start(const json_t *copy)
{
    const json_t *container = json_array_get(js_get(copy, "spec.containers"), 0);

    JS_EACH (volume, js_get(copy, "spec.volumes"))
        if (js_find(js_get(container, "volumeMounts"), "name", js_str(volume, "name")) &&
            !world_get(HOST, &RES_SECRETS,
                       key_join(obj_namespace(copy), js_str(volume, "secret.secretName"))))
            return false;
    return true;
}

static void a_class_is_matched_by_its_handler(void **state UNUSED)
{
    static const struct {
        const char *name, *granted, *class, *handler, *want; /* NULL: it never starts */
        bool is_hidden;
    } rows[] = {
        {"by handler", "'kata','sandbox'", "mine", "runsc", "sandbox"},
        {"the namesake first", "'*'", "sandbox", "runsc", "sandbox"},
        {"the handler before the name", "'*'", "gvisor", "kata", "kata"},
        {"only the name", "'kata'", "kata", "other", "kata"},
        {"the default runtime", "", "mine", "runc", ""},
        {"the same beside grants", "'*'", "mine", "crun", ""},
        {"no grant", "", "kata", "kata", NULL},
        {"another grant", "'kata'", "gvisor", "runsc", NULL},
        {"unknown to the host", "'*'", "mine", "other", NULL},
        {"unreadable, by name", "'gvisor'", "gvisor", "runsc", "gvisor", true},
        {"unreadable, named as the handler", "'kata'", "mine", "kata", "kata", true},
        {"unreadable, no grant", "'kata'", "gvisor", "runsc", NULL, true},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(rows[i].granted, rows[i].is_hidden);
        put_class(TENANT, rows[i].class, rows[i].handler, "");

        const json_t *copy = run(rows[i].class, "'hostname':'p'");
        assert_non_null(copy);
        expect_text(rows[i].name, js_str(copy, "spec.runtimeClassName"),
                    rows[i].want ? rows[i].want : "");
        assert_int_equal(can_start(copy), rows[i].want != NULL);
        assert_int_equal(count_in(world_take_events(), "no runtime for"), !rows[i].want);
        world_expect_quiet(rows[i].name);
        world_end();
    }
}

static void granted_classes_are_shown_and_a_missing_one_is_waited_for(void **state UNUSED)
{
    begin("'gvisor'", false);
    assert_null(run("mine", "'hostname':'p'"));
    expect_contains("waits", world_take_events(), "RuntimeClass \"mine\" not found");
    expect_json("shown", js_select(world_list(TENANT, &classes), "[].overhead.podFixed.cpu"),
                "['100m']");
    put_class(TENANT, "mine", "runsc", "");
    world_settle();
    expect_text("runs", js_str(sync_copy(&RES_PODS, "p"), "spec.runtimeClassName"), "gvisor");
    world_end();
}

static void the_host_reserves_what_its_own_overhead_lacks(void **state UNUSED)
{
#define SIZE "{'cpu':'1','memory':'1Gi'}"
    static const struct {
        const char *name, *handler, *spec, *want;
    } rows[] = {
        {"all of it", "runc", OVERHEAD, "[{'cpu':'300m','memory':'1Mi'}]"},
        {"the rest", "runsc", OVERHEAD, "[{'cpu':'200m','memory':'0'}]"},
        {"nothing", "runsc", "'overhead':{'cpu':'100m'}", "[]"},
        {"Guaranteed", "runc",
         OVERHEAD ",'containers':[{'name':'a','resources':{'limits':" SIZE ",'requests':" SIZE
                  "}}]",
         "[{'cpu':'300m','memory':'32Mi'}]"},
        {"a size for the whole pod", "runc", OVERHEAD ",'resources':{'requests':" SIZE "}", "[]"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin("'gvisor'", false);
        put_class(TENANT, "mine", rows[i].handler, "");

        const json_t *copy = run("mine", rows[i].spec);
        expect_json(rows[i].name, js_select(copy, "spec.initContainers[].resources.requests"),
                    rows[i].want);
        assert_null(js_get(copy, "spec.overhead"));
        assert_int_equal(count_in(world_take_events(), "FieldIgnored"), i + 1 == COUNT(rows));
        world_expect_quiet(rows[i].name);
        world_end();
    }
}

static void a_sidecar_that_cannot_run_says_so(void **state UNUSED)
{
    begin("", false);
    put_class(TENANT, "mine", "runc", "");
    run("mine", OVERHEAD ",'containers':[{'name':'app'}]");
    world_patch(HOST, &RES_PODS, sync_host_key("p"),
                J("{'status':{'phase':'Pending','conditions':[{'type':'Initialized',"
                  "'status':'False'}],'initContainerStatuses':[{'name':'sublet-overhead','state':"
                  "{'waiting':{'reason':'ErrImagePull','message':'no way'}}}],"
                  "'containerStatuses':[{'name':'app','state':{'waiting':"
                  "{'reason':'PodInitializing'}}}]}}"));
    world_settle();
    expect_contains("status", js_dump(js_get(world_get(TENANT, &RES_PODS, "ns/p"), "status")),
                    "reserves the overhead, failed: no way");
    world_expect_quiet("stuck");
    world_end();
}

static void a_container_with_the_helpers_name_is_left_alone(void **state UNUSED)
{
    begin("", false);
    put_class(TENANT, "mine", "runc", "");

    const json_t *copy =
        run("mine", OVERHEAD ",'initContainers':[{'name':'sublet-hosts','resources':{'limits':"
                             "{'memory':'1Gi'}}}]");
    expect_json("limits", js_select(copy, "spec.initContainers[].resources.limits.memory"),
                "['32Mi','1Gi']");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_class_is_matched_by_its_handler),
        TEST(granted_classes_are_shown_and_a_missing_one_is_waited_for),
        TEST(the_host_reserves_what_its_own_overhead_lacks),
        TEST(a_sidecar_that_cannot_run_says_so),
        TEST(a_container_with_the_helpers_name_is_left_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
