/* The workload controllers in the simulated world, with a stand-in for scheduler and kubelet. */
#include "base/int.h"
#include "controllers/lib/template.h"
#include "controllers/registry.h"
#include "controllers/workloads/daemonset/placement.h"
#include "model/condition.h"
#include "model/pod.h"
#include "support/world.h"

#include <string.h>

#define KEY "ns/app"
#define TICK (SECOND / 2)

static void start(void)
{
    const struct controllers controllers = {world.executor, world.tenant, world.host};

    replicaset_start(&controllers);
    deployment_start(&controllers);
    statefulset_start(&controllers);
    daemonset_start(&controllers);
}

static json_t *all(const struct resource *resource)
{
    return world_list(TENANT, resource);
}

static const char *image_of(const json_t *pod)
{
    return js_str(json_array_get(js_get(pod, "spec.containers"), 0), "image");
}

/* Pods with the image "broken" never get ready, and those with "rejected" fail. */
static void play_kubelet(const json_t *pod)
{
    const char *pinned = placement_pinned((struct span){js_dump(pod), strlen(js_dump(pod))});

    if (obj_deleting(pod))
        world_delete(TENANT, &RES_PODS, obj_key(pod), 0);
    else if (!js_get(pod, "spec.nodeName"))
        world_patch(TENANT, &RES_PODS, obj_key(pod),
                    J("{'spec':{'nodeName':'%s'}}", *pinned ? pinned : "n0"));
    else if (text_eq(image_of(pod), "rejected"))
        world_patch(TENANT, &RES_PODS, obj_key(pod), J("{'status':{'phase':'Failed'}}"));
    else if (js_is(pod, "status.phase", "Pending") && !text_eq(image_of(pod), "broken"))
        world_patch(TENANT, &RES_PODS, obj_key(pod),
                    J("{'status':{'phase':'Running','conditions':[{'type':'Ready','status':'True',"
                      "'lastTransitionTime':'%s'}]}}",
                      clock_format(clock_now())));
}

static void run_ticks(unsigned ticks)
{
    while (ticks--) {
        SCRATCH;

        world_run_for(TICK);
        JS_EACH (pod, all(&RES_PODS))
            play_kubelet(pod);
    }
}

/* Until the pods have stayed as they are for a while. */
static void settle(void)
{
    const char *before = "";

    for (int round = 0; round < 60; round++) {
        run_ticks(12);

        const char *now = js_dump(js_select(all(&RES_PODS), "[].metadata.resourceVersion"));
        if (text_eq(before, now))
            return;
        before = now;
    }
    fail_msg("the pods never settle");
}

static json_t *with_image(const char *image)
{
    return J("{'template':{'metadata':{'labels':{'app':'a'}},"
             "'spec':{'containers':[{'name':'c','image':'%s'}]}}}",
             image);
}

static void put(const struct resource *resource, const char *image, const char *spec)
{
    json_t *object = J("{'metadata':{'namespace':'ns','name':'app'}}");

    js_set(object, "spec", js_merge_patch(with_image(image), J("%s", spec)));
    js_set_str(object,
               resource == &RES_REPLICATION_CONTROLLERS ? "spec.selector.app"
                                                        : "spec.selector.matchLabels.app",
               "a");
    world_put(TENANT, resource, object);
}

static void change(const struct resource *resource, const json_t *spec)
{
    world_patch(TENANT, resource, KEY, json_pack("{sO}", "spec", spec));
}

static void begin(const struct resource *resource, const char *spec)
{
    world_begin(0, start);
    for (int i = 0; i < 4; i++)
        world_put(TENANT, &RES_NODES, J("{'metadata':{'name':'n%d'}}", i));
    put(resource, "v1", spec);
    settle();
    world_take_writes();
    world_take_events();
}

static json_t *stored(const struct resource *resource)
{
    return world_get(TENANT, resource, KEY);
}

static json_t *images(void)
{
    return js_select(all(&RES_PODS), "[].spec.containers[].image");
}

static int64_t pods_with(const char *image)
{
    return (int64_t)count_in(js_dump(images()), image);
}

/* The ReplicaSets' sizes by their image. */
static json_t *sizes(void)
{
    json_t *sizes = json_object();

    JS_EACH (set, all(&RES_REPLICA_SETS))
        js_set(sizes, image_of(js_get(set, "spec.template")), js_get(set, "spec.replicas"));
    return sizes;
}

