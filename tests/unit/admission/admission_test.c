/* Admission hooks, and the registrations that sublet keeps in a tenant. */
#include "admission/webhooks.h"
#include "gateway/metrics_api.h"
#include "support/world.h"

#include <string.h>

#define METRICS_API "v1beta1.metrics.k8s.io"

static struct admission *admission;
static struct admission_call *deferred;
static const char *answer;
static struct arena answers;
static unsigned announcements, probes_to_ignore;
static int host_metrics_status;

static void handle(void *arg UNUSED, struct admission_call *call, const json_t *request)
{
    admission_mutate(call, js_merge_patch(js_get(request, "object"), js_get(request, "options")));
    if (js_is(request, "name", "bad"))
        admission_deny(call, "spec.x", "no");
    if (js_is(request, "name", "slow"))
        admission_defer(deferred = call);
}

static void register_hooks(void)
{
    admission = admission_new();
    admission_register(admission,
                       &(struct admission_hook){"change", .resources = "pods pods/resize",
                                                .mutating = true, .handler = handle});
    admission_register(admission,
                       &(struct admission_hook){"check", .resources = "pods", .handler = handle});
}

static void keep_answer(void *arg UNUSED, const json_t *review)
{
    SCRATCH_IN(&answers);

    answer = js_dump(js_get(review, "response"));
}

static json_t *review(const char *hook, const json_t *fields)
{
    const json_t *plain = J("{'uid':'u','operation':'CREATE','resource':{'resource':'pods'},"
                            "'object':{'a/b':1,'l':[{'x':1}],'m':[1]}}");
    const char *body = js_dump(
        json_pack("{ss so}", "kind", "AdmissionReview", "request", js_merge_patch(plain, fields)));

    answer = "";
    assert_true(admission_review(admission, hook, body, strlen(body), keep_answer, NULL));
    return js_parse(answer, strlen(answer), NULL);
}

static void hooks_answer_what_is_meant_for_them(void **state UNUSED)
{
    const char *const others[] = {"'resource':{'group':'example.com'}", "'subResource':'status'",
                                  "'operation':'DELETE'"};
    const char *allowed = "{'allowed':true,'uid':'u'}";

    register_hooks();
    expect_json("unchanged", review("change", J("{'options':{}}")), allowed);
    expect_json("unknown hook", review("gone", J("{'name':'bad'}")), allowed);
    for (size_t i = 0; i < COUNT(others); i++)
        expect_json(others[i], review("change", J("{'name':'bad',%s}", others[i])), allowed);

    const json_t *denial = review("change", J("{'name':'bad','subResource':'resize'}"));
    expect_text("denial", js_str(denial, "status.message"), "spec.x: no");
    assert_true(!js_bool(denial, "allowed") && !js_get(denial, "patch"));

    const json_t *change = review("change", J("{'options':{'a/b':2,'l':[{'y':2}],'m':[1,2]}}"));
    const char *patch = text_unbase64(js_str(change, "patch"), NULL);
    json_t *operations = js_parse(patch, strlen(patch), NULL);
    js_sort_by(operations, "path");
    expect_json(
        "patch", operations,
        "[{'op':'replace','path':'/a~1b','value':2},{'op':'remove','path':'/l/0/x'},"
        "{'op':'add','path':'/l/0/y','value':2},{'op':'replace','path':'/m','value':[1,2]}]");

    assert_null(review("change", J("{'name':'slow','options':{}}")));
    admission_finish(deferred);
    expect_contains("deferred", answer, "\"allowed\":true");

    assert_false(admission_review(admission, "change", "{}", 2, keep_answer, NULL));
    assert_null(review("change", J("{'name':'slow'}")));
    admission_free(admission);
    expect_text("stopped", answer, "null");
    admission = NULL;
    arena_free(&answers);
}

static const char *host_metrics_version;

static void play_servers(struct world_request *request)
{
    if (text_starts(request->path, METRICS_API_PATH))
        request->status =
            text_ends(request->path, host_metrics_version) ? host_metrics_status : 404;
    if (!strstr(request->path, "podtemplates"))
        return;
    request->status = 201;
    request->reply = json_object();
    if (probes_to_ignore && probes_to_ignore--)
        return;
    review("mutating-probe", J("{'resource':{'resource':'podtemplates'}}"));
    review("validating-probe", J("{'resource':{'resource':'podtemplates'}}"));
}

