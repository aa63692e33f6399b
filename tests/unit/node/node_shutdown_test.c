/* The order in which a shutdown ends pods. The test plays logind. */
#include "node/shutdown/logind.h"
#include "node/shutdown/shutdown.h"
#include "support/folder.h"
#include "support/sim_runtime.h"

#include <unistd.h>

static void (*announce)(void *arg, bool is_shutting_down);
static bool is_released;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(logind_new) __wrap_logind_new;
__typeof__(logind_free) __wrap_logind_free, __wrap_logind_release;

struct logind *__wrap_logind_new(int64_t delay UNUSED, void (*on_state)(void *, bool), void *arg,
                                 struct err *err UNUSED)
{
    announce = on_state;
    return arg;
}

void __wrap_logind_free(struct logind *logind UNUSED)
{
}

void __wrap_logind_release(struct logind *logind UNUSED)
{
    is_released = true;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void ignore(struct node *node UNUSED)
{
}

static void put_pod(const char *name, int priority)
{
    world_put(TENANT, &RES_PODS,
              J("{'metadata': {'namespace': 'ns', 'name': '%s'}, 'status': {'phase': 'Pending'},"
                " 'spec': {'nodeName': '" SIM_NODE "', 'priority': %d,"
                " 'containers': [{'name': '%s', 'image': 'app:1'}]}}",
                name, priority, name));
}

static const char *state_of(const char *name)
{
    const json_t *pod = world_get(TENANT, &RES_PODS, key_join("ns", name));

    return js_join(js_select_all(pod, "status.phase status.reason"), " ");
}

static void begin(const char *stages)
{
    sim_begin(0);
    is_released = false;
    sim.node.options.shutdown_stages = shutdown_stages_parse(stages);
    assert_true(shutdown_start(&sim.node, ignore, NULL));
    put_pod("low", -5);
    put_pod("high", 1500);
    world_run_for(5 * SECOND);
    sim_take_calls();
}

static void end(void)
{
    shutdown_stop(&sim.node);
    world_end();
}

static void stages_are_sorted_and_checked(void **state UNUSED)
{
    const char *malformed = "0 =1s 0= 0=5 x=1s 0=1s,0=2s ,";

    expect_json("sorted", shutdown_stages_parse("10=1s,-1=1m"),
                "[{'priority': -1, 'period': 60000}, {'priority': 10, 'period': 1000}]");
    expect_json("usual", js_select(shutdown_stages_of(30, 10), "[].period"), "[20, 10]");
    for (const char *text; (text = text_next(&malformed, ' '));)
        expect_json(text, shutdown_stages_parse(text), NULL);
}

static void a_stage_ends_as_soon_as_its_pods_have(void **state UNUSED)
{
    begin("0=1m,500=1m,1000=1m");
    announce(&sim.node, true);
    put_pod("late", 2000);
    world_run_for(SECOND * 3 / 2);
    assert_false(is_released);
    world_run_for(10 * SECOND);
    expect_text("in turn", sim_take_calls(), "stop low; halt; stop high; halt");
    assert_true(is_released);
    expect_text("ended", state_of("high"), "Succeeded Terminated");
    expect_text("rejected", state_of("late"), "Failed NodeShutdown");
    end();
}

static void a_stuck_stage_gets_only_its_period(void **state UNUSED)
{
    begin("0=20s,1000=10s");
    sim.is_down = true;
    announce(&sim.node, true);
    world_run_for(29 * SECOND);
    assert_false(is_released);
    world_run_for(2 * SECOND);
    assert_true(is_released);
    end();
}

static void
a_shutdown_that_is_called_off_spares_the_rest_and_restarts_static_pods(void **state UNUSED)
{
    folder_write("manifests/fixed.yaml",
                 "apiVersion: v1\nkind: Pod\nmetadata: {name: fixed, namespace: ns}\n"
                 "spec: {containers: [{name: main, image: 'app:1'}]}\n");
    begin("0=1m,1000=1m");
    announce(&sim.node, true);
    world_run_for(SECOND / 2);
    announce(&sim.node, false);
    put_pod("late", 0);
    world_run_for(MINUTE);
    expect_text("ended", state_of("low"), "Succeeded Terminated");
    expect_text("spared", state_of("high"), "Running");
    expect_text("admitted", state_of("late"), "Running");
    expect_text("static", state_of("fixed-" SIM_NODE), "Running");
    expect_contains("static", sim_take_calls(), "start main");
    assert_false(is_released);
    unlink("manifests/fixed.yaml");
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(stages_are_sorted_and_checked),
        TEST(a_stage_ends_as_soon_as_its_pods_have),
        TEST(a_stuck_stage_gets_only_its_period),
        TEST(a_shutdown_that_is_called_off_spares_the_rest_and_restarts_static_pods),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
