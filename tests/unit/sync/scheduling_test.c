/* The tenant's Nodes, and what they and the tenant's schedulers mean for its pods. */
#include "controllers/registry.h"
#include "model/binding.h"
#include "model/condition.h"
#include "model/pod.h"
#include "support/sync_fixture.h"
#include "sync/from_host/nodes.h"
#include "sync/to_host/pod/translate.h"

#define TERMS "spec." REQUIRED_NODES ".nodeSelectorTerms"
#define PREFERRED "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution"
#define RUNNING "{'phase':'Running','startTime':'" WORLD_EPOCH "'}"
#define TAINTS(key, effect) "{'spec':{'taints':[{'key':'" key "','effect':'" effect "'}]}}"
#define CORDON "{'spec':{'unschedulable':true}}"

static json_t *node(const char *name)
{
    return world_get(TENANT, &RES_NODES, name);
}

static json_t *pod(const char *name)
{
    return world_get(TENANT, &RES_PODS, key_join("ns", name));
}

static void change_node(enum side side, const char *name, const char *patch)
{
    world_patch(side, &RES_NODES, name, J("%s", patch));
    world_settle();
}

static void put_host_node(const char *name, const char *fields)
{
    world_put(HOST, &RES_NODES,
              js_merge_patch(J("{'metadata':{'name':'%s','labels':{'pool':'a'}},'status':{"
                               "'capacity':{'cpu':'2'},'allocatable':{'cpu':'1'},"
                               "'conditions':[{'type':'Ready','status':'True'}]}}",
                               name),
                             J("%s", fields)));
}

static void begin(const char *config)
{
    sync_begin(0, J("%s", config));
    put_host_node("n1", "{}");
    put_host_node("n2", "{}");
    world_settle();
    sync_take_writes();
}

static void run_on(const char *name, const char *node_name)
{
    world_settle();
    world_patch(HOST, &RES_PODS, sync_host_key(name),
                J("{'spec':{'nodeName':'%s'},'status':" RUNNING "}", node_name));
    world_settle();
}

/* As the host's scheduler would judge the copy. */
static const char *nodes_for(const json_t *copy)
{
    json_t *names = json_array();

    assert_non_null(copy);
    JS_EACH (each, world_list(HOST, &RES_NODES))
        if (pod_selects_node(js_get(copy, "spec"), obj_name(each), js_get(each, "metadata.labels")))
            js_add_str(names, obj_name(each));
    return js_join(names, " ");
}

static const char *shown(void)
{
    return js_join(js_select(world_list(TENANT, &RES_NODES), "[].metadata.name"), " ");
}

static void only_nodes_that_the_tenant_may_use_are_shown(void **state UNUSED)
{
    begin("{'pods':{'nodeSelector':{'pool':'a'}},'isolation':{'pods':{'tolerations':['gpu']}}}");
    put_host_node("other-pool", "{'metadata':{'labels':{'pool':'b'}}}");
    put_host_node("reserved", TAINTS("green", "NoSchedule"));
    put_host_node("granted", TAINTS("gpu", "NoSchedule"));
    put_host_node("shy", TAINTS("green", "PreferNoSchedule"));
    put_host_node("sick", TAINTS("node.kubernetes.io/unreachable", "NoExecute"));
    world_settle();
    expect_text("shown", shown(), "granted n1 n2 shy sick");
    expect_text("described", js_str(node("n1"), "status.allocatable.cpu"), "1");

    world_put(TENANT, &RES_NODES,
              J("{'metadata':{'name':'reserved','labels':{'mine':'1'},'annotations':"
                "{'sublet.dev/stand-in':'true'}},'status':{'conditions':[{'type':'Ready',"
                "'reason':'StandIn'}]}}"));
    sync_put_pod("p", "{'spec':{'nodeName':'reserved'}}");
    world_settle();
    assert_null(obj_label(node("reserved"), "pool"));

    sync_put_pod("q", "{}");
    run_on("q", "n1");
    change_node(HOST, "n1", "{'metadata':{'labels':{'pool':'b'}}}");
    change_node(HOST, "n2", "{'metadata':{'labels':{'pool':'b'}}}");
    assert_true(js_bool(node("n1"), "spec.unschedulable"));
    assert_null(node("n2"));
    world_expect_quiet("shown");
    world_end();
}

