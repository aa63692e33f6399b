#include "base/buf.h"
#include "model/condition.h"
#include "model/pod.h"
#include "node/cri/cri.h"
#include "node/pod/pods.h"
#include "node/resources/cgroups.h"
#include "support/folder.h"
#include "support/sim_runtime.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define MAIN "{'name': 'main', 'image': 'app:1'}"
#define RUNS(name, code, lifetime)                                                                 \
    "{'name': '" name "', 'image': 'app:1', 'args': ['" #code "', '" #lifetime "']}"
#define SIDECAR(name) "{'name': '" name "', 'image': 'app:1', 'restartPolicy': 'Always'}"
#define WITH(fields) "{'name': 'main', 'image': 'app:1', " fields "}"
#define PROBE(kind, word) "'" kind "Probe': {'exec': {'command': ['" word "']}, 'periodSeconds': 1}"
#define HOOK(kind) "'lifecycle': {'" kind "': {'exec': {'command': ['hook']}}}"
#define CPU(amount) WITH("'resources': {'requests': {'cpu': '" amount "'}}")
#define RULE(action, operator, code)                                                               \
    "'restartPolicyRules': [{'action': '" action "', 'exitCodes': {'operator': '"                  \
    operator"', 'values': [" #code "]}}]"
#define ALL_ON(code) "'restartPolicy': 'Never', " RULE("RestartAllContainers", "In", code)
#define OTHER "{'name': 'other', 'image': 'app:1'}"
#define MANIFEST                                                                                   \
    "apiVersion: v1\nkind: Pod\nmetadata: {name: fixed, namespace: ns}\n"                          \
    "spec: {containers: [{name: main, image: 'app:1'}]}\n"
#define MIRROR "fixed-" SIM_NODE

static json_t *put_pod(const char *name, const char *spec)
{
    return world_put(TENANT, &RES_PODS,
                     J("{'metadata': {'namespace': 'ns', 'name': '%s'}, 'spec': {%s}, "
                       "'status': {'phase': 'Pending', 'qosClass': 'Stored'}}",
                       name, scratch_printf("'nodeName': '" SIM_NODE "', %s", spec)));
}

static json_t *get_pod(const char *name)
{
    return world_get(TENANT, &RES_PODS, key_join("ns", name));
}

static void patch_pod(const char *name, const json_t *patch)
{
    world_patch(TENANT, &RES_PODS, key_join("ns", name), patch);
}

/* "PHASE[/REASON] NAME=STATE*RESTARTS ...", where a state is "ready", "running" or its reason. */
static const char *summary(const char *name)
{
    AUTO_BUF struct buf out = {0};
    const json_t *status = js_get(get_pod(name), "status");
    json_t *all = js_select(status, "initContainerStatuses[]");

    buf_printf(&out, "%s%s%s", js_str(status, "phase"), js_get(status, "reason") ? "/" : "",
               js_str(status, "reason"));
    json_array_extend(all, js_get(status, "containerStatuses"));
    JS_EACH (each, all) {
        const char *running = js_bool(each, "ready") ? "ready" : "running";

        buf_printf(&out, " %s=%s%s%s", js_str(each, "name"), js_str(each, "state.waiting.reason"),
                   js_str(each, "state.terminated.reason"),
                   js_get(each, "state.running") ? running : "");
        if (js_int(each, "restartCount"))
            buf_printf(&out, "*%" PRId64, js_int(each, "restartCount"));
    }
    return buf_scratch(&out);
}

/* Without the creation that comes before each start. */
static const char *calls(void)
{
    AUTO_BUF struct buf out = {0};
    const char *all = scratch_printf(" %s", sim_take_calls());

    for (const char *call; (call = text_next(&all, ';'));)
        if (!text_starts(call, " create"))
            buf_printf(&out, "%s%s", out.len ? ";" : "", out.len ? call : call + 1);
    return buf_scratch(&out);
}

static void begin_with(const char *spec)
{
    sim_begin(0);
    put_pod("p", spec);
    world_run_for(5 * SECOND);
    sim_take_calls();
    world_take_writes();
    world_take_events();
}

static void expect_quiet(const char *name)
{
    world_settle();
    sim_take_calls();
    world_expect_quiet(name);
    expect_text(name, sim_take_calls(), "");
}

