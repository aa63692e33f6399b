/* A pod's life across the two clusters. The tests play the host's scheduler and kubelet. */
#include "model/condition.h"
#include "model/pod.h"
#include "support/sync_fixture.h"

#include <string.h>

#define RUNNING                                                                                    \
    "{'phase':'Running','startTime':'" WORLD_EPOCH "','qosClass':'Burstable',"                     \
    "'observedGeneration':2,'conditions':[{'type':'Ready','status':'True',"                        \
    "'observedGeneration':2}],'containerStatuses':[{'name':'app','ready':true,"                    \
    "'state':{'running':{}}},{'name':'injected'}]}"
#define TOKEN_VOLUME                                                                               \
    "{'spec':{'volumes':[{'name':'t','projected':{'sources':[{'serviceAccountToken':"              \
    "{'path':'token','audience':'vault','expirationSeconds':600}}]}}]}}"

static json_t *pod(void)
{
    return world_get(TENANT, &RES_PODS, "ns/p");
}

static json_t *copy(void)
{
    return sync_copy(&RES_PODS, "p");
}

static void change(enum side side, const char *patch)
{
    world_patch(side, &RES_PODS, side == HOST ? sync_host_key("p") : "ns/p", J("%s", patch));
    world_settle();
}

static void begin_running(const char *fields, void (*hook)(struct world_request *))
{
    sync_begin(0, NULL);
    world.hook = hook;
    sync_put_pod("p", fields);
    world_settle();
    change(HOST, "{'spec':{'nodeName':'n1'},'status':" RUNNING "}");
    assert_true(pod_is_ready(pod()));
    sync_take_writes();
    world_take_events();
}

static void a_pod_is_created_bound_and_reported(void **state UNUSED)
{
    sync_begin(0, NULL);
    sync_put(&RES_CONFIG_MAPS, "c", "{'data':{'a':'1'}}");
    sync_put(&RES_CONFIG_MAPS, "unused", "{}");
    sync_put_pod("p", "{'spec':{'volumes':[{'name':'v','configMap':{'name':'c'}}]}}");
    world_settle();
    expect_text("creation", sync_take_writes(),
                "POST host configmaps links-services-ns; POST host configmaps c-ns; "
                "POST host pods p-ns");
    change(HOST, "{'spec':{'nodeName':'n1'},'status':" RUNNING "}");
    expect_text("start", sync_take_writes(),
                "POST tenant nodes n1; POST tenant pods ns/p/binding; "
                "PATCH tenant pods ns/p/status");
    expect_text("its own class", js_str(pod(), "status.qosClass"), "BestEffort");
    expect_json("no sidecar", js_select(pod(), "status.containerStatuses[].name"), "['app']");
    world_expect_quiet("running");
    world_end();
}

static void deletion_flows_both_ways(void **state UNUSED)
{
    for (enum side first = TENANT; first <= HOST; first++) {
        begin_running("{}", NULL);
        world_delete(first, &RES_PODS, first == HOST ? sync_host_key("p") : "ns/p", 30);
        world_settle();
        assert_int_equal(js_int(pod(), "metadata.deletionGracePeriodSeconds"), 30);
        assert_int_equal(js_int(copy(), "metadata.deletionGracePeriodSeconds"), 30);
        world_expect_quiet("terminating");

        world_delete(TENANT, &RES_PODS, "ns/p", 5);
        world_settle();
        assert_int_equal(js_int(copy(), "metadata.deletionGracePeriodSeconds"), 5);
        world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
        world_settle();
        assert_null(pod());
        expect_json("nodes", world_list(TENANT, &RES_NODES), "[]");
        expect_json("leftovers", world_list(HOST, &RES_CONFIG_MAPS), "[]");
        world_end();
    }
}

static void a_lost_pod_ends_and_never_runs_again(void **state UNUSED)
{
    static const char *const last_phase[][2] = {{"Running", "Failed"}, {"Succeeded", "Succeeded"}};

    for (size_t i = 0; i < COUNT(last_phase); i++) {
        begin_running("{'metadata':{'finalizers':['job']}}", NULL);
        world_patch(HOST, &RES_PODS, sync_host_key("p"),
                    J("{'status':{'phase':'%s'}}", last_phase[i][0]));
        world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
        world_expect_quiet("lost");
        expect_text("phase", js_str(pod(), "status.phase"), last_phase[i][1]);
        assert_true(obj_deleting(pod()));
        assert_null(copy());
        world_end();
    }
}