static void a_node_name_takes_no_pod_out_of_the_granted_nodes(void **state UNUSED)
{
    begin("{'pods':{'nodeSelector':{'pool':'a'}}}");
    put_host_node("other-pool", "{'metadata':{'labels':{'pool':'b'}}}");
    world_settle();
    sync_put_pod("in", "{'spec':{'nodeName':'n1'}}");
    sync_put_pod("out", "{'spec':{'nodeName':'other-pool'}}");
    world_settle();
    expect_text("in", js_str(sync_copy(&RES_PODS, "in"), "spec.nodeName"), "n1");
    expect_text("out", js_str(sync_copy(&RES_PODS, "out"), "spec.nodeName"), "");
    expect_text("out", nodes_for(sync_copy(&RES_PODS, "out")), "");
    expect_text("shown", shown(), "n1 n2");
    world_end();
}

static void the_tenants_fields_and_the_hosts_both_stay(void **state UNUSED)
{
    begin("{}");
    change_node(TENANT, "n1",
                "{'metadata':{'labels':{'mine':'1','pool':'x'}},'spec':{'unschedulable':true,"
                "'taints':[{'key':'mine','effect':'NoSchedule'}]},'status':{'capacity':"
                "{'cpu':'9','x.io/seat':'5'},'conditions':[{'type':'Mine','status':'True'}]}}");
    change_node(HOST, "n1",
                "{'spec':{'unschedulable':true,'taints':[{'key':'node.kubernetes.io/disk-pressure',"
                "'effect':'NoSchedule'}]},'status':{'capacity':{'x.io/gpu':'1'}}}");
    expect_json("both", js_select(node("n1"), "spec.taints[].key"),
                "['mine','node.kubernetes.io/unschedulable','node.kubernetes.io/disk-pressure']");
    world_expect_quiet("both");

    change_node(HOST, "n1", "{'spec':null,'status':{'capacity':{'x.io/gpu':null}}}");
    expect_json("labels", js_get(node("n1"), "metadata.labels"), "{'mine':'1','pool':'a'}");
    expect_json("capacity", js_get(node("n1"), "status.capacity"), "{'cpu':'2','x.io/seat':'5'}");
    expect_json("free", js_get(node("n1"), "status.allocatable"), "{'cpu':'1','x.io/seat':'5'}");
    assert_true(condition_is_true(node("n1"), "Mine") && condition_is_true(node("n1"), "Ready"));
    assert_true(js_bool(node("n1"), "spec.unschedulable"));
    change_node(TENANT, "n1", "{'spec':{'unschedulable':null}}");
    expect_json("own", js_select(node("n1"), "spec.taints[].key"), "['mine']");

    change_node(HOST, "n2", CORDON);
    change_node(TENANT, "n2", "{'spec':{'unschedulable':null}}");
    assert_true(js_bool(node("n2"), "spec.unschedulable"));
    change_node(HOST, "n2", "{'spec':null}");
    assert_false(js_bool(node("n2"), "spec.unschedulable"));
    world_expect_quiet("own");
    world_end();
}

static void a_stand_in_without_a_record_has_only_the_hosts_taints(void **state UNUSED)
{
    begin("{}");
    change_node(TENANT, "n1",
                "{'metadata':{'annotations':{'sublet.dev/host-fields':null}},'spec':"
                "{'unschedulable':true,'taints':[{'key':'old','effect':'NoExecute'}]}}");
    assert_int_equal(js_len(node("n1"), "spec"), 0);
    world_end();
}

static void a_drained_node_keeps_its_cordon_until_the_host_loses_it(void **state UNUSED)
{
    begin("{'nodes':{'all':false}}");
    sync_put_pod("p", "{}");
    run_on("p", "n1");
    change_node(TENANT, "n1", CORDON);
    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    sync_put_pod("q", "{}");
    world_settle();
    expect_text("shown", shown(), "n1");
    expect_text("steered", nodes_for(sync_copy(&RES_PODS, "q")), "n2");
    world_delete(HOST, &RES_NODES, "n1", 0);
    world_settle();
    expect_text("gone", shown(), "");
    world_end();
}

static json_t *random_requirement(uint64_t *dice)
{
    static const char *const relations[] = {"In", "NotIn", "Exists", "DoesNotExist", "Gt"};

    return J("{'key':'k%u','operator':'%s','values':['%u']}", seeded_below(dice, 3),
             relations[seeded_below(dice, COUNT(relations))], seeded_below(dice, 2));
}