static const char *progress(void)
{
    return js_str(condition_find(stored(&RES_DEPLOYMENTS), "Progressing"), "reason");
}

/* The extremes that the pods go through. */
static struct extremes {
    int64_t most_pods, fewest_ready, most_versions;
} seen;

static void watch_pods(enum side side UNUSED, const char *plural, const char *key UNUSED,
                       const json_t *object UNUSED)
{
    SCRATCH;
    json_t *versions = json_object();
    int64_t live = 0, ready = 0;

    if (!text_eq(plural, "pods"))
        return;
    JS_EACH (pod, all(&RES_PODS)) {
        live += !obj_deleting(pod);
        ready += !obj_deleting(pod) && pod_is_ready(pod);
        js_set(versions, image_of(pod), json_true());
    }
    seen.most_pods = int_max(seen.most_pods, live);
    seen.fewest_ready = int_min(seen.fewest_ready, ready);
    seen.most_versions = int_max(seen.most_versions, (int64_t)json_object_size(versions));
}

static void rollouts_keep_their_bounds(void **state UNUSED)
{
#define ROLLING(bounds) "{'replicas':10,'strategy':{'rollingUpdate':{" bounds "}}}"
#define UPDATING(bounds)                                                                           \
    "{'replicas':4,'updateStrategy':{'type':'RollingUpdate','rollingUpdate':{" bounds "}}}"
    static const struct {
        const struct resource *resource;
        const char *spec;
        int64_t pods, most_pods, fewest_ready, most_versions;
    } rows[] = {
        {&RES_DEPLOYMENTS, ROLLING("'maxSurge':'25%','maxUnavailable':'25%'"), 10, 13, 8, 2},
        {&RES_DEPLOYMENTS, ROLLING("'maxSurge':1,'maxUnavailable':0"), 10, 11, 10, 2},
        {&RES_DEPLOYMENTS, ROLLING("'maxSurge':0,'maxUnavailable':'1%'"), 10, 10, 9, 2},
        {&RES_DEPLOYMENTS, "{'replicas':3,'strategy':{'type':'Recreate'}}", 3, 3, 0, 1},
        {&RES_STATEFUL_SETS, UPDATING("'partition':0"), 4, 4, 3, 2},
        {&RES_STATEFUL_SETS, UPDATING("'maxUnavailable':2"), 4, 4, 2, 2},
        {&RES_STATEFUL_SETS, "{'replicas':3,'updateStrategy':{'type':'RollingUpdate'}}", 3, 3, 2,
         2},
        {&RES_STATEFUL_SETS, "{'replicas':3,'podManagementPolicy':'Parallel'}", 3, 3, 2, 2},
        {&RES_DAEMON_SETS, UPDATING("'maxUnavailable':1"), 4, 4, 3, 2},
        {&RES_DAEMON_SETS, UPDATING("'maxUnavailable':'30%'"), 4, 4, 2, 2},
        {&RES_DAEMON_SETS, UPDATING("'maxSurge':2,'maxUnavailable':0"), 4, 6, 4, 2},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        SCRATCH;

        begin(rows[i].resource, rows[i].spec);
        seen = (struct extremes){.fewest_ready = INT64_MAX};
        world.observer = watch_pods;
        change(rows[i].resource, with_image("v2"));
        settle();
        expect_text(scratch_printf("%s %s", rows[i].resource->kind, rows[i].spec),
                    scratch_printf("%ld %ld %ld %ld", pods_with("v2"), seen.most_pods,
                                   seen.fewest_ready, seen.most_versions),
                    scratch_printf("%ld %ld %ld %ld", rows[i].pods, rows[i].most_pods,
                                   rows[i].fewest_ready, rows[i].most_versions));
        world_expect_quiet(rows[i].spec);
        world_end();
    }
}