static void a_pod_that_ran_unreported_does_not_run_again(void **state UNUSED)
{
    sync_begin(0, NULL);
    sync_put_pod("p", "{'metadata':{'finalizers':['job']}}");
    world_settle();
    world_sleep();
    world_patch(HOST, &RES_PODS, sync_host_key("p"),
                J("{'spec':{'nodeName':'n1'},'status':{'phase':'Succeeded'}}"));
    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    world_run_for(10 * SECOND);
    world_wake();
    world_settle();
    assert_null(copy());
    expect_text("phase", js_str(pod(), "status.phase"), "Succeeded");
    world_end();
}

static void a_pod_starts_once_its_name_on_the_host_is_free(void **state UNUSED)
{
    sync_begin(0, NULL);
    world_put(HOST, &RES_PODS,
              obj_new(&RES_PODS, WORLD_HOST_NAMESPACE, key_name(sync_host_key("p"))));
    sync_put_pod("p", "{}");
    world_settle();
    expect_contains("event", world_take_events(), "HostNameTaken");
    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    world_run_for(5 * MINUTE);
    expect_text("copy", obj_annotation(copy(), ANNOTATION_UID), obj_uid(pod()));
    world_end();
}

static void a_namesake_waits_for_the_old_copy(void **state UNUSED)
{
    begin_running("{}", NULL);
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    sync_put_pod("p", "{}");
    world_settle();
    expect_text("old copy", sync_take_writes(), "DELETE host pods p-ns");
    expect_text("no borrowed status", js_str(pod(), "status.phase"), "Pending");
    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    world_settle();
    expect_text("new copy", obj_annotation(copy(), ANNOTATION_UID), obj_uid(pod()));
    world_end();
}

static void others_pods_are_spared(void **state UNUSED)
{
    static const char *const patches[] = {
        "{'metadata':{'annotations':{'sublet.dev/store':'another'}}}",
        "{'metadata':{'labels':{'sublet.dev/tenant':'green'}}}",
        "{'metadata':{'annotations':{'sublet.dev/name':'q'}}}",
    };

    for (size_t i = 0; i < COUNT(patches); i++) {
        begin_running("{}", NULL);
        world_delete(TENANT, &RES_PODS, "ns/p", 0);
        change(HOST, patches[i]);
        assert_false(obj_deleting(copy()));
        assert_non_null(copy());
        world_end();
    }
}

static void drop_generations(struct world_request *request)
{
    if (request->side != TENANT)
        return;
    js_del(request->object, "status.observedGeneration");
    JS_EACH (condition, js_get(request->object, "status.conditions"))
        js_del(condition, "observedGeneration");
}

static void an_old_tenant_is_not_written_for_generations(void **state UNUSED)
{
    begin_running("{}", drop_generations);
    change(TENANT, "{'spec':{'activeDeadlineSeconds':50}}");
    change(HOST, "{'status':{'observedGeneration':3}}");
    expect_text("writes", sync_take_writes(), "PATCH host pods p-ns");
    world_expect_quiet("old tenant");
    world_end();
}

static void generations_are_the_tenants_own(void **state UNUSED)
{
    begin_running("{'metadata':{'generation':7}}", NULL);
    assert_int_equal(js_int(pod(), "status.observedGeneration"), 7);
    change(TENANT, "{'spec':{'activeDeadlineSeconds':50}}");
    assert_int_equal(js_int(pod(), "status.observedGeneration"), 7);
    change(HOST, "{'status':{'observedGeneration':3}}");
    assert_int_equal(js_int(pod(), "status.observedGeneration"), 8);
    world_end();
}

