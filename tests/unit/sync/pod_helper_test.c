/* A pod's host name, and the init container that puts its full name in /etc/hosts. */
#include "contract/host_addons.h"
#include "model/condition.h"
#include "model/resources.h"
#include "support/sync_fixture.h"

#define SIZED(resources) "'containers':[{'name':'app','resources':{" resources "}}]"
#define BOTH(cpu, memory) "{'cpu':'" cpu "','memory':'" memory "'}"
#define GUARANTEED(cpu, memory) "'requests':" BOTH(cpu, memory) ",'limits':" BOTH(cpu, memory)
#define SECURED(context) "'containers':[{'name':'app','securityContext':{" context "}}]"
#define NO_CAPABILITIES "'capabilities':{'drop':['ALL']}"

static bool is_strict, knows_override;

/* A strict host has a LimitRange with a minimum, and forbids root. */
static void play_host(struct world_request *request)
{
    if (text_eq(request->path, OPENSHIFT_SECURITY_PATH))
        request->status = 404;
    if (request->side != HOST || !text_eq(request->plural, "pods") || !request->object)
        return;
    if (!knows_override)
        js_del(request->object, "spec.hostnameOverride");
    JS_EACH (container, is_strict ? js_get(request->object, "spec.initContainers") : NULL)
        if (js_is(container, "resources.requests.memory", "32Mi") ||
            !js_int(container, "securityContext.runAsUser"))
            request->status = 403;
}

static json_t *run(const char *name, const char *spec)
{
    sync_begin(0, NULL);
    world.hook = play_host;
    sync_put_pod(name, scratch_printf("{'spec':{%s}}", spec));
    world_settle();
    return sync_copy(&RES_PODS, name);
}

static json_t *helper_of(const char *spec)
{
    const json_t *copy = run("p", scratch_printf("'subdomain':'s',%s", spec));

    return json_array_get(js_get(copy, "spec.initContainers"), 0);
}

static void host_names_are_given_in_full(void **state UNUSED)
{
    const char *cut = scratch_printf("a.%060d", 0);
    const struct {
        const char *name, *spec, *override;
        size_t helpers;
    } rows[] = {
        {"web", "", "", 0},
        {"web.v1", "", "web.v1", 0},
        {scratch_printf("%s.b", cut), "", cut, 0},
        {"web.v1", "'hostname':'h'", "", 0},
        {"web.v1", "'subdomain':'s'", "web.v1", 1},
        {"web", "'setHostnameAsFQDN':true", "", 0},
        {"web", "'subdomain':'s','setHostnameAsFQDN':true", "web.s.ns.svc.cluster.local", 1},
        {"web.v1", "'subdomain':'s','hostnameOverride':'own.name'", "own.name", 0},
        {"web", "'subdomain':'s','os':{'name':'windows'}", "", 0},
    };

    knows_override = true;
    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *copy = run(rows[i].name, rows[i].spec);

        expect_text(rows[i].spec, js_str(copy, "spec.hostnameOverride"), rows[i].override);
        assert_int_equal(js_len(copy, "spec.initContainers"), rows[i].helpers);
        world_end();
    }
    knows_override = false;
}

static void an_older_host_warns_only_of_what_the_pod_asked_for(void **state UNUSED)
{
    expect_text("hyphen", js_str(run("web.v1", ""), "spec.hostname"), "web-v1");
    expect_text("dotted", world_take_events(), "");
    world_expect_quiet("dotted");
    world_end();
    run("web", "'subdomain':'s','setHostnameAsFQDN':true");
    expect_contains("asked", world_take_events(), "FieldDropped");
    world_end();
}

static void the_helper_is_small_and_keeps_the_class(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {SIZED(GUARANTEED("2", "1Gi")), "{" GUARANTEED("100m", "32Mi") "}"},
        {SIZED(GUARANTEED("50m", "1Gi")), "{" GUARANTEED("50m", "32Mi") "}"},
        {SIZED("'requests':" BOTH("1", "1Gi") ",'limits':{'memory':'2Gi'}"),
         "{'requests':" BOTH("1m", "1Mi") ",'limits':{'memory':'32Mi'}}"},
        {SIZED("'limits':{'example.com/gpu':'1'}"), NULL},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_json(rows[i][0], js_get(helper_of(rows[i][0]), "resources"), rows[i][1]);
        expect_text("class", pod_qos(sync_copy(&RES_PODS, "p")),
                    pod_qos(world_get(TENANT, &RES_PODS, "ns/p")));
        world_expect_quiet(rows[i][0]);
        world_end();
    }
}