static json_t *random_labels(uint64_t *dice, unsigned rarity)
{
    json_t *labels = json_object();

    for (int key = 0; key < 3; key++)
        if (!seeded_below(dice, rarity))
            js_set_str(labels, scratch_printf("k%d", key), seeded_below(dice, 2) ? "1" : "0");
    return labels;
}

static json_t *random_pod(uint64_t *dice)
{
    json_t *made = J("{'metadata':{'namespace':'ns','name':'p'}}");

    js_set(made, "spec.nodeSelector", random_labels(dice, 5));
    for (unsigned terms = seeded_below(dice, 3); terms; terms--) {
        json_t *term = json_object();

        for (unsigned count = seeded_below(dice, 3); count; count--)
            js_append(term, "matchExpressions", random_requirement(dice));
        if (!seeded_below(dice, 4))
            js_append(term, "matchFields",
                      J("{'key':'metadata.name','operator':'%s','values':['n1']}",
                        seeded_below(dice, 2) ? "In" : "NotIn"));
        js_append(made, TERMS, term);
        js_append(made, PREFERRED, J("{'weight':%u,'preference':%s}", terms, js_dump(term)));
    }
    if (seeded_below(dice, 2))
        js_set(made, "spec.tolerations", J("[{'key':'mine','operator':'Exists'}]"));
    return made;
}

static int64_t score(const json_t *of, const json_t *on)
{
    int64_t sum = 0;

    JS_EACH (term, js_get(of, PREFERRED)) {
        json_t *alone = json_object();

        js_append(alone, TERMS, js_get(term, "preference"));
        if (pod_selects_node(js_get(alone, "spec"), obj_name(on), js_get(on, "metadata.labels")))
            sum += js_int(term, "weight");
    }
    return sum;
}

static void a_copy_fits_and_prefers_the_nodes_that_the_pod_does(void **state UNUSED)
{
    EACH_SEED (seed, 1, 20) {
        uint64_t dice = seed;

        sync_begin(0, NULL);
        for (int i = 0; i < 4; i++) {
            const char *name = scratch_printf("n%d", i);

            put_host_node(
                name, js_dump(J("{'metadata':{'labels':%s}}", js_dump(random_labels(&dice, 3)))));
            world_settle();
            change_node(TENANT, name,
                        js_dump(J("{'metadata':{'labels':%s}}", js_dump(random_labels(&dice, 2)))));
            if (!seeded_below(&dice, 4))
                change_node(TENANT, name, i % 2 ? CORDON : TAINTS("mine", "NoSchedule"));
        }
        for (int round = 0; round < 40; round++) {
            const json_t *made = random_pod(&dice), *copy = pod_to_host(&syncer, made);
            json_t *fitting = json_array();

            JS_EACH (each, world_list(TENANT, &RES_NODES)) {
                const json_t *taint = json_array_get(js_get(each, "spec.taints"), 0);

                if ((!taint || pod_tolerates(js_get(made, "spec.tolerations"), taint)) &&
                    pod_selects_node(js_get(made, "spec"), obj_name(each),
                                     js_get(each, "metadata.labels")))
                    js_add_str(fitting, obj_name(each));
                assert_int_equal(score(copy, world_get(HOST, &RES_NODES, obj_name(each))),
                                 score(made, each));
            }
            expect_text(js_dump(made), nodes_for(copy), js_join(fitting, " "));
        }
        world_end();
    }
}

static void a_copy_changes_only_if_the_tenant_steers_it(void **state UNUSED)
{
    const json_t *made = J("{'metadata':{'namespace':'ns','name':'p'},'spec':{'nodeSelector':"
                           "{'pool':'a'},'tolerations':[{'key':'mine','operator':'Exists'}]}}");

    begin("{}");

    const char *plain = js_dump(pod_to_host(&syncer, made));
    change_node(TENANT, "n1", "{'metadata':{'labels':{'mine':'1'}}}");
    change_node(TENANT, "n2", TAINTS("mine", "NoSchedule"));
    expect_text("unaffected", js_dump(pod_to_host(&syncer, made)), plain);

    change_node(TENANT, "n1", TAINTS("shy", "PreferNoSchedule"));
    expect_text("allowed", nodes_for(pod_to_host(&syncer, made)), "n1 n2");
    assert_true(score(pod_to_host(&syncer, made), node("n1")) <
                score(pod_to_host(&syncer, made), node("n2")));
    world_end();
}