static void the_least_useful_pod_goes_first(void **state UNUSED)
{
    static const struct {
        const char *name, *loser;
    } rows[] = {
        {"unscheduled", "{'spec':{'nodeName':null}}"},
        {"pending", "{'status':{'phase':'Pending'}}"},
        {"unready", "{'status':{'conditions':null}}"},
        {"cheap",
         "{'metadata':{'annotations':{'controller.kubernetes.io/pod-deletion-cost':'-1'}}}"},
        {"restarting", "{'status':{'containerStatuses':[{'restartCount':2}]}}"},
        {"young", "{'metadata':{'creationTimestamp':'2029-06-01T00:00:00Z'}}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        world_begin(0, start);
        for (int n = 0; n < 3; n++)
            world_put(TENANT, &RES_PODS,
                      js_merge_patch(
                          J("{'metadata':{'namespace':'ns','name':'p%d','labels':{'app':'a'},"
                            "'creationTimestamp':'2029-01-01T00:00:00Z'},'spec':{'nodeName':'n'},"
                            "'status':{'phase':'Running','conditions':[{'type':'Ready',"
                            "'status':'True'}]}}",
                            n),
                          J("%s", n == 1 ? rows[i].loser : "{}")));
        world_run_for(SECOND);
        put(&RES_REPLICA_SETS, "v1", "{'replicas':2}");
        world_settle();
        expect_text(rows[i].name, world_take_events(), "SuccessfulDelete: Deleted pod: p1");
        world_end();
    }
}

static void a_relabelled_pod_is_released_and_a_stranger_ignored(void **state UNUSED)
{
    begin(&RES_REPLICATION_CONTROLLERS, "{'replicas':1}");

    const char *key = obj_key(json_array_get(all(&RES_PODS), 0));
    world_put(TENANT, &RES_PODS,
              J("{'metadata':{'namespace':'ns','name':'x','labels':{'b':'c'}}}"));
    world_put(TENANT, &RES_PODS,
              J("{'metadata':{'namespace':'other','name':'x','labels':{'app':'a'}}}"));
    settle();
    expect_text("unrelated pods", world_take_writes(), "");

    world_patch(TENANT, &RES_PODS, key, J("{'metadata':{'labels':{'app':'b'}}}"));
    settle();
    assert_null(obj_controller(world_get(TENANT, &RES_PODS, key)));
    assert_int_equal(pods_with("v1"), 2);
    world_end();
}

static size_t pods_allowed;

static void enforce_quota(struct world_request *request)
{
    if (text_eq(request->method, "POST") && text_eq(request->plural, "pods") &&
        json_array_size(all(&RES_PODS)) >= pods_allowed) {
        request->status = 403;
        request->message = "exceeded quota";
    }
}

static void a_million_replicas_meet_the_quota(void **state UNUSED)
{
    begin(&RES_DEPLOYMENTS, "{'replicas':0}");
    world.hook = enforce_quota;
    pods_allowed = 3;
    change(&RES_DEPLOYMENTS, J("{'replicas':1000000}"));
    world_run_for(MINUTE);
    assert_in_range(count_in(world_take_writes(), "POST tenant pods"), 4, 20);

    const char *events = world_take_events();
    assert_int_equal(count_in(events, "FailedCreate: Error creating: exceeded quota"), 1);
    assert_int_equal(count_in(events, "TooManyReplicas: sublet runs at most 10000 pods"), 1);
    expect_text("cause",
                js_str(condition_find(stored(&RES_DEPLOYMENTS), "ReplicaFailure"), "message"),
                "exceeded quota");

    pods_allowed = 100;
    change(&RES_DEPLOYMENTS, J("{'replicas':70}"));
    world_run_for(MINUTE);
    assert_int_equal(pods_with("v1"), 70);
    assert_null(condition_find(stored(&RES_DEPLOYMENTS), "ReplicaFailure"));
    assert_in_range(count_in(world_take_events(), "SuccessfulCreate"), 20, 26);
    world_end();
}

static void a_refusal_wastes_no_more_creates_than_there_are_pods(void **state UNUSED)
{
    static const size_t rows[] = {0, 1, 6, 20};

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(&RES_REPLICA_SETS, scratch_printf("{'replicas':%zu}", rows[i]));
        world.hook = enforce_quota;
        pods_allowed = 0;
        change(&RES_REPLICA_SETS, J("{'replicas':500}"));
        world_run_for(SECOND / 4);
        assert_int_equal(count_in(world_take_writes(), "POST"), rows[i] + 1);
        world_run_for(SECOND / 2);
        assert_int_equal(count_in(world_take_writes(), "POST"), 1);
        world_end();
    }
}

