#include "base/buf.h"
#include "net/loop.h"
#include "support/expect.h"
#include "tenant/lifecycle.h"

#include <signal.h>

static struct buf trail;

static bool start_a(struct tenant *tenant UNUSED, struct err *err UNUSED)
{
    buf_add_str(&trail, "+a ");
    return true;
}

static void stop_a(struct tenant *tenant UNUSED)
{
    buf_add_str(&trail, "-a ");
}

static bool start_b(struct tenant *tenant UNUSED, struct err *err UNUSED)
{
    buf_add_str(&trail, "+b ");
    return true;
}

static void stop_b(struct tenant *tenant UNUSED)
{
    buf_add_str(&trail, "-b ");
}

static bool fail_to_start(struct tenant *tenant UNUSED, struct err *err)
{
    return err_set(err, ERR_FAILED, "no room");
}

static void expect_run(const struct step *steps, size_t count, const char *want, const char *error)
{
    struct tenant tenant = {0};
    struct err err;

    expect_text("error", lifecycle_run(&tenant, steps, count, &err) ? "" : err.text, error);
    expect_text("steps", buf_str(&trail), want);
    arena_free(&tenant.arena);
    buf_free(&trail);
    loop_free();
}

static void a_failure_undoes_what_was_begun_in_reverse(void **state UNUSED)
{
    const struct step steps[] = {
        {.offload = start_a, .stop = stop_a},
        {.run = start_b, .stop = stop_b, .skip = true},
        {.offload = fail_to_start, .stop = stop_b},
        {.run = start_a, .stop = stop_a},
    };

    expect_run(steps, COUNT(steps), "+a -b -a ", "no room");
}

static bool wait_for_signal(struct tenant *tenant, struct err *err UNUSED)
{
    raise(SIGTERM);
    return lifecycle_wait_for(tenant, NULL, HOUR);
}

static void a_signal_ends_a_step_that_waits_and_is_no_failure(void **state UNUSED)
{
    const struct step steps[] = {
        {.run = start_a, .stop = stop_a}, {.run = wait_for_signal}, {.run = start_b}};

    expect_run(steps, COUNT(steps), "+a -a ", "");
}

static void on_awake(struct tenant *tenant)
{
    buf_add_str(&trail, "awake ");
    tenant_fail(tenant, "enough");
}

static void on_asleep(struct tenant *tenant)
{
    buf_add_str(&trail, "asleep ");
    lifecycle_resume(tenant, on_awake);
}

static bool fall_asleep(struct tenant *tenant, struct err *err UNUSED)
{
    lifecycle_suspend(tenant, on_asleep);
    return true;
}

static void sleep_stops_and_restarts_only_the_steps_of_an_awake_tenant(void **state UNUSED)
{
    const struct step steps[] = {
        {.run = start_a, .stop = stop_a, .while_awake = true},
        {.run = start_b, .stop = stop_b},
        {.run = fall_asleep},
    };

    expect_run(steps, COUNT(steps), "+a +b -a asleep +a awake -b -a ", "enough");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_failure_undoes_what_was_begun_in_reverse),
        TEST(a_signal_ends_a_step_that_waits_and_is_no_failure),
        TEST(sleep_stops_and_restarts_only_the_steps_of_an_awake_tenant),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