static void conditions_have_one_writer_each(void **state UNUSED)
{
    begin_running("{'spec':{'readinessGates':[{'conditionType':'x.io/gate'}]}}", NULL);
    change(TENANT, "{'status':{'conditions':[{'type':'x.io/gate','status':'True'},"
                   "{'type':'x.io/own','status':'True'},{'type':'Ready','status':'False'}]}}");
    expect_json("down", js_select(copy(), "status.conditions[].type"), "['Ready','x.io/gate']");
    assert_true(pod_is_ready(pod()) && pod_is_ready(copy()));
    change(HOST, "{'status':{'conditions':[{'type':'x.io/gate','status':'False'}]}}");
    assert_true(condition_is_true(pod(), "x.io/gate") && condition_is_true(copy(), "x.io/gate"));
    assert_true(condition_is_true(pod(), "x.io/own"));
    world_expect_quiet("conditions");
    world_end();
}

static void meddle(struct world_request *request)
{
    if (request->side != HOST || !text_eq(request->method, "POST") ||
        !text_eq(request->plural, "pods"))
        return;
    js_set_str(json_array_get(js_get(request->object, "spec.containers"), 0), "image",
               "mirror/app:1");
    js_append(request->object, "spec.containers", J("{'name':'injected','image':'proxy'}"));
    js_del_fields(request->object, "spec.resources spec.hostUsers spec.volumes");
    obj_set_label(request->object, "mesh", "on");
}

static void what_the_host_rewrote_stays_through_updates_and_upgrades(void **state UNUSED)
{
    begin_running("{'metadata':{'labels':{'old':'1'}}}", meddle);
    world_set_version(HOST, "v1.35.0");
    change(TENANT, "{'metadata':{'labels':{'old':null,'new':'1'}}}");
    expect_json("images", js_select(copy(), "spec.containers[].image"), "['mirror/app:1','proxy']");
    assert_true(obj_label(copy(), "mesh") && obj_label(copy(), names_label("new")));
    assert_null(obj_label(copy(), names_label("old")));
    change(TENANT, "{'spec':{'containers':[{'name':'app','image':'app:2'}]}}");
    expect_json("new image", js_select(copy(), "spec.containers[].image"), "['app:2','proxy']");
    world_expect_quiet("updated");
    world_end();
}

static void dropped_fields_are_named_and_guards_stop_the_pod(void **state UNUSED)
{
    sync_begin(0, NULL);
    world.hook = meddle;
    sync_put_pod("q", "{'spec':{'resources':{'limits':{'cpu':'1'}},"
                      "'volumes':[{'name':'model','image':{'reference':'m'}}]}}");
    world_settle();
    expect_text(
        "events", world_take_events(),
        "FieldDropped: The host dropped spec.resources, so the pod runs without it; "
        "FieldDropped: The host dropped spec.volumes[model].image, so the pod runs without it");
    sync_put_pod("p", "{'spec':{'hostUsers':false}}");
    world_run_for(MINUTE);
    expect_text("one dry run", sync_take_writes(),
                "POST host configmaps links-services-ns; POST host pods q-ns; "
                "POST host pods p-ns; PATCH tenant pods ns/p/status");
    assert_null(copy());
    expect_contains("reason", js_str(pod(), "status.message"), "spec.hostUsers: false");
    world_end();
}

static void refuse_pods(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->plural, "pods") &&
        text_eq(request->method, "POST")) {
        request->status = 403;
        request->message = scratch_printf("pods \"%s\" is forbidden in " WORLD_HOST_NAMESPACE,
                                          key_name(request->key));
    }
}

static void a_refused_pod_says_why_and_starts_later(void **state UNUSED)
{
    sync_begin(0, NULL);
    world.hook = refuse_pods;
    sync_put_pod("p", "{}");
    world_run_for(MINUTE);
    expect_text("once", world_take_events(), "HostRefused: pods \"p\" is forbidden in ns");
    expect_text("condition", js_str(condition_find(pod(), "PodScheduled"), "reason"),
                "HostRefused");
    world.hook = NULL;
    world_run_for(20 * SECOND);
    assert_non_null(copy());
    assert_null(js_get(pod(), "status.message"));
    world_end();
}

static void deny_secrets(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->plural, "secrets"))
        request->status = 403;
}