static void a_big_set_reports_on_its_way(void **state UNUSED)
{
    world_begin(0, start);
    put(&RES_REPLICA_SETS, "v1", "{'replicas':600}");
    world_settle();

    const char *writes = world_take_writes();
    assert_int_equal(count_in(writes, "POST"), 600);
    assert_int_equal(count_in(writes, "/status"), 2);
    world_end();
}

static void a_stuck_rollout_scales_in_proportion(void **state UNUSED)
{
    static const struct {
        int replicas;
        const char *want;
    } rows[] = {
        {15, "{'v1':11,'broken':7}"}, {11, "{'v1':9,'broken':5}"}, {30, "{'v1':20,'broken':13}"},
        {5, "{'v1':5,'broken':3}"},   {0, "{'v1':0,'broken':0}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        SCRATCH;

        begin(&RES_DEPLOYMENTS, ROLLING("'maxSurge':3,'maxUnavailable':2"));
        change(&RES_DEPLOYMENTS, with_image("broken"));
        settle();
        expect_json("stuck", sizes(), "{'v1':8,'broken':5}");
        change(&RES_DEPLOYMENTS, J("{'replicas':%d,'paused':true}", rows[i].replicas));
        settle();
        expect_json(rows[i].want, sizes(), rows[i].want);
        world_expect_quiet("scaled");
        world_end();
    }
}

static void the_deadline_waits_for_a_pause(void **state UNUSED)
{
    begin(&RES_DEPLOYMENTS, "{'replicas':1,'progressDeadlineSeconds':60}");
    expect_text("done", progress(), "NewReplicaSetAvailable");
    change(&RES_DEPLOYMENTS, with_image("broken"));
    settle();
    change(&RES_DEPLOYMENTS, J("{'paused':true}"));
    world_run_for(5 * MINUTE);
    expect_text("paused", progress(), "DeploymentPaused");
    change(&RES_DEPLOYMENTS, J("{'paused':null}"));
    world_run_for(59 * SECOND);
    expect_text("resumed", progress(), "DeploymentResumed");
    world_run_for(3 * SECOND);
    expect_text("late", progress(), "ProgressDeadlineExceeded");
    world_expect_quiet("timed out");
    world_end();
}

static void edit_templates(struct world_request *request)
{
    if (text_eq(request->method, "POST") && text_eq(request->plural, "replicasets"))
        js_set_str(request->object, "spec.template.spec.injected", "yes");
}

static void a_webhook_cannot_cause_endless_replica_sets(void **state UNUSED)
{
    world_begin(0, start);
    world.hook = edit_templates;
    put(&RES_DEPLOYMENTS, "v1", "{'replicas':1,'progressDeadlineSeconds':600}");
    settle();
    assert_int_equal(json_array_size(all(&RES_REPLICA_SETS)), 3);
    expect_text("reason", progress(), "ReplicaSetCreateError");
    world_expect_quiet("given up");
    world_end();
}

static void the_rollback_annotation_undoes_a_rollout(void **state UNUSED)
{
    static const struct {
        const char *asked, *image, *event;
    } rows[] = {
        {"0", "v2", "to revision 2"},
        {"1", "v1", "to revision 1"},
        {"3", "v3", "DeploymentRollbackTemplateUnchanged"},
        {"7", "v3", "DeploymentRollbackRevisionNotFound"},
    };
    const char *key = "deprecated.deployment.rollback.to";

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(&RES_DEPLOYMENTS, "{'replicas':1}");
        change(&RES_DEPLOYMENTS, with_image("v2"));
        settle();
        world_patch(TENANT, &RES_DEPLOYMENTS, KEY,
                    json_pack("{so s{s{ss}}}", "spec", with_image("v3"), "metadata", "annotations",
                              "cause", "third"));
        settle();
        world_patch(TENANT, &RES_DEPLOYMENTS, KEY,
                    J("{'metadata':{'annotations':{'%s':'%s'}}}", key, rows[i].asked));
        settle();

        const json_t *deployment = stored(&RES_DEPLOYMENTS);
        expect_text(rows[i].asked, image_of(json_array_get(all(&RES_PODS), 0)), rows[i].image);
        expect_contains(rows[i].asked, world_take_events(), rows[i].event);
        expect_text(rows[i].asked, obj_annotation(deployment, "cause"),
                    text_eq(rows[i].image, "v3") ? "third" : NULL);
        assert_null(obj_annotation(deployment, key));
        assert_int_equal(json_array_size(all(&RES_REPLICA_SETS)), 3);
        world_expect_quiet(rows[i].asked);
        world_end();
    }
}

