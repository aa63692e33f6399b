/* Copies that lose their label or annotations, and look-alikes that sublet did not make. */
#include "contract/host_addons.h"
#include "model/pod.h"
#include "support/sync_fixture.h"

#define RUNNING                                                                                    \
    "{'spec':{'nodeName':'n1'},'status':{'phase':'Running','startTime':'" WORLD_EPOCH "',"         \
    "'conditions':[{'type':'Ready','status':'True'}]}}"
#define ALL_MARKS "'labels':null,'annotations':null"

static const char *const losses[] = {
    "'labels':{'sublet.dev/tenant':null}",
    "'labels':null",
    "'annotations':{'sublet.dev/uid':null}",
    "'annotations':{'sublet.dev/name':null}",
    "'annotations':{'sublet.dev/store':null}",
    "'annotations':null",
    ALL_MARKS,
};
static bool refuses_patches;

static void play_host(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->method, "POST"))
        js_set(request->object, "metadata.managedFields", J("[{'manager':'sublet'}]"));
    if (request->side == HOST && text_eq(request->method, "PATCH") && refuses_patches)
        request->status = 403;
    if (text_eq(request->subresource, "token")) {
        request->status = 201;
        request->reply = J("{'status':{'token':'t','expirationTimestamp':'2031-01-01T00:00:00Z'}}");
    }
}

static json_t *pod(void)
{
    return world_get(TENANT, &RES_PODS, "ns/p");
}

static json_t *copy(void)
{
    return sync_copy(&RES_PODS, "p");
}

static void begin(uint64_t seed, const char *fields)
{
    refuses_patches = false;
    sync_begin(seed, NULL);
    world.hook = play_host;
    sync_put_pod("p", fields);
    world_run_for(20 * SECOND);
    world_patch(HOST, &RES_PODS, sync_host_key("p"), J(RUNNING));
    world_run_for(20 * SECOND);
    assert_true(pod_is_ready(pod()));
    sync_take_writes();
    world_take_events();
}

static void change_copy(const char *metadata)
{
    world_patch(HOST, &RES_PODS, sync_host_key("p"), J("{'metadata':{%s}}", metadata));
}

/* As its kubelet, once sublet has asked for that. */
static void let_copy_end(void)
{
    world_run_for(20 * SECOND);
    assert_true(obj_deleting(copy()));
    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    world_run_for(20 * SECOND);
}

static const char *marks_of(const json_t *object)
{
    json_t *marks = json_object();

    js_copy_fields(marks, object, "metadata.uid metadata.labels metadata.annotations");
    /* These matter only when a pod is made. */
    obj_set_label(marks, ISTIO_INJECT_LABEL, NULL);
    obj_set_annotation(marks, LINKERD_INJECT_ANNOTATION, NULL);
    return js_dump(marks);
}

static void a_pods_marks_come_back_and_it_ends_as_usual(void **state UNUSED)
{
    EACH_SEED (seed, 0, 2 * COUNT(losses) - 1) {
        SCRATCH;
        const char *loss = losses[seed / 2 % COUNT(losses)];

        begin(seed, "{'metadata':{'labels':{'app':'web'}}}");

        const char *before = marks_of(copy());
        change_copy(loss);
        if (seed % 2)
            world_restart();
        world_run_for(20 * SECOND);
        expect_text(loss, marks_of(copy()), before);
        expect_text(loss, world_take_events(), "");
        world_expect_quiet(loss);

        change_copy(loss);
        world_delete(TENANT, &RES_PODS, "ns/p", 30);
        world_run_for(20 * SECOND);
        assert_int_equal(js_int(copy(), "metadata.deletionGracePeriodSeconds"), 30);
        assert_non_null(pod());
        let_copy_end();
        assert_null(pod());
        world_end();
    }
}

static void an_unmarked_copy_does_not_outlive_its_pod(void **state UNUSED)
{
    for (size_t i = 0; i < 4 * COUNT(losses); i++) {
        bool restarts = i % 2, has_namesake = i / 2 % 2;

        begin(0, "{}");
        change_copy(losses[i / 4]);
        world_delete(TENANT, &RES_PODS, "ns/p", 0);
        if (has_namesake)
            sync_put_pod("p", "{}");
        if (restarts)
            world_restart();
        let_copy_end();
        expect_text(losses[i / 4], obj_annotation(copy(), ANNOTATION_UID),
                    has_namesake ? obj_uid(pod()) : NULL);
        assert_false(pod_is_ready(pod()));
        world_end();
    }
}