static void pods_that_wait_leave_room_for_those_that_run(void **state UNUSED)
{
    begin_running("{}", deny_secrets);
    world_restart();
    sync_put(&RES_SECRETS, "s", "{}");
    for (int i = 0; i < 40; i++)
        sync_put_pod(scratch_printf("w%d", i), "{'spec':{'imagePullSecrets':[{'name':'s'}]}}");
    world_settle();
    change(HOST, "{'status':{'phase':'Succeeded'}}");
    expect_text("phase", js_str(pod(), "status.phase"), "Succeeded");
    assert_int_equal(json_array_size(world_list(HOST, &RES_PODS)), 1);

    world.hook = NULL;
    world_run_for(MINUTE);
    assert_int_equal(json_array_size(world_list(HOST, &RES_PODS)), 41);
    world_end();
}

static void offer_no_resize(struct world_request *request)
{
    if (request->side == HOST && !*request->plural && !text_eq(request->method, "POST")) {
        request->status = 200;
        request->reply = J("{'gitVersion':'v1.32.0','resources':[{'name':'pods'}]}");
    }
}

static void a_resize_waits_for_a_host_that_offers_it(void **state UNUSED)
{
    begin_running("{}", offer_no_resize);
    world_set_version(HOST, "v1.32.0");
    world_settle();
    change(TENANT, "{'spec':{'containers':[{'name':'app','image':'app:1',"
                   "'resources':{'requests':{'cpu':'2'}}}]}}");
    expect_contains("event", world_take_events(), "ResizeInfeasible");
    assert_true(condition_is_true(pod(), "PodResizePending"));
    world_expect_quiet("no resize");

    world.hook = NULL;
    world_set_version(HOST, "v1.33.0");
    world_settle();
    expect_contains("upgraded", sync_take_writes(), "PATCH host pods p-ns/resize");
    assert_null(condition_find(pod(), "PodResizePending"));
    world_expect_quiet("resized");
    world_end();
}

static void mint(struct world_request *request)
{
    if (!text_eq(request->subresource, "token"))
        return;

    const char *claims = js_dump(
        J("{'iat':%d,'exp':%d}", (int)(clock_now() / SECOND), (int)(clock_now() / SECOND) + 600));
    expect_json("request", js_get(request->body, "spec.audiences"), "['vault']");
    request->status = 201;
    request->reply = J("{'status':{'token':'h.%s.s'}}",
                       text_replace(text_base64(claims, strlen(claims)), "=", ""));
}

static void tokens_are_renewed_by_half_their_life(void **state UNUSED)
{
    begin_running(TOKEN_VOLUME, mint);
    world_restart();
    for (int round = 0; round < 3; round++) {
        const char *before = js_dump(js_select(world_list(HOST, &RES_SECRETS), "[].data"));

        world_run_for(round ? 5 * MINUTE : 3 * MINUTE);
        assert_int_equal(
            text_eq(before, js_dump(js_select(world_list(HOST, &RES_SECRETS), "[].data"))), !round);
    }
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    world_settle();
    assert_int_equal(json_array_size(world_list(HOST, &RES_SECRETS)), 1);
    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    world_settle();
    expect_json("after the copy", world_list(HOST, &RES_SECRETS), "[]");
    world_end();
}

static void play_kubelet(void)
{
    JS_EACH (other, world_list(HOST, &RES_PODS)) {
        if (obj_deleting(other))
            world_delete(HOST, &RES_PODS, obj_key(other), 0);
        else
            world_patch(HOST, &RES_PODS, obj_key(other),
                        J("{'spec':{'nodeName':'n1'},'status':" RUNNING "}"));
    }
}

static void random_step(uint64_t *dice)
{
    const char *name = scratch_printf("p%u", seeded_below(dice, 3)), *key = key_join("ns", name);
    uint32_t move = seeded_below(dice, 7);

    if (move < 2 && !world_get(TENANT, &RES_PODS, key))
        sync_put_pod(name, move
                               ? TOKEN_VOLUME
                               : "{'spec':{'volumes':[{'name':'v','secret':{'secretName':'s'}}]}}");
    else if (move == 2)
        world_delete(TENANT, &RES_PODS, key, seeded_below(dice, 2) ? 30 : 0);
    else if (move == 3)
        world_patch(TENANT, &RES_PODS, key,
                    J("{'metadata':{'labels':{'n':'%u'}}}", seeded_below(dice, 1000)));
    else if (move == 4)
        sync_put(&RES_SECRETS, "s",
                 scratch_printf("{'data':{'k':'%u'}}", seeded_below(dice, 1000)));
    else if (move == 5 && !seeded_below(dice, 4))
        world_restart();
    else
        play_kubelet();
    world_run_for(seeded_below(dice, 400));
}