static void a_revision_has_64_bits(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"3546343826724305832", "3546343826724305833"},
        {"4294967295", "4294967296"},
        {"9223372036854775807", "9223372036854775807"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *key = "deployment.kubernetes.io/revision";

        begin(&RES_DEPLOYMENTS, "{'replicas':1}");
        world_patch(TENANT, &RES_REPLICA_SETS, obj_key(json_array_get(all(&RES_REPLICA_SETS), 0)),
                    J("{'metadata':{'annotations':{'%s':'%s'}}}", key, rows[i][0]));
        change(&RES_DEPLOYMENTS, with_image("v2"));
        settle();
        expect_text(rows[i][0], obj_annotation(world_get(TENANT, &RES_DEPLOYMENTS, KEY), key),
                    rows[i][1]);
        world_expect_quiet(rows[i][0]);
        world_end();
    }
}

static void revisions_are_spelled_as_go_does(void **state UNUSED)
{
    const char *text = "{\"b\":\"<a>&\\u001f\\\\u001F\\u2028\\u20ac\\n\",\"a\":null}";

    expect_text("bytes", js_dump_like_go(js_parse(text, strlen(text), NULL)),
                "{\"a\":null,\"b\":\"\\u003ca\\u003e\\u0026\\u001f\\\\u001F\\u2028\u20ac\\n\"}");
    /* FNV-1 of "0" is 84696367. */
    expect_text("hash", template_hash("", 0), "d8bfb7bc");
}

static void spell_as_before_1_34(struct world_request *request)
{
    if (!text_eq(request->method, "POST"))
        return;
    if (text_eq(request->plural, "controllerrevisions"))
        js_set(request->object, "data.spec.template.metadata.creationTimestamp", json_null());
    if (text_eq(request->plural, "replicasets"))
        js_set(request->object, "spec.template.metadata.creationTimestamp", json_null());
}

static void a_revision_is_known_in_either_spelling(void **state UNUSED)
{
    const struct resource *kinds[] = {&RES_STATEFUL_SETS, &RES_DAEMON_SETS, &RES_DEPLOYMENTS};

    for (size_t i = 0; i < COUNT(kinds); i++) {
        world_begin(0, start);
        world.hook = spell_as_before_1_34;
        put(kinds[i], "v1", "{'replicas':1}");
        settle();

        json_t *revisions = all(&RES_CONTROLLER_REVISIONS);
        json_array_extend(revisions, all(&RES_REPLICA_SETS));
        assert_int_equal(json_array_size(revisions), 1);
        expect_contains(kinds[i]->kind, js_dump(revisions), "\"creationTimestamp\":null");
        world_expect_quiet(kinds[i]->kind);
        world_end();
    }
}

static void pods_below_the_partition_come_back_as_they_were(void **state UNUSED)
{
    begin(&RES_STATEFUL_SETS, UPDATING("'partition':2"));
    change(&RES_STATEFUL_SETS, with_image("v2"));
    settle();
    world_delete(TENANT, &RES_PODS, KEY "-0", 0);
    settle();
    expect_json("images", images(), "['v1','v1','v2','v2']");
    world_end();
}

