#include "tenant/lifecycle.h"

#include "base/log.h"
#include "net/loop.h"

#include <signal.h>

/* The API server connects to the store once for each resource. */
#define USUAL_DESCRIPTORS 160

struct lifecycle {
    const struct step *steps, *current;
    size_t count;
    bool *begun; /* for each step */
    bool suspended;
    tenant_done on_settled;
    struct timer next;
    bool busy; /* in a step that cannot be interrupted: an offloaded or awaited one, or a drain */
    bool is_awaiting, is_over;
    struct err step_err, failure;
};

static void carry_on(struct tenant *tenant)
{
    timer_start(&tenant->lifecycle->next, 0);
}

static void request_stop(struct tenant *tenant)
{
    tenant->stopping = true;
    carry_on(tenant);
}

void tenant_fail(struct tenant *tenant, const char *fmt, ...)
{
    SCRATCH;
    va_list args;

    va_start(args, fmt);
    const char *text = scratch_vprintf(fmt, args);
    va_end(args);

    if (tenant->stopping)
        log_debug("while stopping: %s", text);
    else
        err_set(&tenant->lifecycle->failure, ERR_FAILED, "%s", text);
    request_stop(tenant);
}

static void on_step_returned(void *arg)
{
    struct tenant *tenant = arg;
    struct lifecycle *lifecycle = tenant->lifecycle;

    lifecycle->busy = false;
    if (lifecycle->step_err.kind)
        tenant_fail(tenant, "%s", lifecycle->step_err.text);
    carry_on(tenant);
}

static void run_offloaded(void *arg)
{
    struct tenant *tenant = arg;
    struct lifecycle *lifecycle = tenant->lifecycle;

    if (lifecycle->current->offload(tenant, &lifecycle->step_err))
        lifecycle->step_err.kind = ERR_NONE;
}

static void run_awaited(struct tenant *tenant)
{
    struct lifecycle *lifecycle = tenant->lifecycle;
    SCRATCH;

    if (lifecycle->current->await(tenant, &lifecycle->step_err))
        lifecycle->step_err.kind = ERR_NONE;
    lifecycle->is_awaiting = false;
    on_step_returned(tenant);
}

static void start_step(struct tenant *tenant, const struct step *step)
{
    struct lifecycle *lifecycle = tenant->lifecycle;

    if (step->start) {
        step->start(tenant, carry_on);
    } else if (step->offload) {
        lifecycle->busy = true;
        loop_offload(run_offloaded, on_step_returned, tenant);
    } else if (step->await) {
        lifecycle->busy = lifecycle->is_awaiting = true;
        loop_stop();
    } else {
        if (step->run(tenant, &lifecycle->step_err))
            lifecycle->step_err.kind = ERR_NONE;
        on_step_returned(tenant);
    }
}

static void on_drained(struct tenant *tenant)
{
    tenant->lifecycle->busy = false;
    carry_on(tenant);
}

static void stop_step(struct tenant *tenant, const struct step *step)
{
    if (step->drain) {
        tenant->lifecycle->busy = true;
        step->drain(tenant, on_drained);
        return;
    }
    if (step->stop)
        step->stop(tenant);
    carry_on(tenant);
}

static const struct step *next_to_start(const struct tenant *tenant)
{
    const struct lifecycle *lifecycle = tenant->lifecycle;

    for (size_t i = 0; i < lifecycle->count; i++)
        if (!lifecycle->begun[i] && tenant_is_in_mode(tenant, lifecycle->steps[i].only))
            return &lifecycle->steps[i];
    return NULL;
}

static const struct step *next_to_stop(const struct lifecycle *lifecycle, bool all)
{
    for (size_t i = lifecycle->count; i-- > 0;)
        if (lifecycle->begun[i] && (all || lifecycle->steps[i].while_awake))
            return &lifecycle->steps[i];
    return NULL;
}

static void advance(void *arg)
{
    struct tenant *tenant = arg;
    struct lifecycle *lifecycle = tenant->lifecycle;
    bool undoing = tenant->stopping || lifecycle->suspended;
    const struct step *step =
        undoing ? next_to_stop(lifecycle, tenant->stopping) : next_to_start(tenant);
    tenant_done on_settled = lifecycle->on_settled;

    if (lifecycle->is_awaiting && tenant->stopping)
        loop_stop();
    if (lifecycle->busy)
        return;
    if (step) {
        lifecycle->current = step;
        lifecycle->begun[step - lifecycle->steps] = !undoing;
        undoing ? stop_step(tenant, step) : start_step(tenant, step);
    } else if (tenant->stopping) {
        lifecycle->is_over = true;
        loop_stop();
    } else if (on_settled) {
        lifecycle->on_settled = NULL;
        on_settled(tenant);
    }
}

static void turn(struct tenant *tenant, bool suspended, tenant_done done)
{
    tenant->lifecycle->suspended = suspended;
    tenant->lifecycle->on_settled = done;
    carry_on(tenant);
}

void lifecycle_suspend(struct tenant *tenant, tenant_done done)
{
    turn(tenant, true, done);
}

void lifecycle_resume(struct tenant *tenant, tenant_done done)
{
    turn(tenant, false, done);
}

static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *arg)
{
    request_stop(arg);
}

bool lifecycle_run(struct tenant *tenant, const struct step *steps, size_t count, struct err *err)
{
    struct lifecycle lifecycle = {.steps = steps, .count = count, .next = {advance, tenant}};
    struct event *signals[] = {
        evsignal_new(loop_base(), SIGTERM, on_signal, tenant),
        evsignal_new(loop_base(), SIGINT, on_signal, tenant),
    };

    for (size_t i = 0; i < COUNT(signals); i++)
        evsignal_add(signals[i], NULL);
    loop_reserve(USUAL_DESCRIPTORS);
    lifecycle.begun = xcalloc(count, sizeof(bool));
    tenant->lifecycle = &lifecycle;
    carry_on(tenant);
    /* An awaited step may leave a request to end the loop behind. */
    while (!lifecycle.is_over) {
        loop_run();
        if (lifecycle.is_awaiting)
            run_awaited(tenant);
    }

    timer_stop(&lifecycle.next);
    free(lifecycle.begun);
    tenant->lifecycle = NULL;
    for (size_t i = 0; i < COUNT(signals); i++)
        event_free(signals[i]);
    *err = lifecycle.failure;
    return err->kind == ERR_NONE;
}