static void a_pod_ends_even_if_the_host_refuses_the_marks(void **state UNUSED)
{
    begin(0, "{}");
    refuses_patches = true;
    change_copy(ALL_MARKS);
    world_delete(TENANT, &RES_PODS, "ns/p", 30);
    let_copy_end();
    assert_null(pod());
    world_end();
}

static void what_is_anothers_is_spared_and_holds_up_no_deletion(void **state UNUSED)
{
    static const char *const changes[] = {
        ALL_MARKS ",'managedFields':[{'manager':'kubectl-create'}]",
        "'labels':null,'managedFields':[{'manager':'kubectl-create'}]",
        "'labels':{'sublet.dev/tenant':'green'}",
        "'labels':{'sublet.dev/tenant':'green'},'annotations':null",
    };

    for (size_t i = 0; i < COUNT(changes); i++) {
        begin(0, "{}");
        change_copy(changes[i]);

        const char *before = js_dump(copy());
        world_settle();
        expect_contains(changes[i], world_take_events(), "HostNameTaken");
        world_delete(TENANT, &RES_PODS, "ns/p", 30);
        world_expect_quiet(changes[i]);
        assert_null(pod());
        expect_text(changes[i], js_dump(copy()), before);
        world_end();
    }
}

static void the_marks_of_other_kinds_come_back(void **state UNUSED)
{
    static const struct resource *const kinds[] = {&RES_CONFIG_MAPS, &RES_SECRETS, &RES_SERVICES,
                                                   &RES_CLAIMS, &RES_DISRUPTION_BUDGETS};

    for (size_t i = 0; i < 2 * COUNT(losses) * COUNT(kinds); i++) {
        SCRATCH;
        const struct resource *kind = kinds[i / 2 % COUNT(kinds)];
        const char *loss = losses[i / 2 / COUNT(kinds)];

        begin(0, "{'spec':{'volumes':[{'name':'v','projected':{'sources':["
                 "{'configMap':{'name':'x'}},{'secret':{'name':'x'}},"
                 "{'serviceAccountToken':{'path':'token'}}]}}]}}");
        world_put(HOST, &RES_STORAGE_CLASSES, J("{'metadata':{'name':'c'},'provisioner':'p'}"));
        sync_put(kind, "x",
                 kind == &RES_CLAIMS ? "{'spec':{'storageClassName':'c'}}"
                                     : "{'spec':{'selector':{'matchLabels':{}}}}");
        world_settle();
        assert_non_null(sync_copy(kind, "x"));

        const json_t *before = world_list(HOST, kind);
        JS_EACH (object, before)
            world_patch(HOST, kind, obj_key(object), J("{'metadata':{%s}}", loss));
        if (i % 2)
            world_restart();
        world_settle();
        JS_EACH (object, before)
            expect_text(scratch_printf("%s %s", kind->kind, loss),
                        marks_of(world_get(HOST, kind, obj_key(object))), marks_of(object));
        world_end();
    }
}

static void a_claim_is_not_handed_to_a_later_namesake(void **state UNUSED)
{
    begin(0, "{}");

    json_t *claim = obj_new(&RES_CLAIMS, WORLD_HOST_NAMESPACE, key_name(sync_host_key("x")));
    js_set(claim, "metadata.managedFields", J("[{'manager':'sublet'}]"));
    const char *before = js_dump(world_put(HOST, &RES_CLAIMS, claim));
    world_run_for(MINUTE);
    sync_put(&RES_CLAIMS, "x", "{'spec':{}}");
    world_settle();
    expect_contains("event", world_take_events(), "HostNameTaken");
    expect_text("untouched", js_dump(sync_copy(&RES_CLAIMS, "x")), before);
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pods_marks_come_back_and_it_ends_as_usual),
        TEST(an_unmarked_copy_does_not_outlive_its_pod),
        TEST(a_pod_ends_even_if_the_host_refuses_the_marks),
        TEST(what_is_anothers_is_spared_and_holds_up_no_deletion),
        TEST(the_marks_of_other_kinds_come_back),
        TEST(a_claim_is_not_handed_to_a_later_namesake),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