static void test_lives(void **state UNUSED)
{
    static const struct {
        const char *name, *spec, *calls, *summary;
    } rows[] = {
        {"a plain pod runs", "'containers': [" MAIN "]", "run; start main", "Running main=ready"},
        {"a pod succeeds", "'restartPolicy': 'Never', 'containers': [" RUNS("main", 0, 500) "]",
         "run; start main; halt", "Succeeded main=Completed"},
        {"a pod fails", "'restartPolicy': 'Never', 'containers': [" RUNS("main", 1, 500) "]",
         "run; start main; halt", "Failed main=Error"},
        {"init containers run singly",
         "'initContainers': [" RUNS("b", 0, 900) ", " RUNS("a", 0, 0) "], 'containers': [" MAIN "]",
         "run; start b; start a; start main", "Running b=Completed a=Completed main=ready"},
        {"a failed init container ends it",
         "'restartPolicy': 'Never', 'initContainers': [" SIDECAR("s") ", " RUNS(
             "a", 1, 0) "], "
                        "'containers': [" MAIN "]",
         "run; start s; start a; stop s; halt", "Failed s=Completed a=Error main=PodInitializing"},
        {"sidecars stop last, in reverse",
         "'restartPolicy': 'OnFailure', 'initContainers': [" SIDECAR("s") ", " SIDECAR(
             "t") "], "
                  "'containers': [" RUNS("main", 0, 900) "]",
         "run; start s; start t; start main; stop t; stop s; halt",
         "Succeeded s=Completed t=Completed main=Completed"},
        {"a failed liveness probe kills",
         "'restartPolicy': 'Never', 'containers': [" WITH(PROBE("liveness", "false")) "]",
         "run; start main; stop main; halt", "Succeeded main=Completed"},
        {"a failed postStart hook kills",
         "'restartPolicy': 'Never', 'containers': [" WITH(HOOK("postStart")) "]",
         "run; start main; hook main; stop main; halt", "Succeeded main=Completed"},
        {"a deadline ends it",
         "'activeDeadlineSeconds': 9, 'containers': [" WITH(HOOK("preStop")) "]",
         "run; start main; hook main; stop main; halt", "Failed/DeadlineExceeded main=Completed"},
        {"a container's own policy comes first",
         "'containers': [" WITH("'restartPolicy': 'Never', 'args': ['1', '0']") "]",
         "run; start main; halt", "Failed main=Error"},
        {"a rule that does not match leaves the policy",
         "'containers': [" WITH(ALL_ON(42) ", 'args': ['1', '0']") "]", "run; start main; halt",
         "Failed main=Error"},
        {"a sidecar that is stopped at the end restarts nothing",
         "'restartPolicy': 'Never', 'containers': [" RUNS(
             "main", 0, 900) "], 'initContainers': ["
                             "{'name': 's', 'image': 'app:1', 'restartPolicy': 'Always', " RULE(
                                 "RestartAllContainers", "NotIn", 5) "}]",
         "run; start s; start main; stop s; halt", "Succeeded s=Completed main=Completed"},
        {"Always pulls", "'containers': [" WITH("'imagePullPolicy': 'Always'") "]",
         "run; pull app:1; start main", "Running main=ready"},
        {"too large", "'containers': [" CPU("5") "]", "", "Failed/OutOfcpu"},
        {"a device",
         "'containers': [" WITH("'resources': {'requests': {'a.example/gpu': '1'}}") "]", "",
         "Failed/Unsupported"},
        {"an NFS volume",
         "'volumes': [{'name': 'v', 'nfs': {'server': 'd'}}], 'containers': [" WITH(
             "'volumeMounts': [{'name': 'v', 'mountPath': '/v'}]") "]",
         "", "Failed/Unsupported"},
        {"a user namespace", "'hostUsers': false, 'containers': [" MAIN "]", "",
         "Failed/Unsupported"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        sim_begin(0);
        put_pod("p", rows[i].spec);
        world_run_for(MINUTE);
        expect_text(rows[i].name, calls(), rows[i].calls);
        expect_text(rows[i].name, summary("p"), rows[i].summary);
        expect_json(rows[i].name, js_get(get_pod("p"), "status.qosClass"), "'Stored'");
        assert_non_null(js_get(get_pod("p"), "status.startTime"));
        expect_quiet(rows[i].name);
        world_end();
    }
}

static struct buf gaps;
static int64_t last_start;

static void note_gap(const json_t *container UNUSED)
{
    if (last_start)
        buf_printf(&gaps, "%" PRId64 " ", (clock_now() - last_start) / (2 * SECOND) * 2);
    last_start = clock_now();
}

static void test_crashes_back_off_also_across_a_restart(void **state UNUSED)
{
    sim_begin(0);
    sim.on_start = note_gap;
    put_pod("p", "'containers': [" RUNS("main", 1, 100) "]");
    world_run_for(MINUTE);
    expect_text("waits", summary("p"), "Running main=CrashLoopBackOff*3");
    world_restart();
    world_run_for(15 * MINUTE);
    expect_text("seconds between starts", buf_str(&gaps), "0 10 20 40 80 160 300 300 ");
    assert_int_equal(json_array_size(sim.containers), 2);
    buf_free(&gaps);
    world_end();
}

static void test_ten_quiet_minutes_reset_the_back_off(void **state UNUSED)
{
    begin_with("'containers': [" RUNS("main", 1, 601000) "]");
    world_run_for(INT64_C(3) * 601000 + 2 * SECOND);
    expect_text("no wait", summary("p"), "Running main=ready*3");
    world_end();
}

static void test_pulls_back_off_until_the_image_is_there(void **state UNUSED)
{
    sim_begin(0);
    sim.absent_image = "app:1";
    put_pod("p", "'containers': [" MAIN ", {'name': 'other', 'image': 'other:1'}]");
    world_run_for(2 * SECOND);
    expect_text("fails", summary("p"), "Pending main=ErrImagePull other=ready");
    world_run_for(MINUTE);
    expect_text("waits", summary("p"), "Pending main=ImagePullBackOff other=ready");
    assert_int_equal(count_in(calls(), "pull"), 3);
    sim.absent_image = NULL;
    world_run_for(15 * SECOND);
    expect_text("resumes", summary("p"), "Running main=ready other=ready");
    world_end();
}

static void test_a_failure_changes_only_what_it_is_about(void **state UNUSED)
{
    begin_with(
        "'containers': [" WITH(PROBE("liveness", "true")) ", {'name': 'other', 'image': 'app:1'}]");

    json_t *before = get_pod("p");
    condition_set(before, "example.com/own", "True", "Theirs", NULL);
    js_set(before, "status.resourceClaimStatuses", J("[{'name': 'claim'}]"));
    world_put(TENANT, &RES_PODS, before);
    sim.passing = "";
    sim.failing = "CreateContainer";
    world_run_for(MINUTE);
    expect_text("shown", summary("p"), "Running main=CreateContainerError other=ready");

    json_t *after = get_pod("p");
    for (int i = 0; i < 2; i++) {
        json_t *pod = i ? after : before;

        json_array_remove(js_get(pod, "status.containerStatuses"), 0);
        condition_remove(pod, "Ready");
        condition_remove(pod, "ContainersReady");
    }
    expect_text("the rest", js_dump(js_get(after, "status")), js_dump(js_get(before, "status")));
    world_end();
}

static void test_a_final_status_outlasts_its_containers(void **state UNUSED)
{
    begin_with("'restartPolicy': 'Never', 'containers': [" RUNS("main", 0, 0) "]");
    json_array_clear(sim.containers);
    json_array_clear(sim.sandboxes);
    world_run_for(MINUTE);
    world_restart();
    world_run_for(MINUTE);
    expect_text("writes", world_take_writes(), "");
    expect_text("calls", calls(), "");
    world_end();
}

static void test_a_lost_container_is_not_run_twice(void **state UNUSED)
{
    begin_with("'restartPolicy': 'Never', 'containers': [" MAIN "]");
    json_array_clear(sim.containers);
    json_array_clear(sim.sandboxes);
    world_restart();
    world_run_for(MINUTE);
    expect_text("lost", summary("p"), "Failed main=ContainerStatusUnknown");
    expect_text("calls", calls(), "");
    world_end();
}

static void test_a_dead_sandbox_is_replaced(void **state UNUSED)
{
    begin_with("'initContainers': [" RUNS("a", 0, 0) "], 'containers': [" MAIN "]");
    sim_kill(json_array_get(sim.sandboxes, 0));
    world_run_for(MINUTE);
    expect_text("calls", calls(), "stop main; halt; run; start a; start main");
    expect_text("again", summary("p"), "Running a=Completed*1 main=ready*1");
    expect_text("address", js_str(get_pod("p"), "status.podIP"),
                js_str(json_array_get(sim.sandboxes, 1), "network.ip"));
    world_end();
}

static void kill_running(const char *name)
{
    JS_EACH (container, js_filter(sim.containers, "metadata.name", name))
        sim_kill(container);
}

static const char *restarting(void)
{
    return js_str(condition_find(get_pod("p"), "AllContainersRestarting"), "status");
}

static void test_a_rule_restarts_its_container_alone(void **state UNUSED)
{
    begin_with("'restartPolicy': 'Never', 'containers': [" OTHER
               ", " WITH("'restartPolicy': 'Never', " RULE("Restart", "NotIn", 0)) "]");
    kill_running("main");
    world_run_for(MINUTE);
    expect_text("calls", calls(), "start main");
    expect_text("no condition", restarting(), "");
    world_end();
}

#define RESTARTS_ALL                                                                               \
    "'restartPolicy': 'Never', 'initContainers': [" RUNS("init", 0, 3000) ", " SIDECAR(            \
        "side") "], "                                                                              \
                "'containers': [" WITH(ALL_ON(137)) ", {'name': 'other', 'image': 'app:1', " HOOK( \
                    "preStop") "}]"

static void test_a_rule_restarts_all_containers_in_their_sandbox(void **state UNUSED)
{
    begin_with(RESTARTS_ALL);
    expect_text("at rest", restarting(), "False");
    kill_running("main");
    for (int i = 0; i < 200 && !text_eq(restarting(), "True"); i++)
        world_run_for(10);
    expect_text("begun", restarting(), "True");
    world_run_for(2 * SECOND);
    expect_text("meanwhile", summary("p"),
                "Running init=running*1 side=RestartingAllContainers main=RestartingAllContainers "
                "other=RestartingAllContainers");
    assert_true(condition_is_true(get_pod("p"), "Initialized"));
    world_run_for(MINUTE);
    expect_text("calls", calls(),
                "stop side; stop other; start init; start side; start main; start other");
    expect_text("after", summary("p"),
                "Running init=Completed*1 side=ready*1 main=ready*1 other=ready*1");
    expect_text("over", restarting(), "False");
    expect_quiet("restarted");
    world_end();
}

/* In the meantime, the pod looks like one that has completed. */
static void test_a_sidecar_restarts_containers_that_never_restart(void **state UNUSED)
{
    begin_with("'restartPolicy': 'Never', 'containers': [" MAIN
               "], 'initContainers': [{'name': 's', "
               "'image': 'app:1', 'restartPolicy': 'Always', " RULE("RestartAllContainers", "NotIn",
                                                                    5) "}]");
    kill_running("s");
    world_run_for(MINUTE);
    expect_text("calls", calls(), "stop main; start s; start main");
    world_end();
}

static void test_an_init_container_that_fails_the_second_time_fails_the_pod(void **state UNUSED)
{
    begin_with("'restartPolicy': 'Never', 'initContainers': [" RUNS(
        "init", 0, 3000) "], "
                         "'containers': [" WITH(ALL_ON(0) ", 'args': ['0', '3000']") "]");
    world_run_for(4 * SECOND);
    kill_running("init");
    world_run_for(MINUTE);
    expect_text("failed", summary("p"), "Failed init=Error*1 main=Completed");
    world_end();
}

static void begin_modern(void)
{
    sim_begin(0);
    sim.is_modern = true;
}

static void test_a_container_waits_for_the_images_of_its_volumes(void **state UNUSED)
{
    begin_modern();
    sim.absent_image = "data:1";
    put_pod("p",
            "'volumes': [{'name': 'v', 'image': {'reference': 'data:1', 'pullPolicy': 'Always'}}],"
            "'containers': [" WITH("'volumeMounts': [{'name': 'v', 'mountPath': '/v'}]") ", " OTHER
                                                                                         "]");
    world_run_for(MINUTE);
    expect_text("waits", summary("p"), "Pending main=ImagePullBackOff other=ready");
    expect_contains("for which", js_dump(js_get(get_pod("p"), "status")), "data:1");
    assert_int_equal(count_in(calls(), "pull data:1"), 3);
    sim.absent_image = NULL;
    world_run_for(15 * SECOND);
    expect_text("resumes", calls(), "pull data:1; start main");
    expect_json("its own image", js_select(sim.containers, "[].image.image"), "['app:1', 'app:1']");
    world_end();
}

#define USERS "linux.namespaces.options.userns_options"

/* Enough pods that some begin their search at the same range. */
static void test_no_two_pods_share_user_ids(void **state UNUSED)
{
    json_t *seen = json_object();

    begin_modern();
    for (int i = 0; i < 105; i++) {
        put_pod(scratch_printf("p%d", i), "'hostUsers': false, 'containers': [" MAIN "]");
        if (i % 35 == 34) {
            world_run_for(5 * SECOND);
            world_restart();
        }
    }
    sim_kill(json_array_get(sim.containers, 0));
    world_run_for(5 * SECOND);
    JS_EACH (container, sim.containers) {
        const json_t *sandbox = js_find(sim.sandboxes, "id", js_str(container, "pod_sandbox_id"));
        const json_t *ids = json_array_get(js_get(sandbox, USERS ".uids"), 0);

        assert_true(js_int(ids, "host_id") > UINT16_MAX && js_int(ids, "length") == 65536);
        assert_true(json_equal(js_get(container, USERS), js_get(sandbox, USERS)));
        json_object_set(seen, js_dump(ids), json_true());
    }
    assert_int_equal(json_array_size(sim.containers), 106);
    assert_int_equal(json_object_size(seen), 105);
    world_end();
}

static void test_a_handler_without_user_namespaces_runs_no_pod_that_asks(void **state UNUSED)
{
    begin_modern();
    world_put(TENANT, &RES_RUNTIME_CLASSES, J("{'metadata': {'name': 'c'}, 'handler': 'old'}"));
    put_pod("p", "'runtimeClassName': 'c', 'hostUsers': false, 'containers': [" MAIN "]");
    world_run_for(MINUTE);
    expect_text("calls", calls(), "");
    expect_text("rejected", summary("p"), "Failed/Unsupported");
    expect_contains("why", js_str(get_pod("p"), "status.message"), "handler old, has no user");
    world_end();
}

static void test_an_init_container_is_resized(void **state UNUSED)
{
    begin_with("'initContainers': [" CPU("1") "], 'containers': [" OTHER "]");
    patch_pod("p", J("{'spec': {'initContainers': [" CPU("2") "]}}"));
    world_run_for(5 * SECOND);
    expect_text("calls", calls(), "resize main");
    assert_int_equal(sim.cgroup_shares, 2048);
    expect_quiet("resized");
    world_end();
}

static void test_a_restart_keeps_what_probes_found(void **state UNUSED)
{
    begin_with(
        "'containers': [" WITH(PROBE("startup", "true") ", " PROBE("readiness", "true")) "]");
    expect_text("ready", summary("p"), "Running main=ready");
    expect_quiet("adopted");
    world_end();
}

static void test_a_probe_that_keeps_failing_is_told_once(void **state UNUSED)
{
    begin_with("'containers': [" WITH(PROBE("readiness", "true")) "]");
    sim.passing = "";
    world_run_for(2 * SECOND);
    expect_text("below its threshold", summary("p"), "Running main=ready");
    world_run_for(2 * MINUTE);
    expect_text("unready", summary("p"), "Running main=running");
    expect_text("writes", world_take_writes(), "PATCH tenant pods ns/p/status");
    expect_text("Events", world_take_events(), "Unhealthy: Readiness probe failed: ");
    world_end();
}

static void test_a_dead_runtime_changes_no_pod(void **state UNUSED)
{
    begin_with(
        "'containers': [" WITH(PROBE("liveness", "true") ", " PROBE("readiness", "true")) "]");
    sim.is_down = true;
    world_run_for(2 * SECOND);
    put_pod("q", "'containers': [" MAIN "]");
    world_run_for(MINUTE);
    expect_text("writes", world_take_writes(), "");
    sim.is_down = false;
    world_run_for(5 * SECOND);
    expect_text("calls", calls(), "run; start main");
    expect_text("the new pod", summary("q"), "Running main=ready");
    world_end();
}

static void refuse_all(struct world_request *request)
{
    request->status = 503;
}

static void test_without_the_api_server_pods_go_on(void **state UNUSED)
{
    begin_with("'containers': [" MAIN "]");
    world.hook = refuse_all;
    sim_kill(json_array_get(sim.containers, 0));
    world_run_for(MINUTE);
    expect_text("restarts it", calls(), "start main");
    world_restart();
    world_run_for(MINUTE);
    expect_text("takes nothing for an orphan", calls(), "");
    world.hook = NULL;
    world_run_for(MINUTE);
    expect_text("reports", summary("p"), "Running main=ready*1");
    world_end();
}

static void test_deletion_ends_with_nothing_left(void **state UNUSED)
{
    static const char *const ways[] = {"gracefully", "by force", "while the node is down"};

    for (size_t way = 0; way < COUNT(ways); way++) {
        begin_with("'containers': [" MAIN "]");
        if (way == 2)
            world_sleep();
        world_delete(TENANT, &RES_PODS, "ns/p", way ? 0 : 30);
        if (way == 2)
            world_wake();
        world_run_for(10 * SECOND);
        expect_contains(ways[way], calls(), "stop main; halt; remove main");
        expect_json(ways[way], get_pod("p"), NULL);
        expect_json(ways[way], sim.sandboxes, "[]");
        world_end();
    }
}

static void test_a_resize_waits_for_room(void **state UNUSED)
{
    begin_with("'containers': [" CPU("1") "]");
    put_pod("q", "'containers': [" CPU("2") "]");
    world_run_for(5 * SECOND);
    patch_pod("p", J("{'spec': {'containers': [" CPU("3") "]}}"));
    calls();
    expect_quiet("deferred");
    expect_json("deferred", js_get(condition_find(get_pod("p"), "PodResizePending"), "reason"),
                "'Deferred'");
    world_delete(TENANT, &RES_PODS, "ns/q", 30);
    world_run_for(10 * SECOND);
    assert_int_equal(count_in(calls(), "resize main"), 1);
    assert_null(condition_find(get_pod("p"), "PodResizePending"));
    assert_null(condition_find(get_pod("p"), "PodResizeInProgress"));
    expect_json("applied", js_select(get_pod("p"), "status.containerStatuses[].resources.requests"),
                "[{'cpu': '3'}]");
    expect_quiet("resized");
    world_end();
}

static void test_a_pod_waits_for_systemd(void **state UNUSED)
{
    sim_begin(0);
    sim.cgroup_fault = ERR_RETRY;
    put_pod("p", "'containers': [" MAIN "]");
    world_run_for(MINUTE);
    expect_text("before its cgroup has limits", calls(), "");
    assert_null(strstr(world_take_events(), "FailedCreatePodContainer"));
    sim.cgroup_fault = ERR_NONE;
    pods_enqueue_all(&sim.node);
    world_run_for(5 * SECOND);
    expect_text("after", calls(), "run; start main");

    sim.cgroup_fault = ERR_RETRY;
    world_delete(TENANT, &RES_PODS, "ns/p", 30);
    world_run_for(MINUTE);
    assert_non_null(get_pod("p"));
    sim.cgroup_fault = ERR_NONE;
    pods_enqueue_all(&sim.node);
    world_run_for(5 * SECOND);
    assert_null(get_pod("p"));
    world_end();
}

static bool uses_slices(void)
{
    return text_starts(cgroups_pod_parent(&sim.node, J("{}")), "/kubepods.slice/");
}

static void test_the_cgroup_driver_is_that_of_containerds_default_runtime(void **state UNUSED)
{
    const char *names = "runc other";

    sim_begin(0);
    for (const char *name; (name = text_next(&names, ' '));) {
        bool before = uses_slices();

        sim.is_down = true;
        world_run_for(5 * SECOND);
        assert_int_equal(uses_slices(), before);
        sim.settings = js_dump(J("{'containerd': {'defaultRuntimeName': '%s', 'runtimes': {"
                                 "'runc': {'options': {'SystemdCgroup': true}}, 'other': {}}}}",
                                 name));
        sim.is_down = false;
        world_run_for(5 * SECOND);
        assert_int_equal(uses_slices(), text_eq(name, "runc"));
    }
    world_end();
}

static void test_a_failed_cgroup_change_is_retried(void **state UNUSED)
{
    begin_with("'containers': [" CPU("1") ", {'name': 'b', 'image': 'app:1'}]");
    sim.cgroup_fault = ERR_FAILED;
    patch_pod("p", J("{'spec': {'containers': [" CPU("2") ", {'name': 'b', 'image': 'app:1'}]}}"));
    world_run_for(MINUTE);
    expect_text("no resize inside the old limits", calls(), "");
    assert_non_null(strstr(world_take_events(), "FailedCreatePodContainer"));
    sim_kill(js_find(sim.containers, "config.metadata.name", "b"));
    world_run_for(MINUTE);
    expect_text("containers are still restarted", calls(), "start b");
    sim.cgroup_fault = ERR_NONE;
    world_run_for(2 * MINUTE);
    expect_text("resized", calls(), "resize main");
    expect_quiet("resized");
    world_end();
}

static void test_a_cgroup_change_that_is_taken_back_is_undone(void **state UNUSED)
{
    begin_with("'containers': [" CPU("1") "]");
    sim.cgroup_fault = ERR_RETRY;
    patch_pod("p", J("{'spec': {'containers': [" CPU("2") "]}}"));
    world_run_for(5 * SECOND);
    assert_int_equal(sim.cgroup_shares, 2048);
    sim.cgroup_fault = ERR_NONE;
    patch_pod("p", J("{'spec': {'containers': [" CPU("1") "]}}"));
    world_run_for(5 * SECOND);
    assert_int_equal(sim.cgroup_shares, 1024);
    world_end();
}

static void test_a_critical_pod_preempts_as_few_as_it_must(void **state UNUSED)
{
    begin_with("'containers': [" CPU("3") "]");
    put_pod("small", "'containers': [" CPU("500m") "]");
    world_run_for(5 * SECOND);
    put_pod("critical", "'priority': 2000000000, 'containers': [" CPU("2") "]");
    world_run_for(10 * SECOND);
    expect_text("victim", summary("p"), "Failed/Preempting main=Completed");
    assert_true(condition_is_true(get_pod("p"), "DisruptionTarget"));
    expect_text("spared", summary("small"), "Running main=ready");
    expect_text("admitted", summary("critical"), "Running main=ready");
    world_end();
}

static void test_a_broken_manifest_leaves_its_pod_running(void **state UNUSED)
{
    folder_write("manifests/fixed.yaml", MANIFEST);
    sim_begin(0);
    expect_quiet("static");
    expect_text("mirror", summary(MIRROR), "Running main=ready");

    folder_write("manifests/fixed.yaml", MANIFEST "\t{");
    world_run_for(MINUTE);
    expect_contains("told", world_take_events(), "InvalidStaticPod: manifests/fixed.yaml");
    world_restart();
    world_run_for(MINUTE);
    expect_text("calls", calls(), "");
    expect_text("writes", world_take_writes(), "");

    folder_write("manifests/fixed.yaml", text_replace(MANIFEST, "app:1", "app:2"));
    world_run_for(MINUTE);
    expect_contains("the old one goes first", text_replace(calls(), " remove main;", ""),
                    "stop main; halt; run; start main");
    expect_text("new mirror", summary(MIRROR), "Running main=ready");
    expect_json("its image", js_select(get_pod(MIRROR), "spec.containers[].image"), "['app:2']");

    unlink("manifests/fixed.yaml");
    world_run_for(MINUTE);
    expect_json("mirror", get_pod(MIRROR), NULL);
    expect_json("sandboxes", sim.sandboxes, "[]");
    world_end();
}

static void test_a_static_pod_is_replaced_without_the_api_server(void **state UNUSED)
{
    folder_write("manifests/fixed.yaml", MANIFEST);
    sim_begin(0);
    world_run_for(5 * SECOND);
    calls();
    world.hook = refuse_all;
    folder_write("manifests/fixed.yaml", text_replace(MANIFEST, "app:1", "app:2"));
    world_restart();
    world_run_for(10 * SECOND);
    expect_text("calls", text_replace(calls(), " remove main;", ""),
                "stop main; halt; run; start main");
    unlink("manifests/fixed.yaml");
    world_end();
}

/* The rest is one property: whatever goes wrong, these hold, and in the end all is quiet. */

static json_t *last_seen; /* by UID, each pod as last stored */
static struct arena *test_memory;

static void check_start(const json_t *container)
{
    const char *uid = js_str(container, "sandbox_config.metadata.uid");
    const char *name = js_str(container, "metadata.name");
    const json_t *pod = json_object_get(last_seen, uid);

    assert_int_equal(sim_running(uid, name), 0);
    assert_false(pod_is_finished(pod));
    if (!text_eq(name, "init"))
        assert_int_equal(sim_running(uid, "init"), 0);
    if (js_is(pod, "spec.restartPolicy", "Never") && !text_eq(name, "side"))
        assert_int_equal(js_int(container, "metadata.attempt"), 0);
}

static void check_write(enum side side UNUSED, const char *plural, const char *key UNUSED,
                        const json_t *pod)
{
    const json_t *before = json_object_get(last_seen, obj_uid(pod));

    if (!pod || !text_eq(plural, "pods"))
        return;
    if (pod_is_finished(pod))
        assert_int_equal(sim_running(obj_uid(pod), NULL), 0);
    if (pod_is_finished(before))
        expect_text("final", js_dump(js_get(pod, "status")), js_dump(js_get(before, "status")));
    if (js_get(before, "status.startTime"))
        expect_text("start", js_str(pod, "status.startTime"), js_str(before, "status.startTime"));
    JS_EACH (old, js_get(before, "status.containerStatuses")) {
        const json_t *now =
            js_find(js_get(pod, "status.containerStatuses"), "name", js_str(old, "name"));

        assert_non_null(now);
        assert_true(js_int(now, "restartCount") >= js_int(old, "restartCount"));
    }

    SCRATCH_IN(test_memory);
    json_object_set(last_seen, obj_uid(pod), js_copy(pod));
}

static void put_any_pod(uint64_t *dice, const char *name)
{
    static const char *const inits[] = {"", RUNS("init", 0, 700), SIDECAR("side"),
                                        RUNS("init", 0, 0) ", " SIDECAR("side")};
    static const char *const mains[] = {
        MAIN,
        WITH(PROBE("readiness", "true") ", " HOOK("preStop")),
        WITH(HOOK("postStart")) ", {'name': 'other', 'image': 'app:1'}",
        RUNS("main", 0, 3000),
    };
    static const char *const policies[] = {"Never", "OnFailure", "Always"};
    uint32_t main = seeded_below(dice, COUNT(mains));

    put_pod(name,
            scratch_printf("'restartPolicy': '%s', 'initContainers': [%s], 'containers': [%s]",
                           policies[seeded_below(dice, main == 3 ? 2 : 3)],
                           inits[seeded_below(dice, COUNT(inits))], mains[main]));
}

static void disturb(uint64_t *dice)
{
    const char *name = scratch_printf("p%u", seeded_below(dice, 3));
    uint32_t what = seeded_below(dice, 10);
    json_t *items = what == 1 ? sim.sandboxes : sim.containers;

    if (!get_pod(name))
        put_any_pod(dice, name);
    else if (what <= 3 && json_array_size(items))
        sim_kill(json_array_get(items, seeded_below(dice, json_array_size(items))));
    else if (what == 4)
        world_restart();
    else if (what == 5)
        world_delete(TENANT, &RES_PODS, key_join("ns", name), 30 * (int64_t)seeded_below(dice, 2));
    sim.is_down = what == 6;
    world_run_for(seeded_below(dice, 3000));
}

static bool runs_all_that_it_should(const json_t *pod)
{
    JS_EACH (status, js_get(pod, "status.containerStatuses"))
        if (js_bool(status, "ready") != (sim_running(obj_uid(pod), js_str(status, "name")) == 1) ||
            js_get(status, "state.waiting"))
            return false;
    return js_is(pod, "status.phase", "Running") && sim_running(obj_uid(pod), NULL) &&
           (pod_is_ready(pod) || !js_is(pod, "spec.restartPolicy", "Always"));
}

static void test_any_history_settles(void **state UNUSED)
{
    EACH_SEED (seed, 1, 20) {
        SCRATCH;
        const char *name = scratch_printf("seed %" PRIu64, seed);
        uint64_t dice = seed;

        test_memory = scratch_arena();
        last_seen = json_object();
        sim_begin(seed);
        world.observer = check_write;
        sim.on_start = check_start;
        sim.passing = "true hook";
        sim.fault_percent = 5;
        for (int round = 0; round < 25; round++)
            disturb(&dice);
        sim.fault_percent = 0;
        sim.is_down = false;
        world_run_for(3 * MINUTE);
        JS_EACH (pod, world_list(TENANT, &RES_PODS))
            if (obj_deleting(pod) || (!pod_is_finished(pod) && !runs_all_that_it_should(pod)))
                fail_msg("%s: stuck: %s", name, js_dump(pod));
        expect_quiet(name);
        JS_EACH (pod, world_list(TENANT, &RES_PODS))
            world_delete(TENANT, &RES_PODS, obj_key(pod), 30);
        world_run_for(MINUTE);
        expect_json(name, world_list(TENANT, &RES_PODS), "[]");
        expect_json(name, sim.sandboxes, "[]");
        expect_json(name, sim.containers, "[]");
        world_end();
    }
}

static char last_started[8];

/* Whatever else goes wrong, the containers start in this order, round after round. */
static void check_round(const json_t *container)
{
    const char *name = js_str(container, "metadata.name");
    const char *uid = js_str(container, "sandbox_config.metadata.uid");

    if (text_eq(name, "init"))
        assert_int_equal(sim_running(uid, NULL), 0);
    else
        assert_int_equal(sim_running(uid, "init") + sim_running(uid, name), 0);
    if (text_eq(name, "main"))
        expect_text("before main", last_started, "init");
    if (text_among(name, "init main"))
        (void)snprintf(last_started, sizeof last_started, "%s", name);
}

static void test_restarts_of_all_containers_outlast_faults(void **state UNUSED)
{
    EACH_SEED (seed, 1, 10) {
        SCRATCH;
        uint64_t dice = seed;

        sim_begin(seed);
        sim.on_start = check_round;
        sim.fault_percent = 5;
        put_pod("p", RESTARTS_ALL);
        for (int step = 0; step < 30; step++) {
            if (seeded_below(&dice, 2))
                kill_running("main");
            else
                world_restart();
            world_run_for(seeded_below(&dice, 4000));
        }
        sim.fault_percent = 0;
        world_run_for(6 * MINUTE);
        assert_true(pod_is_ready(get_pod("p")));
        assert_int_equal(sim_running(obj_uid(get_pod("p")), NULL), 3);
        assert_int_equal(json_array_size(sim.sandboxes), 1);
        expect_quiet("settled");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_lives),
        TEST(test_crashes_back_off_also_across_a_restart),
        TEST(test_ten_quiet_minutes_reset_the_back_off),
        TEST(test_pulls_back_off_until_the_image_is_there),
        TEST(test_a_failure_changes_only_what_it_is_about),
        TEST(test_a_final_status_outlasts_its_containers),
        TEST(test_a_lost_container_is_not_run_twice),
        TEST(test_a_dead_sandbox_is_replaced),
        TEST(test_a_rule_restarts_its_container_alone),
        TEST(test_a_rule_restarts_all_containers_in_their_sandbox),
        TEST(test_a_sidecar_restarts_containers_that_never_restart),
        TEST(test_an_init_container_that_fails_the_second_time_fails_the_pod),
        TEST(test_a_container_waits_for_the_images_of_its_volumes),
        TEST(test_no_two_pods_share_user_ids),
        TEST(test_a_handler_without_user_namespaces_runs_no_pod_that_asks),
        TEST(test_an_init_container_is_resized),
        TEST(test_a_restart_keeps_what_probes_found),
        TEST(test_a_probe_that_keeps_failing_is_told_once),
        TEST(test_a_dead_runtime_changes_no_pod),
        TEST(test_without_the_api_server_pods_go_on),
        TEST(test_deletion_ends_with_nothing_left),
        TEST(test_a_resize_waits_for_room),
        TEST(test_a_pod_waits_for_systemd),
        TEST(test_the_cgroup_driver_is_that_of_containerds_default_runtime),
        TEST(test_a_failed_cgroup_change_is_retried),
        TEST(test_a_cgroup_change_that_is_taken_back_is_undone),
        TEST(test_a_critical_pod_preempts_as_few_as_it_must),
        TEST(test_a_broken_manifest_leaves_its_pod_running),
        TEST(test_a_static_pod_is_replaced_without_the_api_server),
        TEST(test_any_history_settles),
        TEST(test_restarts_of_all_containers_outlast_faults),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