static void count_announcement(void *arg UNUSED)
{
    assert_int_equal(probes_to_ignore, 0);
    announcements++;
}

static void start(void)
{
    struct syncer syncer = {world.executor, world.tenant, world.host,
                            .config = J("{'metrics':{'enabled':true}}")};

    admission_free(admission);
    register_hooks();
    webhooks_start(&(struct webhooks_options){world.executor, world.tenant, admission, "CA",
                                              count_announcement, NULL});
    metrics_api_service_start(&syncer);
}

static void begin(uint64_t seed)
{
    announcements = 0;
    probes_to_ignore = 4;
    host_metrics_status = 200;
    host_metrics_version = "v1beta1";
    world_begin(seed, start);
    world.hook = play_servers;
    world_run_for(2 * MINUTE);
}

static void end(void)
{
    world_end();
    admission_free(admission);
    admission = NULL;
    arena_free(&answers);
}

static void registrations_come_back_and_then_rest(void **state UNUSED)
{
    const struct {
        const struct resource *resource;
        const char *key, *field, *edit;
    } kept[] = {
        {&RES_MUTATING_WEBHOOKS, WEBHOOKS_NAME, "webhooks", "{'webhooks':[{'name':'other'}]}"},
        {&RES_VALIDATING_WEBHOOKS, WEBHOOKS_NAME, "webhooks", "{'webhooks':null}"},
        {&RES_API_SERVICES, METRICS_API, "spec", "{'spec':{'service':{'port':1}}}"},
        {&RES_SERVICES, "kube-system/sublet-metrics", "spec", "{'spec':{'externalName':'a'}}"},
    };

    EACH_SEED (seed, 0, 19) {
        SCRATCH;
        uint64_t dice = seed + 1;

        begin(seed);
        assert_int_equal(announcements, 1);
        for (size_t i = 0; i < COUNT(kept); i++) {
            const json_t *before = world_get(TENANT, kept[i].resource, kept[i].key);

            assert_true(js_len(before, kept[i].field));
            if (seeded_below(&dice, 2))
                world_delete(TENANT, kept[i].resource, kept[i].key, 0);
            else
                world_patch(TENANT, kept[i].resource, kept[i].key, J("%s", kept[i].edit));
            world_run_for(MINUTE);
            expect_text(
                kept[i].key,
                js_dump(js_get(world_get(TENANT, kept[i].resource, kept[i].key), kept[i].field)),
                js_dump(js_get(before, kept[i].field)));
        }
        world_expect_quiet("restored");
        assert_int_equal(announcements, 3); /* one more for the wake and the restart each */
        end();
    }
}

static void metrics_follow_the_host_and_yield_to_the_tenant(void **state UNUSED)
{
    const struct {
        int host_status;
        bool offered;
    } steps[] = {{503, true}, {404, false}, {503, false}, {200, true}};

    begin(0);
    for (size_t i = 0; i < COUNT(steps); i++) {
        host_metrics_status = steps[i].host_status;
        if (i < 2)
            world_restart();
        world_run_for(6 * MINUTE);
        assert_int_equal(js_len(world_list(TENANT, &RES_API_SERVICES), ""), 2 * steps[i].offered);
        assert_int_equal(js_len(world_list(TENANT, &RES_SERVICES), ""), steps[i].offered);
    }
    world_take_writes();
    world_patch(TENANT, &RES_API_SERVICES, METRICS_API, J("{'spec':{'service':{'name':'own'}}}"));
    world_settle();
    expect_text("yields", world_take_writes(),
                "DELETE tenant apiservices v1.metrics.k8s.io; DELETE tenant services "
                "kube-system/sublet-metrics");
    world_expect_quiet("yielded");
    end();
}

static void metrics_are_offered_when_the_host_has_only_v1(void **state UNUSED)
{
    begin(0);
    host_metrics_version = "v1";
    world_restart();
    world_run_for(MINUTE);
    expect_json("versions", js_select(world_list(TENANT, &RES_API_SERVICES), "[].spec.version"),
                "['v1','v1beta1']");
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(hooks_answer_what_is_meant_for_them),
        TEST(registrations_come_back_and_then_rest),
        TEST(metrics_follow_the_host_and_yield_to_the_tenant),
        TEST(metrics_are_offered_when_the_host_has_only_v1),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
