/* Pods on a host that fails, or takes them away. The tests play its scheduler and kubelet. */
#include "contract/own_objects.h"
#include "controllers/registry.h"
#include "model/condition.h"
#include "model/pod.h"
#include "support/sync_fixture.h"

#define RUNNING                                                                                    \
    "{'spec':{'nodeName':'n1'},'status':{'phase':'Running','startTime':'" WORLD_EPOCH "',"         \
    "'conditions':[{'type':'Ready','status':'True'}]}}"
#define TAINT "{'spec':{'taints':[{'key':'reserved','effect':'NoSchedule'}]}}"

static const char *failing_plural;
static int failing_status;

static json_t *pod(void)
{
    return world_get(TENANT, &RES_PODS, "ns/p");
}

static void report(const char *name, const char *patch)
{
    world_patch(HOST, &RES_PODS, sync_host_key(name), J("%s", patch));
}

static void put_node(void)
{
    world_put(HOST, &RES_NODES,
              J("{'metadata':{'name':'n1','labels':{'zone':'a'}},"
                "'status':{'conditions':[{'type':'Ready','status':'True'}]}}"));
}

static void fail_list(struct world_request *request)
{
    if (request->side == HOST && !*request->key && text_eq(request->plural, failing_plural))
        request->status = failing_status;
}

static void begin_failing(const char *plural, int status)
{
    failing_plural = plural;
    failing_status = status;
    world.hook = fail_list;
}

static void run_pod(const char *name, const char *fields)
{
    sync_put_pod(name, fields);
    world_settle();
    if (!sync_copy(&RES_PODS, name))
        fail_msg("no copy of %s, with %s failing", name, failing_plural);
    report(name, RUNNING);
    world_settle();
    assert_true(pod_is_ready(world_get(TENANT, &RES_PODS, key_join("ns", name))));
}

static void pods_wait_only_for_lists_that_they_need(void **state UNUSED)
{
    static const int faults[] = {500, WORLD_HANGS};
    const char *needed = "pods configmaps secrets networkpolicies";
    json_t *plurals = json_object();

    sync_begin(0, NULL);
    MAP_EACH (slot, &world.host->caches)
        json_object_set(plurals, cache_resource(slot->value)->plural, json_true());
    world_end();
    assert_non_null(json_object_get(plurals, "nodes"));

    JS_EACH_KEY (plural, unused, plurals) {
        for (size_t i = 0; i < COUNT(faults) && !text_among(plural, needed); i++) {
            sync_begin(0, NULL);
            begin_failing(plural, faults[i]);
            world_restart();
            sync_put(&RES_SECRETS, "s", "{}");
            run_pod("p", "{'spec':{'imagePullSecrets':[{'name':'s'}]}}");
            world_end();
        }
    }
}

static void a_stand_in_keeps_what_was_known_and_learns_the_rest(void **state UNUSED)
{
    sync_begin(0, NULL);
    put_node();
    begin_failing("nodes", 500);
    world_restart();
    run_pod("p", "{}");
    assert_null(obj_label(world_get(TENANT, &RES_NODES, "n1"), "zone"));
    world.hook = NULL;
    world_run_for(20 * SECOND);
    expect_text("described", obj_label(world_get(TENANT, &RES_NODES, "n1"), "zone"), "a");

    sync_take_writes();
    begin_failing("nodes", 500);
    world_restart();
    world_run_for(MINUTE);
    expect_text("no writes", sync_take_writes(), "");

    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    world_delete(HOST, &RES_NODES, "n1", 0);
    world_settle();
    world.hook = NULL;
    world_run_for(20 * SECOND);
    expect_json("gone", world_list(TENANT, &RES_NODES), "[]");
    world_end();
}

static void a_preset_node_skips_the_scheduler_only_on_current_word(void **state UNUSED)
{
    static const struct {
        const char *name;
        int status;
        bool was_listed;
    } rows[] = {
        {"never listed", 500, false},   {"no answer yet", WORLD_HANGS, false},
        {"out of date", 500, true},     {"no answer any more", WORLD_HANGS, true},
        {"right withdrawn", 403, true},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        sync_begin(0, NULL);
        put_node();
        world_settle();
        sync_put_pod("open", "{'spec':{'nodeName':'n1'}}");
        world_settle();
        expect_text("open", js_str(sync_copy(&RES_PODS, "open"), "spec.nodeName"), "n1");

        begin_failing("nodes", rows[i].status);
        rows[i].was_listed ? world_expire_watches(HOST, &RES_NODES) : world_restart();
        world_run_for(SECOND);
        world_patch(HOST, &RES_NODES, "n1", J(TAINT));
        sync_put_pod("p", "{'spec':{'nodeName':'n1'}}");
        world_settle();
        expect_json(rows[i].name, js_get(sync_copy(&RES_PODS, "p"), "spec.nodeName"), NULL);
        expect_contains(rows[i].name, js_dump(js_get(sync_copy(&RES_PODS, "p"), "spec.affinity")),
                        "n1");
        world_end();
    }
}

static void fail_status_once(struct world_request *request)
{
    if (request->side == TENANT && text_eq(request->subresource, "status")) {
        request->status = 503;
        world.hook = NULL;
    }
}

static void refuse_status(struct world_request *request)
{
    if (request->side == TENANT && text_eq(request->subresource, "status"))
        request->status = 403;
}