static void no_label_of_the_tenants_lifts_the_hosts_selector(void **state UNUSED)
{
    begin("{'pods':{'nodeSelector':{'pool':'a'}}}");
    put_host_node("theirs", "{'metadata':{'labels':{'pool':'b'}}}");
    world_put(TENANT, &RES_NODES,
              J("{'metadata':{'name':'theirs','labels':{'pool':'a','mine':'1'},'annotations':"
                "{'sublet.dev/stand-in':'true'}},'status':{'conditions':[{'type':'Ready',"
                "'reason':'StandIn'}]}}"));
    sync_put_pod("p", "{'spec':{'nodeSelector':{'pool':'a','mine':'1'}}}");
    world_settle();
    expect_text("nowhere", nodes_for(sync_copy(&RES_PODS, "p")), "");
    world_end();
}

static void a_waiting_pod_follows_the_nodes_and_a_running_one_is_left_alone(void **state UNUSED)
{
    begin("{}");
    sync_put_pod("p", "{'spec':{'nodeSelector':{'disk':'ssd'}}}");
    world_settle();
    expect_text("no label", nodes_for(sync_copy(&RES_PODS, "p")), "");
    change_node(TENANT, "n2", "{'metadata':{'labels':{'disk':'ssd'}}}");
    expect_text("label", nodes_for(sync_copy(&RES_PODS, "p")), "n2");
    change_node(TENANT, "n2", CORDON);
    expect_text("cordon", nodes_for(sync_copy(&RES_PODS, "p")), "");
    world_expect_quiet("waiting");
    change_node(TENANT, "n2", "{'spec':{'unschedulable':null}}");
    expect_text("no cordon", nodes_for(sync_copy(&RES_PODS, "p")), "n2");

    run_on("p", "n2");
    sync_take_writes();
    change_node(TENANT, "n2", "{'metadata':{'labels':{'disk':null}}}");
    expect_text("running", sync_take_writes(), "");
    world_expect_quiet("running");
    world_end();
}

static void only_the_tenants_own_taints_evict(void **state UNUSED)
{
    begin("{}");
    stand_in_eviction_start(
        &(struct controllers){.executor = world.executor, .tenant = world.tenant});
    sync_put_pod("p", "{}");
    sync_put_pod("patient", "{'spec':{'tolerations':[{'key':'mine','operator':'Exists',"
                            "'tolerationSeconds':100}]}}");
    run_on("p", "n1");
    run_on("patient", "n1");
    change_node(HOST, "n1", TAINTS("node.kubernetes.io/unreachable", "NoExecute"));
    assert_false(obj_deleting(pod("p")));

    change_node(TENANT, "n1", TAINTS("mine", "NoExecute"));
    assert_true(obj_deleting(sync_copy(&RES_PODS, "p")));
    assert_false(obj_deleting(pod("patient")));
    assert_true(executor_activity(world.executor).busy);
    world_run_for(100 * SECOND);
    assert_true(obj_deleting(sync_copy(&RES_PODS, "patient")));
    world_end();
}

static void bind_in_tenant(const char *name, const char *node_name)
{
    world_patch(TENANT, &RES_PODS, key_join("ns", name),
                J("{'spec':{'nodeName':'%s'},'status':{'conditions':[{'type':'PodScheduled',"
                  "'status':'True'}]}}",
                  node_name));
    world_settle();
}

static void a_pod_waits_for_its_scheduler(void **state UNUSED)
{
    static const struct {
        const char *config, *scheduler;
        bool waits;
    } rows[] = {
        {"{}", "default-scheduler", false},
        {"{}", "volcano", true},
        {"{'isolation':{'pods':{'schedulers':['volcano']}}}", "volcano", false},
        {"{'scheduler':{'enabled':true}}", "default-scheduler", true},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(rows[i].config);
        sync_put_pod("p", js_dump(J("{'spec':{'schedulerName':'%s'}}", rows[i].scheduler)));
        world_expect_quiet(rows[i].config);
        assert_int_equal(nodes_are_awaited(&syncer), rows[i].waits);
        expect_text(rows[i].config, js_str(sync_copy(&RES_PODS, "p"), "spec.schedulerName"),
                    rows[i].waits ? "" : rows[i].scheduler);
        assert_int_equal(!sync_copy(&RES_PODS, "p"), rows[i].waits);
        world_end();
    }
}

