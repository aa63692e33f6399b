#include "net/loop.h"
#include "proc/process.h"
#include "proc/supervisor.h"
#include "support/expect.h"
#include "support/folder.h"

#include <unistd.h>

/* Each says "up" once its handler of SIGTERM is in place. */
#define POLITE "trap 'echo asked >asked; exit' TERM; echo up >up; while :; do sleep 0.05; done"
#define DEAF "trap '' TERM; echo up >up; while :; do sleep 0.05; done"

static struct supervisor *supervisor;
static const char *ending;
static unsigned exits;

static void stop_loop(void *arg UNUSED)
{
    loop_stop();
}

static void stop_when_up(void *timer)
{
    unlink("up") ? timer_start(timer, 10) : loop_stop();
}

static void await_up(void)
{
    struct timer look = {stop_when_up, &look};

    timer_start(&look, 0);
    loop_run();
}

static bool start_no_probe(void *arg UNUSED, struct err *err UNUSED)
{
    return true;
}

static bool restart_twice(void *arena, struct child_exit exit)
{
    SCRATCH_IN(arena);

    ending = scratch_printf("%s: %s", exit.how, exit.cause);
    if (++exits == 3)
        loop_stop();
    return exits < 3;
}

static void start(const char *script, struct supervised program)
{
    unlink("asked");
    exits = 0;
    program.name = "sh";
    program.log_path = "log";
    program.command = COMMAND("sh", "-c", script);
    program.arg = scratch_arena();
    supervisor = supervisor_new(&program);
    supervisor_start(supervisor);
}

static void a_program_that_ends_is_started_again(void **state UNUSED)
{
    start("echo it broke; exit 7", (struct supervised){.on_exit = restart_twice});
    loop_run();
    supervisor_free(supervisor);
    expect_text("ending", ending, "exited with code 7: it broke");
    assert_int_equal(count_in(folder_read("log"), "it broke"), 3);
}

static void a_stop_asks_first(void **state UNUSED)
{
    start(POLITE, (struct supervised){0});
    await_up();
    supervisor_stop(supervisor, stop_loop);
    loop_run();
    supervisor_free(supervisor);
    expect_text("asked", folder_read("asked"), "asked\n");
}

static void freeing_asks_first(void **state UNUSED)
{
    start(POLITE, (struct supervised){0});
    await_up();
    supervisor_free(supervisor);
    expect_text("asked", folder_read("asked"), "asked\n");
}

static void one_that_hangs_at_its_longest_run_is_unready_and_killed(void **state UNUSED)
{
    start(DEAF, (struct supervised){.start_probe = start_no_probe,
                                    .on_ready_change = stop_loop,
                                    .on_exit = restart_twice,
                                    .longest_run = 100});
    await_up();
    supervisor_set_ready(supervisor);
    loop_run();
    if (supervisor_is_ready(supervisor))
        loop_run();
    assert_false(supervisor_is_ready(supervisor));
    assert_int_equal(exits, 0);
    exits = 2;
    loop_run();
    supervisor_free(supervisor);
    expect_text("ending", ending, "was ended by signal 9: no output");
}

static void arguments_are_never_split(void **state UNUSED)
{
    struct err err;

    expect_text("output", process_output(COMMAND("printf", "[%s]", "a b", "", "$HOME"), &err),
                "[a b][][$HOME]");
    assert_null(process_output(COMMAND("no such program"), &err));
    assert_int_equal(err.kind, ERR_NOT_FOUND);
}

static void note_arena(evutil_socket_t fd UNUSED, short what UNUSED, void *is_callers)
{
    const struct arena **arena = (const struct arena **)is_callers;

    if (*arena == scratch_arena())
        *arena = NULL;
    loop_stop();
}

static void a_callback_leaves_nothing_in_the_arena_of_the_loops_caller(void **state UNUSED)
{
    const struct arena *callers = scratch_arena();

    event_base_once(loop_base(), -1, EV_TIMEOUT, note_arena, (void *)&callers, NULL);
    loop_run();
    assert_non_null(callers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_program_that_ends_is_started_again),
        TEST(a_stop_asks_first),
        TEST(freeing_asks_first),
        TEST(one_that_hangs_at_its_longest_run_is_unready_and_killed),
        TEST(arguments_are_never_split),
        TEST(a_callback_leaves_nothing_in_the_arena_of_the_loops_caller),
    };
    int failures = cmocka_run_group_tests(tests, folder_setup, folder_teardown);

    loop_free();
    return failures;
}