/* A script's letters: sublet sleeps (z), wakes (w), restarts (r); the tenant deletes the pod (t);
 * the host evicts (e), deletes (d), reports failure (f) or success (s), and removes the copy (x);
 * the next status write fails (!), or all are refused (#); time passes (.). */
static void play(char step)
{
    if (step == 'z')
        world_sleep();
    if (step == 'w')
        world_wake();
    if (step == 'r')
        world_restart();
    if (step == 't')
        world_delete(TENANT, &RES_PODS, "ns/p", 30);
    if (step == 'e')
        report("p", "{'status':{'conditions':[{'type':'DisruptionTarget','status':'True',"
                    "'reason':'EvictionByEvictionAPI'}]}}");
    if (step == 'e' || step == 'd' || step == 'x')
        world_delete(HOST, &RES_PODS, sync_host_key("p"), step == 'x' ? 0 : 30);
    if (step == 'f' || step == 's')
        report("p",
               step == 'f' ? "{'status':{'phase':'Failed'}}" : "{'status':{'phase':'Succeeded'}}");
    if (step == '!' || step == '#')
        world.hook = step == '!' ? fail_status_once : refuse_status;
    if (step == '.')
        world_settle();
}

static void a_pod_that_the_host_ends_is_a_disruption_target(void **state UNUSED)
{
    static const struct {
        const char *name, *script, *want;
    } rows[] = {
        {"evicted", "e.fx", "Failed EvictionByEvictionAPI"},
        {"deleted", "d.fx", "Failed DeletionByHost"},
        {"deleted by force", "x", "Failed DeletionByHost"},
        {"evicted during sleep", "zefx.w", "Failed EvictionByEvictionAPI"},
        {"deleted during sleep", "zdfx.w", "Failed DeletionByHost"},
        {"evicted while down", "zefx.wr", "Failed DeletionByHost"},
        {"still ending at the start", "zd.wr.fx", "Failed DeletionByHost"},
        {"the status write fails once", "!d.fx", "Failed DeletionByHost"},
        {"also for a lost pod", "!x", "Failed DeletionByHost"},
        {"no status can be written", "#d.fx", "Running "},
        {"the tenant deletes it", "t.fx", "Failed "},
        {"and sublet misses its end", "t.zfx.wr", "Failed "},
        {"it had failed by itself", "f.x", "Failed "},
        {"it had succeeded unseen", "zsx.w", "Succeeded "},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        sync_begin(0, NULL);
        run_pod("p", "{'metadata':{'finalizers':['job']}}");
        for (const char *step = rows[i].script; *step; step++)
            play(*step);
        world_settle();
        expect_text(rows[i].name,
                    scratch_printf("%s %s", js_str(pod(), "status.phase"),
                                   js_str(condition_find(pod(), "DisruptionTarget"), "reason")),
                    rows[i].want);
        assert_true(obj_deleting(pod()) && !js_int(pod(), "metadata.deletionGracePeriodSeconds"));
        if (world.hook != refuse_status)
            world_expect_quiet(rows[i].name);
        world_end();
    }
}

static void start_jobs(void)
{
    job_start(&(const struct controllers){world.executor, world.tenant});
}

static void finish_pods(const char *patch)
{
    world_run_for(MINUTE);
    JS_EACH (copy, world_list(HOST, &RES_PODS))
        world_patch(HOST, &RES_PODS, obj_key(copy), J("%s", patch));
    world_run_for(MINUTE);
}

static void a_job_that_ignores_disruptions_outlasts_a_pause(void **state UNUSED)
{
    json_t *running = obj_new(&RES_CONFIG_MAPS, WORLD_HOST_NAMESPACE, OWN_RUNNING);

    sync_has_owners = true;
    EACH_SEED (seed, 0, 5) {
        SCRATCH;

        sync_begin(seed, NULL);
        start_jobs();
        world_put(HOST, &RES_CONFIG_MAPS, running);
        sync_put(&RES_JOBS, "j",
                 "{'spec':{'backoffLimit':0,'selector':{'matchLabels':{'a':'j'}},"
                 "'podFailurePolicy':{'rules':[{'action':'Ignore','onPodConditions':"
                 "[{'type':'DisruptionTarget','status':'True'}]}]},'template':{"
                 "'metadata':{'labels':{'a':'j'}},'spec':{'containers':[{'name':'app'}]}}}}");
        finish_pods(RUNNING);
        assert_int_equal(json_array_size(world_list(HOST, &RES_PODS)), 1);

        world_delete(HOST, &RES_CONFIG_MAPS, obj_key(running), 0);
        world_settle();
        JS_EACH (copy, world_list(HOST, &RES_PODS))
            world_delete(HOST, &RES_PODS, obj_key(copy), 0);
        world_put(HOST, &RES_CONFIG_MAPS, running);
        world_restart();
        start_jobs();
        finish_pods("{'spec':{'nodeName':'n1'},'status':{'phase':'Succeeded'}}");

        const json_t *job = world_get(TENANT, &RES_JOBS, "ns/j");
        assert_true(condition_is_true(job, "Complete"));
        assert_int_equal(js_int(job, "status.failed"), 0);
        world_end();
    }
    sync_has_owners = false;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pods_wait_only_for_lists_that_they_need),
        TEST(a_stand_in_keeps_what_was_known_and_learns_the_rest),
        TEST(a_preset_node_skips_the_scheduler_only_on_current_word),
        TEST(a_pod_that_the_host_ends_is_a_disruption_target),
        TEST(a_job_that_ignores_disruptions_outlasts_a_pause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