/* So the kubelet fails it if it does not fit, and its controller makes another. */
static void a_pod_that_is_made_with_its_node_skips_every_scheduler(void **state UNUSED)
{
    begin("{'scheduler':{'enabled':true}}");
    sync_put_pod("usual", "{'spec':{'nodeName':'n2'}}");
    sync_put_pod("named", "{'spec':{'nodeName':'n2','schedulerName':'mine'}}");
    world_settle();
    expect_text("usual", js_str(sync_copy(&RES_PODS, "usual"), "spec.nodeName"), "n2");
    expect_text("named", js_str(sync_copy(&RES_PODS, "named"), "spec.nodeName"), "n2");
    world_expect_quiet("preset");
    world_end();
}

static void only_the_scheduler_that_chose_the_node_says_so(void **state UNUSED)
{
    begin("{}");
    sync_put_pod("hosts", "{}");
    sync_put_pod("tenants", "{'spec':{'schedulerName':'mine'}}");
    bind_in_tenant("tenants", "n1");
    for (int is_hosts = 0; is_hosts <= 1; is_hosts++) {
        world_put(HOST, &RES_EVENTS,
                  J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'e.%d'},"
                    "'reason':'Scheduled','involvedObject':{'kind':'Pod','name':'%s'}}",
                    is_hosts, key_name(sync_host_key(is_hosts ? "hosts" : "tenants"))));
        world_settle();
        assert_int_equal(count_in(world_take_events(), "Scheduled"), is_hosts);
    }
    world_end();
}

static void a_bound_pod_asks_the_host_only_for_room_on_its_node(void **state UNUSED)
{
    begin("{'scheduler':{'enabled':true}}");
    change_node(HOST, "n2", "{'status':{'capacity':{'x.io/gpu':'1'}}}");
    change_node(TENANT, "n2",
                "{'metadata':{'labels':{'rack':'1'}},'status':{'capacity':{'x.io/seat':'5'}}}");
    sync_put_pod("p", "{'spec':{'schedulerName':'mine','nodeSelector':{'rack':'1'},"
                      "'priorityClassName':'high','topologySpreadConstraints':[{'topologyKey':"
                      "'rack'}],'containers':[{'name':'app','resources':{'limits':{'cpu':'1',"
                      "'x.io/gpu':'1','x.io/seat':'2'}}}]}}");
    bind_in_tenant("p", "n2");

    const json_t *copy = sync_copy(&RES_PODS, "p");
    expect_text("pinned", nodes_for(copy), "n2");
    expect_json("settled",
                js_pick(js_get(copy, "spec"), "nodeName schedulerName topologySpreadConstraints"),
                "{}");
    expect_json("limits", js_select(copy, "spec.containers[].resources.limits"),
                "[{'cpu':'1','x.io/gpu':'1'}]");
    expect_text("no warning", world_take_events(), "");
    world_expect_quiet("bound");

    run_on("p", "n2");
    world_patch(TENANT, &RES_PODS, "ns/p",
                J("{'spec':{'containers':[{'name':'app','resources':{'limits':{'cpu':'2',"
                  "'x.io/gpu':'1','x.io/seat':'2'}}}]}}"));
    world_settle();
    expect_json("resized",
                js_select(sync_copy(&RES_PODS, "p"), "spec.containers[].resources.limits"),
                "[{'cpu':'2','x.io/gpu':'1'}]");
    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    world_settle();
    assert_null(pod("p"));
    world_end();
}

static void select_node(enum side side, const char *node_name)
{
    json_t *patch = json_object();

    js_set_entry(patch, "metadata.annotations", SELECTED_NODE,
                 node_name ? js_string(node_name) : json_null());
    world_patch(side, &RES_CLAIMS, side == HOST ? sync_host_key("data") : "ns/data", patch);
    world_settle();
}

static void expect_selected(const char *name, const char *want)
{
    expect_text(name, obj_annotation(sync_copy(&RES_CLAIMS, "data"), SELECTED_NODE), want);
    expect_text(name, obj_annotation(world_get(TENANT, &RES_CLAIMS, "ns/data"), SELECTED_NODE),
                want);
}