static void let_finish(void)
{
    for (int round = 0; round < 3; round++) {
        world_settle();
        play_kubelet();
    }
    world_settle();
}

static void pods_converge_on_a_rough_network(void **state UNUSED)
{
    EACH_SEED (seed, 1, 12) {
        uint64_t dice = seed;

        sync_begin(seed, NULL);
        world.hook = mint;
        for (int step = 0; step < 40; step++)
            random_step(&dice);
        let_finish();
        JS_EACH (left, world_list(TENANT, &RES_PODS)) {
            assert_true(pod_is_ready(left) && !obj_deleting(left));
            expect_text("label", obj_label(sync_copy(&RES_PODS, obj_name(left)), names_label("n")),
                        obj_label(left, "n"));
        }
        world_expect_quiet(scratch_printf("seed %d", (int)seed));

        JS_EACH (left, world_list(TENANT, &RES_PODS))
            world_delete(TENANT, &RES_PODS, obj_key(left), 30);
        let_finish();
        expect_json("pods", world_list(HOST, &RES_PODS), "[]");
        expect_json("secrets", world_list(HOST, &RES_SECRETS), "[]");
        expect_json("config maps", world_list(HOST, &RES_CONFIG_MAPS), "[]");
        world_end();
    }
}

static void put_own_pod(void)
{
    syncer.own_pod = "sublet-0";
    syncer.own_pod_uid = obj_uid(world_put(HOST, &RES_PODS,
                                           J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE
                                             "','name':'sublet-0'},'spec':{'nodeName':'n1'}}")));
    world_settle();
}

static void no_pod_takes_the_room_that_sublets_own_pod_leaves(void **state UNUSED)
{
    static const char *const ends[] = {"going", "gone", "evicted", "replaced"};
    const char *own = WORLD_HOST_NAMESPACE "/sublet-0";

    for (size_t i = 0; i < COUNT(ends); i++) {
        sync_begin(0, NULL);
        put_own_pod();
        sync_put_pod("early", "{}");
        world_settle();
        assert_non_null(sync_copy(&RES_PODS, "early"));

        if (text_eq(ends[i], "evicted"))
            world_patch(HOST, &RES_PODS, own, J("{'status':{'phase':'Failed'}}"));
        else
            world_delete(HOST, &RES_PODS, own, text_eq(ends[i], "going") ? 30 : 0);
        if (text_eq(ends[i], "replaced"))
            world_put(HOST, &RES_PODS, obj_new(&RES_PODS, WORLD_HOST_NAMESPACE, "sublet-0"));
        world_settle();
        sync_take_writes();
        sync_put_pod("p", "{}");
        world_settle();
        expect_text(ends[i], sync_take_writes(), "");

        world_restart();
        world_settle();
        assert_non_null(copy());
        world_end();
    }
}

static void run_versions(const char *tenant, const char *host)
{
    world_set_version(TENANT, tenant);
    world_set_version(HOST, host);
    world_restart();
    world_settle();
}

#define ZONE "topology.kubernetes.io/zone"

static void expect_zone_in_binding(struct world_request *request)
{
    if (text_eq(request->subresource, "binding"))
        expect_json("binding", js_get(request->body, "metadata.labels"), "{'" ZONE "':'a'}");
}