static void the_helper_is_root_only_where_the_file_must_be_roots(void **state UNUSED)
{
    static const struct {
        const char *spec;
        int64_t user;
    } rows[] = {
        {SECURED(""), 65534},
        {SECURED(NO_CAPABILITIES), 0},
        {SECURED("'runAsUser':0,'capabilities':{'drop':['DAC_OVERRIDE']}"), 0},
        {SECURED("'capabilities':{'drop':['ALL'],'add':['DAC_OVERRIDE']}"), 65534},
        {SECURED("'runAsUser':7," NO_CAPABILITIES), 65534},
        {"'securityContext':{'runAsNonRoot':true}," SECURED(NO_CAPABILITIES), 65534},
        {"'securityContext':{'runAsUser':7}," SECURED("'runAsUser':0," NO_CAPABILITIES), 0},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *context = js_get(helper_of(rows[i].spec), "securityContext");

        assert_int_equal(js_int_or(context, "runAsUser", -1), rows[i].user);
        assert_int_equal(js_bool(context, "runAsNonRoot"), rows[i].user != 0);
        world_end();
    }
}

static void a_strict_host_gets_a_helper_that_it_admits(void **state UNUSED)
{
    is_strict = true;
    expect_json("size", js_get(helper_of(SIZED(GUARANTEED("2", "1Gi"))), "resources"),
                "{" GUARANTEED("2", "1Gi") "}");
    expect_text("no refusal", world_take_events(), "");
    world_end();
    expect_json("user", js_get(helper_of(SECURED(NO_CAPABILITIES)), "securityContext.runAsUser"),
                "65534");
    world_end();
    is_strict = false;
}

static json_t *status_while(const char *helper_state)
{
    world_patch(HOST, &RES_PODS, sync_host_key("p"),
                J("{'status':{'phase':'Pending','conditions':[{'type':'Initialized',"
                  "'status':'False','message':'incomplete: [sublet-hosts first]'}],"
                  "'initContainerStatuses':[{'name':'sublet-hosts','state':%s}],"
                  "'containerStatuses':[{'name':'app','state':{'waiting':"
                  "{'reason':'PodInitializing'}}}]}}",
                  helper_state));
    world_settle();
    return world_get(TENANT, &RES_PODS, "ns/p");
}

static void the_status_shows_the_helper_only_when_it_fails(void **state UNUSED)
{
    const char *waiting = "status.containerStatuses[].state.waiting";

    run("p", "'subdomain':'s'");

    const json_t *pod = status_while("{'running':{}}");
    expect_json("starting", js_select(pod, waiting), "[{'reason':'ContainerCreating'}]");
    assert_true(condition_is_true(pod, "Initialized"));
    expect_json("stuck",
                js_select(status_while("{'waiting':{'reason':'ErrImagePull','message':'no way'}}"),
                          waiting),
                "[{'reason':'ErrImagePull','message':'sublet\\u0027s helper, which writes "
                "/etc/hosts, failed: no way'}]");
    world_expect_quiet("stuck");
    world_end();

    run("p", "'subdomain':'s','initContainers':[{'name':'first'}]");
    pod = status_while("{'running':{}}");
    expect_json("own", js_select(pod, waiting), "[{'reason':'PodInitializing'}]");
    expect_text("own", js_str(condition_find(pod, "Initialized"), "message"),
                "incomplete: [first]");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(host_names_are_given_in_full),
        TEST(an_older_host_warns_only_of_what_the_pod_asked_for),
        TEST(the_helper_is_small_and_keeps_the_class),
        TEST(the_helper_is_root_only_where_the_file_must_be_roots),
        TEST(a_strict_host_gets_a_helper_that_it_admits),
        TEST(the_status_shows_the_helper_only_when_it_fails),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