static void the_hosts_provisioner_hears_the_schedulers_choice(void **state UNUSED)
{
    begin("{'isolation':{'storageClasses':['late']}}");
    put_host_node("reserved", TAINTS("green", "NoSchedule"));
    world_put(HOST, &RES_STORAGE_CLASSES, J("{'metadata':{'name':'late'},'provisioner':'x.io'}"));
    sync_put(&RES_CLAIMS, "data", "{'spec':{'storageClassName':'late'}}");
    world_settle();
    select_node(TENANT, "n1");
    expect_selected("no pod waits", NULL);

    sync_put_pod("p", "{'spec':{'schedulerName':'mine','volumes':[{'name':'v',"
                      "'persistentVolumeClaim':{'claimName':'data'}}]}}");
    world_settle();
    select_node(TENANT, "reserved");
    expect_selected("not the tenant's", NULL);
    select_node(TENANT, "n1");
    expect_selected("chosen", "n1");
    world_expect_quiet("chosen");
    select_node(HOST, NULL);
    expect_selected("turned down", NULL);
    select_node(TENANT, "n2");
    expect_selected("chosen again", "n2");
    world_end();
}

static void mint_for_node(struct world_request *request)
{
    if (!text_eq(request->subresource, "token"))
        return;
    assert_non_null(node(js_str(pod("p"), "spec.nodeName")));
    request->status = 201;
    request->reply = J("{'status':{'token':'t','expirationTimestamp':'2031-01-01T00:00:00Z'}}");
}

static void a_token_is_made_once_and_when_its_node_is_known(void **state UNUSED)
{
    static const struct {
        const char *node;
        bool comes_first;
    } rows[] = {{"n1", false}, {"n1", true}, {"unseen", false}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        json_t *fields =
            J("{'spec':{'volumes':[{'name':'t','projected':{'sources':[{'serviceAccountToken':"
              "{'path':'token'}}]}}]}}");

        begin("{}");
        world.hook = mint_for_node;
        js_set_str(fields, "spec.nodeName", i ? rows[i].node : NULL);
        sync_put_pod("p", js_dump(fields));
        world_settle();
        assert_int_equal(json_array_size(world_list(HOST, &RES_SECRETS)), rows[i].comes_first);
        run_on("p", rows[i].node);
        assert_int_equal(count_in(sync_take_writes(), " host secrets"), 1);

        const char *secret = obj_name(json_array_get(world_list(HOST, &RES_SECRETS), 0));
        for (int is_ours = 0; is_ours <= 1; is_ours++) {
            json_t *event = J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'e.%d'},"
                              "'reason':'FailedMount','involvedObject':{'kind':'Pod','name':'%s'}}",
                              is_ours, key_name(sync_host_key("p")));

            js_set_str(event, "message",
                       scratch_printf("SetUp failed : secret \"%s\" not found",
                                      is_ours ? secret : "other"));
            world_put(HOST, &RES_EVENTS, event);
            world_settle();
            assert_int_equal(count_in(world_take_events(), "FailedMount"), !is_ours);
        }
        world_expect_quiet("minted");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_nodes_that_the_tenant_may_use_are_shown),
        TEST(a_node_name_takes_no_pod_out_of_the_granted_nodes),
        TEST(the_tenants_fields_and_the_hosts_both_stay),
        TEST(a_stand_in_without_a_record_has_only_the_hosts_taints),
        TEST(a_drained_node_keeps_its_cordon_until_the_host_loses_it),
        TEST(a_copy_fits_and_prefers_the_nodes_that_the_pod_does),
        TEST(a_copy_changes_only_if_the_tenant_steers_it),
        TEST(no_label_of_the_tenants_lifts_the_hosts_selector),
        TEST(a_waiting_pod_follows_the_nodes_and_a_running_one_is_left_alone),
        TEST(only_the_tenants_own_taints_evict),
        TEST(a_pod_waits_for_its_scheduler),
        TEST(a_pod_that_is_made_with_its_node_skips_every_scheduler),
        TEST(only_the_scheduler_that_chose_the_node_says_so),
        TEST(a_bound_pod_asks_the_host_only_for_room_on_its_node),
        TEST(the_hosts_provisioner_hears_the_schedulers_choice),
        TEST(a_token_is_made_once_and_when_its_node_is_known),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
