/* Stands in for the clock and the loop's timers, through the linker's --wrap. */
#include "net/loop.h"
#include "support/world_internal.h"

struct alarm {
    struct alarm *next;
    struct timer *timer;
    int64_t due;
};

static struct alarm *alarms;
static int64_t elapsed;

int64_t simulated_now(void) __asm__("__wrap_clock_now");
int64_t simulated_monotonic(void) __asm__("__wrap_clock_monotonic");
void simulated_timer_start(struct timer *timer, int64_t delay) __asm__("__wrap_timer_start");
void simulated_timer_stop(struct timer *timer) __asm__("__wrap_timer_stop");
void simulated_offload(void (*work)(void *), void (*done)(void *),
                       void *arg) __asm__("__wrap_loop_offload");

int64_t simulated_now(void)
{
    return clock_parse(WORLD_EPOCH) + elapsed;
}

int64_t simulated_monotonic(void)
{
    return HOUR + elapsed;
}

void simulated_timer_stop(struct timer *timer)
{
    struct alarm **link = &alarms, *alarm = (struct alarm *)timer->event;

    if (!alarm)
        return;
    while (*link != alarm)
        link = &(*link)->next;
    *link = alarm->next;
    timer->event = NULL;
    free(alarm);
}

void simulated_timer_start(struct timer *timer, int64_t delay)
{
    struct alarm **link = &alarms, *alarm = NEW(struct alarm);
    int64_t due = elapsed + (delay > 0 ? delay : 0);

    simulated_timer_stop(timer);
    while (*link && (*link)->due <= due)
        link = &(*link)->next;
    *alarm = (struct alarm){*link, timer, due};
    *link = alarm;
    timer->event = (struct event *)alarm;
}

void simulated_offload(void (*work)(void *), void (*done)(void *), void *arg)
{
    work(arg);
    done(arg);
}

void world_clock_reset(void)
{
    elapsed = 0;
    alarms = NULL;
}

bool world_clock_step(int64_t deadline)
{
    static unsigned steps_without_time;
    int64_t limit = deadline - HOUR;

    if (!alarms || alarms->due > limit) {
        elapsed = limit;
        return false;
    }
    steps_without_time = alarms->due > elapsed ? 0 : steps_without_time + 1;
    if (steps_without_time > 200000)
        fail_msg("a reconciler spins");

    SCRATCH;
    struct timer *timer = alarms->timer;
    elapsed = alarms->due;
    simulated_timer_stop(timer);
    timer->fire(timer->arg);
    return true;
}
