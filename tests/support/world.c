#include "base/buf.h"
#include "base/int.h"
#include "base/log.h"
#include "base/metrics.h"
#include "support/world_internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

struct world world;
static void (*start_reconcilers)(void);
static struct buf writes, events;
static int64_t last_write_at, booted_at;
static char server_rewrites_path[64];

void world_trace(const char *fmt, ...)
{
    static FILE *trace;
    va_list args;

    if (!getenv("WORLD_TRACE"))
        return;
    if (!trace)
        trace = fopen(getenv("WORLD_TRACE"), "we");
    assert_non_null(trace);
    va_start(args, fmt);
    vfprintf(trace, fmt, args);
    va_end(args);
    fflush(trace);
}

void world_wake(void)
{
    world.tenant = cluster_new("tenant", (struct kube_client *)&world_sides[TENANT], NULL);
    if (!world.host)
        world.host =
            cluster_new("host", (struct kube_client *)&world_sides[HOST], WORLD_HOST_NAMESPACE);
    world.executor = executor_new(world.tenant, server_rewrites_path);
    booted_at = clock_monotonic();
    start_reconcilers();
}

void world_sleep(void)
{
    executor_free(world.executor);
    cluster_free(world.tenant);
}

static void shut_down(void)
{
    world_sleep();
    cluster_free(world.host);
    world.host = NULL;
}

void world_begin(uint64_t seed, void (*start)(void))
{
    world = (struct world){0};
    start_reconcilers = start;
    log_set_level(getenv("WORLD_DEBUG") ? LOG_LEVEL_DEBUG : LOG_LEVEL_ERROR);
    snprintf(server_rewrites_path, sizeof server_rewrites_path, "/dev/shm/sublet-world-%d.json",
             getpid());
    unlink(server_rewrites_path);
    buf_free(&writes);
    buf_free(&events);
    world_trace("seed %" PRIu64 "\n", seed);
    world_random_reset(seed);
    world_clock_reset();
    world_store_reset();
    world_wire_reset(seed);
    world_wake();
}

void world_end(void)
{
    shut_down();
    unlink(server_rewrites_path);
    metrics_reset();
}

void world_restart(void)
{
    shut_down();
    world_wake();
}

void world_note_write(const struct world_request *request)
{
    last_write_at = clock_monotonic();
    if (text_eq(request->plural, "events") && text_eq(request->method, "POST"))
        buf_printf(&events, "%s%s: %s", events.len ? "; " : "", js_str(request->body, "reason"),
                   js_str(request->body, "message"));
    else
        buf_printf(&writes, "%s%s %s %s %s%s%s", writes.len ? "; " : "", request->method,
                   request->side == HOST ? "host" : "tenant", request->plural, request->key,
                   *request->subresource ? "/" : "", request->subresource);
}

void world_run_for(int64_t duration)
{
    for (int64_t deadline = clock_monotonic() + duration; world_clock_step(deadline);)
        continue;
}

void world_doze_for(int64_t duration)
{
    for (int64_t end = clock_monotonic() + duration; clock_monotonic() < end;) {
        world_run_for(SECOND);

        struct executor_activity work = executor_activity(world.executor);
        int64_t now = clock_monotonic();
        if (work.busy || now < int_max(work.last_write, booted_at) + 10 * SECOND ||
            work.next_deadline < now + 20 * SECOND)
            continue;
        world_sleep();
        world_run_for((work.next_deadline == INT64_MAX ? end : work.next_deadline - 5 * SECOND) -
                      now);
        world_wake();
    }
}

bool world_is_idle(void)
{
    struct executor_activity work = executor_activity(world.executor);

    return !work.busy && work.next_deadline == INT64_MAX;
}

void world_settle(void)
{
    int64_t started = last_write_at = clock_monotonic();

    while (clock_monotonic() - last_write_at < 5 * SECOND) {
        if (clock_monotonic() - started > 5 * MINUTE)
            fail_msg("the writes never end: %s", text_cut(buf_str(&writes), 2000));
        world_run_for(SECOND);
    }
}

static const char *take(struct buf *log)
{
    const char *text = buf_scratch(log);

    buf_free(log);
    return text;
}

const char *world_take_writes(void)
{
    return take(&writes);
}

const char *world_take_events(void)
{
    return take(&events);
}

void world_expect_quiet(const char *name)
{
    world_settle();
    buf_free(&writes);
    buf_free(&events);
    world_run_for(50 * SECOND);
    world_sleep();
    world_wake();
    world_run_for(10 * SECOND);
    world_restart();
    world_run_for(10 * SECOND);
    expect_text(scratch_printf("%s: writes at rest", name), world_take_writes(), "");
    expect_text(scratch_printf("%s: Events at rest", name), world_take_events(), "");
}