static void the_zone_is_known_from_the_start_where_both_sides_bind_with_it(void **state UNUSED)
{
    static const struct {
        const char *tenant, *host, *labels;
        bool from_host;
    } rows[] = {
        {"v1.35.0", "v1.35.0", "{}", true},
        {"v1.34.0", "v1.35.0", "{}", false},
        {"v1.35.0", "v1.34.0", "{}", false},
        {"v1.35.0", "v1.35.0", "{'" ZONE "':'own'}", false},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        json_t *fields =
            J("{'metadata':{'labels':%s},'spec':{'containers':[{'name':'app'}]}}", rows[i].labels);
        json_t *variable = J("{'name':'ZONE'}");

        js_set_str(variable, "valueFrom.fieldRef.fieldPath", "metadata.labels['" ZONE "']");
        js_append(json_array_get(js_get(fields, "spec.containers"), 0), "env", variable);
        sync_begin(0, NULL);
        run_versions(rows[i].tenant, rows[i].host);
        world.hook = expect_zone_in_binding;
        world_put(TENANT, &RES_PODS,
                  js_merge_patch(fields, J("{'metadata':{'namespace':'ns','name':'p'}}")));
        world_settle();
        expect_contains(
            rows[i].tenant, js_dump(js_get(copy(), "spec.containers")),
            scratch_printf("metadata.labels['%s']", rows[i].from_host ? ZONE : names_label(ZONE)));
        change(HOST,
               "{'metadata':{'labels':{'" ZONE "':'a','other':'b'}},'spec':{'nodeName':'n1'}}");
        expect_contains("bound", sync_take_writes(), "ns/p/binding");
        world_expect_quiet("bound");
        world_end();
    }
}

static void a_whole_pod_is_resized_from_1_36(void **state UNUSED)
{
    const char *features = "status.declaredFeatures";

    begin_running("{'spec':{'resources':{'limits':{'cpu':'1'}}}}", NULL);
    assert_null(js_get(world_get(TENANT, &RES_NODES, "n1"), features));
    run_versions("v1.36.0", "v1.36.0");
    expect_json(
        "declared", js_get(world_get(TENANT, &RES_NODES, "n1"), features),
        "['InPlacePodLevelResourcesVerticalScaling','InPlacePodVerticalScalingInitContainers']");
    change(TENANT, "{'spec':{'resources':{'limits':{'cpu':'2'}}}}");
    expect_contains("resize", sync_take_writes(), "PATCH host pods p-ns/resize");
    expect_text("limit", js_str(copy(), "spec.resources.limits.cpu"), "2");
    world_expect_quiet("resized");
    world_end();
}

static void drop_mount_options(struct world_request *request)
{
    JS_EACH (mount, request->side == HOST
                        ? js_select(request->object, "spec.containers[].volumeMounts[]")
                        : NULL)
        js_del(mount, "bindMountOptions");
}

static void a_pod_never_starts_without_its_mount_options(void **state UNUSED)
{
    for (int dropped = 0; dropped <= 1; dropped++) {
        sync_begin(0, NULL);
        world.hook = dropped ? drop_mount_options : NULL;
        sync_put_pod(
            "p",
            "{'spec':{'volumes':[{'name':'v','emptyDir':{}}],'containers':[{'name':'app',"
            "'volumeMounts':[{'name':'v','mountPath':'/v','bindMountOptions':['noexec']}]}]}}");
        world_run_for(MINUTE);
        assert_int_equal(!copy(), dropped);
        assert_int_equal(count_in(js_str(pod(), "status.message"), "bindMountOptions"), dropped);
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pod_is_created_bound_and_reported),
        TEST(no_pod_takes_the_room_that_sublets_own_pod_leaves),
        TEST(deletion_flows_both_ways),
        TEST(a_lost_pod_ends_and_never_runs_again),
        TEST(a_pod_that_ran_unreported_does_not_run_again),
        TEST(a_pod_starts_once_its_name_on_the_host_is_free),
        TEST(a_namesake_waits_for_the_old_copy),
        TEST(others_pods_are_spared),
        TEST(an_old_tenant_is_not_written_for_generations),
        TEST(generations_are_the_tenants_own),
        TEST(conditions_have_one_writer_each),
        TEST(what_the_host_rewrote_stays_through_updates_and_upgrades),
        TEST(dropped_fields_are_named_and_guards_stop_the_pod),
        TEST(a_refused_pod_says_why_and_starts_later),
        TEST(pods_that_wait_leave_room_for_those_that_run),
        TEST(a_resize_waits_for_a_host_that_offers_it),
        TEST(tokens_are_renewed_by_half_their_life),
        TEST(pods_converge_on_a_rough_network),
        TEST(the_zone_is_known_from_the_start_where_both_sides_bind_with_it),
        TEST(a_whole_pod_is_resized_from_1_36),
        TEST(a_pod_never_starts_without_its_mount_options),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