static void claims_follow_the_retention_policy(void **state UNUSED)
{
    static const struct {
        const char *deleted, *scaled, *want;
    } rows[] = {
        {"Retain", "Retain", "[]"},
        {"Delete", "Retain", "['app','app']"},
        {"Retain", "Delete", "['app-1']"},
        {"Delete", "Delete", "['app','app-1']"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(&RES_STATEFUL_SETS,
              "{'replicas':2,'volumeClaimTemplates':[{'metadata':{'name':'d'},'spec':{}}]}");
        change(&RES_STATEFUL_SETS, J("{'replicas':1,'persistentVolumeClaimRetentionPolicy':{"
                                     "'whenDeleted':'%s','whenScaled':'%s'}}",
                                     rows[i].deleted, rows[i].scaled));
        settle();
        expect_json("owners", js_select(all(&RES_CLAIMS), "[].metadata.ownerReferences[].name"),
                    rows[i].want);

        /* A claim that is left to the garbage collector must go before its ordinal returns. */
        change(&RES_STATEFUL_SETS, J("{'replicas':2}"));
        settle();
        assert_int_equal(pods_with("v1"), text_eq(rows[i].scaled, "Delete") ? 1 : 2);
        world_delete(TENANT, &RES_CLAIMS, "ns/d-app-1", 0);
        settle();
        assert_int_equal(pods_with("v1"), 2);
        world_end();
    }
}

static void daemons_heed_selectors_and_taints(void **state UNUSED)
{
#define TAINT(key, effect) "{'spec':{'taints':[{'key':'" key "','effect':'" effect "'}]}}"
#define AFFINITY(terms)                                                                            \
    "{'affinity':{'nodeAffinity':{'requiredDuringSchedulingIgnoredDuringExecution':{"              \
    "'nodeSelectorTerms':[" terms "]}}}}"
    static const struct {
        const char *spec, *node;
        enum placement want;
    } rows[] = {
        {"{}", "{}", PLACEMENT_WANTED},
        {"{'nodeName':'other'}", "{}", PLACEMENT_NEVER},
        {"{'nodeSelector':{'zone':'b'}}", "{}", PLACEMENT_NEVER},
        {AFFINITY("{}"), "{}", PLACEMENT_NEVER},
        {AFFINITY("{},{'matchExpressions':[{'key':'zone','operator':'Exists'}]}"), "{}",
         PLACEMENT_WANTED},
        {AFFINITY("{'matchFields':[{'key':'metadata.name','operator':'NotIn','values':['n']}]}"),
         "{}", PLACEMENT_NEVER},
        {"{}", TAINT("x", "PreferNoSchedule"), PLACEMENT_WANTED},
        {"{}", TAINT("x", "NoSchedule"), PLACEMENT_KEEP},
        {"{}", TAINT("x", "NoExecute"), PLACEMENT_NEVER},
        {"{'tolerations':[{'operator':'Exists'}]}", TAINT("x", "NoExecute"), PLACEMENT_WANTED},
        {"{}", TAINT("node.kubernetes.io/unschedulable", "NoSchedule"), PLACEMENT_WANTED},
        {"{}", TAINT("node.kubernetes.io/network-unavailable", "NoSchedule"), PLACEMENT_KEEP},
        {"{'hostNetwork':true}", TAINT("node.kubernetes.io/network-unavailable", "NoSchedule"),
         PLACEMENT_WANTED},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *node = js_dump(js_merge_patch(
            J("{'metadata':{'name':'n','labels':{'zone':'a'}}}"), J("%s", rows[i].node)));

        if (placement_on(placement_spec(J("%s", rows[i].spec)),
                         (struct span){node, strlen(node)}) != rows[i].want)
            fail_msg("%s on %s", rows[i].spec, rows[i].node);
    }
}

static void failed_daemons_are_replaced_ever_more_slowly(void **state UNUSED)
{
    world_begin(0, start);
    world_put(TENANT, &RES_NODES, J("{'metadata':{'name':'n0'}}"));
    put(&RES_DAEMON_SETS, "rejected", "{}");
    run_ticks(5 * MINUTE / TICK);
    assert_in_range(count_in(world_take_writes(), "POST tenant pods"), 8, 11);
    world_end();
}

static void disturb(const struct resource *resource, uint64_t *dice)
{
    const json_t *pods = all(&RES_PODS);
    const char *victim = obj_key(json_array_get(pods, seeded_below(dice, 5)));

    switch (seeded_below(dice, 7)) {
    case 0:
    case 1:
        change(resource, J("{'replicas':%u}", seeded_below(dice, 7)));
        break;
    case 2:
    case 3:
        change(resource, with_image(scratch_printf("v%u", seeded_below(dice, 4))));
        break;
    case 4:
        if (*victim)
            world_delete(TENANT, &RES_PODS, victim, 0);
        break;
    case 5:
        if (*victim)
            world_patch(TENANT, &RES_PODS, victim,
                        J("{'status':{'phase':'Failed','conditions':null}}"));
        break;
    default:
        world_restart();
    }
}

static void expect_converged(const char *name, const struct resource *resource)
{
    const json_t *owner = stored(resource);
    bool is_daemon = resource == &RES_DAEMON_SETS;
    bool rolls = resource != &RES_REPLICA_SETS && resource != &RES_REPLICATION_CONTROLLERS;
    int64_t want = is_daemon ? 4 : js_int(owner, "spec.replicas"), live = 0, good = 0;

    JS_EACH (pod, all(&RES_PODS)) {
        live += !pod_is_finished(pod);
        good += pod_is_ready(pod) &&
                (!rolls || text_eq(image_of(pod), image_of(js_get(owner, "spec.template"))));
    }
    expect_text(
        name,
        scratch_printf(
            "%ld %ld %ld %ld", live, good,
            js_int(owner, is_daemon ? "status.numberAvailable" : "status.availableReplicas"),
            js_int(owner, "status.observedGeneration")),
        scratch_printf("%ld %ld %ld %ld", want, want, want, js_int(owner, "metadata.generation")));
    assert_in_range(json_array_size(all(&RES_CONTROLLER_REVISIONS)), 0, 2);
    assert_in_range(json_array_size(all(&RES_REPLICA_SETS)), 0, 2);
}

static void every_kind_converges_on_a_rough_network(void **state UNUSED)
{
    static const struct {
        const struct resource *resource;
        const char *spec;
    } rows[] = {
        {&RES_REPLICA_SETS, "{'replicas':3}"},
        {&RES_REPLICATION_CONTROLLERS, "{'replicas':3}"},
        {&RES_DEPLOYMENTS, ROLLING("'maxSurge':'25%','maxUnavailable':'25%'")},
        {&RES_DEPLOYMENTS, "{'replicas':3,'strategy':{'type':'Recreate'}}"},
        {&RES_STATEFUL_SETS, UPDATING("'partition':0")},
        {&RES_STATEFUL_SETS,
         "{'replicas':3,'podManagementPolicy':'Parallel','updateStrategy':{'type':'RollingUpdate'},"
         "'volumeClaimTemplates':[{'metadata':{'name':'d'}}]}"},
        {&RES_DAEMON_SETS, UPDATING("'maxUnavailable':1")},
        {&RES_DAEMON_SETS, UPDATING("'maxSurge':1")},
    };

    EACH_SEED (seed, 1, 5 * COUNT(rows)) {
        SCRATCH;
        const struct resource *resource = rows[seed % COUNT(rows)].resource;
        const char *name = scratch_printf("%s, seed %d", resource->kind, (int)seed);
        uint64_t dice = seed;

        world_begin(seed, start);
        for (int i = 0; i < 4; i++)
            world_put(TENANT, &RES_NODES, J("{'metadata':{'name':'n%d'}}", i));
        put(resource, "v1", rows[seed % COUNT(rows)].spec);
        change(resource, J("{'minReadySeconds':%u,'progressDeadlineSeconds':600,"
                           "'revisionHistoryLimit':1}",
                           1 + seeded_below(&dice, 2)));
        for (int step = 0; step < 15; step++) {
            disturb(resource, &dice);
            run_ticks(seeded_below(&dice, 5));
        }
        settle();
        expect_converged(name, resource);
        world_expect_quiet(name);
        world_end();
    }
}

static void sleep_does_not_hasten_the_replacement_of_failed_daemons(void **state UNUSED)
{
    world_begin(0, start);
    world_put(TENANT, &RES_NODES, J("{'metadata':{'name':'n0'}}"));
    put(&RES_DAEMON_SETS, "rejected", "{}");
    for (int64_t end = clock_now() + 5 * MINUTE; clock_now() < end;) {
        run_ticks(1);
        world_doze_for(SECOND);
    }
    assert_in_range(count_in(world_take_writes(), "POST tenant pods"), 8, 11);
    world_end();
}

static void run_version(const char *version)
{
    world_set_version(TENANT, version);
    world_restart();
    settle();
}

static void a_parallel_set_replaces_broken_pods_outside_its_budget(void **state UNUSED)
{
    world_begin(0, start);
    put(&RES_STATEFUL_SETS, "broken",
        "{'replicas':3,'podManagementPolicy':'Parallel','updateStrategy':{'type':'RollingUpdate',"
        "'rollingUpdate':{'maxUnavailable':1,'partition':1}}}");
    settle();
    change(&RES_STATEFUL_SETS, with_image("v1"));
    settle();
    expect_json("above the partition", images(), "['broken','v1','v1']");
    change(&RES_STATEFUL_SETS, with_image("v2"));
    settle();
    expect_json("healthy pods wait for room", images(), "['broken','v1','v1']");
    change(&RES_STATEFUL_SETS, J("{'updateStrategy':{'rollingUpdate':{'partition':0}}}"));
    settle();
    expect_json("all", images(), "['v2','v2','v2']");
    world_expect_quiet("rolled");
    world_end();
}

static void a_set_that_updates_on_delete_completes_from_1_37(void **state UNUSED)
{
    begin(&RES_STATEFUL_SETS, "{'replicas':1,'updateStrategy':{'type':'OnDelete'}}");

    const char *first = js_str(stored(&RES_STATEFUL_SETS), "status.currentRevision");
    change(&RES_STATEFUL_SETS, with_image("v2"));
    settle();
    world_delete(TENANT, &RES_PODS, KEY "-0", 0);
    run_version("v1.36.2");
    expect_text("1.36", js_str(stored(&RES_STATEFUL_SETS), "status.currentRevision"), first);
    run_version("v1.37.0");
    assert_string_not_equal(js_str(stored(&RES_STATEFUL_SETS), "status.currentRevision"), first);
    world_expect_quiet("complete");
    world_end();
}

static void terminating_pods_are_counted_from_1_35(void **state UNUSED)
{
    const struct resource *const kinds[] = {&RES_DEPLOYMENTS, &RES_REPLICA_SETS,
                                            &RES_REPLICATION_CONTROLLERS};
    const char *path = "status.terminatingReplicas";

    for (size_t i = 0; i < COUNT(kinds); i++) {
        bool counts = kinds[i] != &RES_REPLICATION_CONTROLLERS;

        begin(kinds[i], "{'replicas':2}");
        assert_null(js_get(stored(kinds[i]), path));
        run_version("v1.35.0");
        assert_int_equal(js_int_or(stored(kinds[i]), path, -1), counts ? 0 : -1);

        const char *key = obj_key(json_array_get(all(&RES_PODS), 0));
        world_delete(TENANT, &RES_PODS, key, 30);
        world_settle();
        assert_int_equal(js_int_or(stored(kinds[i]), path, -1), counts ? 1 : -1);
        world_patch(TENANT, &RES_PODS, key, J("{'status':{'phase':'Failed'}}"));
        world_settle();
        assert_int_equal(js_int_or(stored(kinds[i]), path, -1), counts ? 0 : -1);
        settle();
        world_expect_quiet(kinds[i]->kind);
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(rollouts_keep_their_bounds),
        TEST(the_least_useful_pod_goes_first),
        TEST(a_relabelled_pod_is_released_and_a_stranger_ignored),
        TEST(a_million_replicas_meet_the_quota),
        TEST(a_refusal_wastes_no_more_creates_than_there_are_pods),
        TEST(a_big_set_reports_on_its_way),
        TEST(a_stuck_rollout_scales_in_proportion),
        TEST(the_deadline_waits_for_a_pause),
        TEST(a_webhook_cannot_cause_endless_replica_sets),
        TEST(the_rollback_annotation_undoes_a_rollout),
        TEST(a_revision_has_64_bits),
        TEST(revisions_are_spelled_as_go_does),
        TEST(a_revision_is_known_in_either_spelling),
        TEST(pods_below_the_partition_come_back_as_they_were),
        TEST(claims_follow_the_retention_policy),
        TEST(daemons_heed_selectors_and_taints),
        TEST(failed_daemons_are_replaced_ever_more_slowly),
        TEST(every_kind_converges_on_a_rough_network),
        TEST(sleep_does_not_hasten_the_replacement_of_failed_daemons),
        TEST(a_parallel_set_replaces_broken_pods_outside_its_budget),
        TEST(a_set_that_updates_on_delete_completes_from_1_37),
        TEST(terminating_pods_are_counted_from_1_35),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
