#include "tenant/lifecycle.h"

#include "base/log.h"
#include "net/loop.h"

/* The API server connects to the store once for each resource. */
#define USUAL_DESCRIPTORS 160

struct lifecycle {
    const struct step *steps;
    size_t count;
    bool *begun; /* for each step */
    bool suspended;
    tenant_done on_settled;
    struct err failure;
};

struct offloaded {
    struct tenant *tenant;
    const struct step *step;
    struct err *err;
    bool ok, is_over;
};

static void request_stop(struct tenant *tenant)
{
    tenant->stopping = true;
    loop_stop();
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

bool lifecycle_wait(struct tenant *tenant)
{
    SCRATCH;

    event_base_loop(loop_base(), EVLOOP_ONCE | EVLOOP_NO_EXIT_ON_EMPTY);
    return !tenant->stopping;
}

static void end_round(void *arg UNUSED)
{
}

bool lifecycle_wait_for(struct tenant *tenant, bool (*is_done)(const struct tenant *tenant),
                        int64_t limit)
{
    struct timer deadline = {end_round};
    bool done;

    timer_start(&deadline, tenant->stopping ? 0 : limit);
    do {
        SCRATCH;

        done = is_done && is_done(tenant);
    } while (!done && timer_pending(&deadline) && lifecycle_wait(tenant));
    timer_stop(&deadline);
    return done;
}

static void run_offloaded(void *arg)
{
    struct offloaded *job = arg;

    job->ok = job->step->offload(job->tenant, job->err);
}

static void on_offloaded(void *job)
{
    ((struct offloaded *)job)->is_over = true;
}

static bool start_step(struct tenant *tenant, const struct step *step, struct err *err)
{
    struct offloaded job = {tenant, step, err};

    if (step->run)
        return step->run(tenant, err);
    loop_offload(run_offloaded, on_offloaded, &job);
    while (!job.is_over)
        lifecycle_wait(tenant);
    return job.ok;
}

/* Starts or stops one step. False if none is left. */
static bool advance(struct tenant *tenant)
{
    SCRATCH;
    struct lifecycle *lifecycle = tenant->lifecycle;
    bool undoing = tenant->stopping || lifecycle->suspended;
    struct err err = {0};

    for (size_t n = 0; n < lifecycle->count; n++) {
        size_t i = undoing ? lifecycle->count - 1 - n : n;
        const struct step *step = &lifecycle->steps[i];

        if (step->skip || lifecycle->begun[i] != undoing ||
            (undoing && !tenant->stopping && !step->while_awake))
            continue;
        lifecycle->begun[i] = !undoing;
        if (undoing && step->stop)
            step->stop(tenant);
        if (!undoing && !start_step(tenant, step, &err))
            tenant_fail(tenant, "%s", err.text);
        return true;
    }
    return false;
}

static void serve(struct tenant *tenant)
{
    struct lifecycle *lifecycle = tenant->lifecycle;

    for (;;) {
        while (advance(tenant))
            lifecycle_wait_for(tenant, NULL, 0);
        if (tenant->stopping)
            return;
        if (lifecycle->on_settled) {
            SCRATCH;
            tenant_done on_settled = lifecycle->on_settled;

            lifecycle->on_settled = NULL;
            on_settled(tenant);
        }
        while (!tenant->stopping && !lifecycle->on_settled)
            lifecycle_wait(tenant);
    }
}

void lifecycle_suspend(struct tenant *tenant, tenant_done done)
{
    tenant->lifecycle->suspended = true;
    tenant->lifecycle->on_settled = done;
}

void lifecycle_resume(struct tenant *tenant, tenant_done done)
{
    tenant->lifecycle->suspended = false;
    tenant->lifecycle->on_settled = done;
}

void lifecycle_restart(struct tenant *tenant)
{
    tenant->restarts |= !tenant->stopping;
    request_stop(tenant);
}

static void on_signal(void *arg)
{
    ((struct tenant *)arg)->restarts = false;
    request_stop(arg);
}

bool lifecycle_run(struct tenant *tenant, const struct step *steps, size_t count, struct err *err)
{
    struct lifecycle lifecycle = {steps, count, tenant_alloc(tenant, count * sizeof(bool))};

    loop_on_termination(on_signal, tenant);
    loop_reserve(USUAL_DESCRIPTORS);
    tenant->lifecycle = &lifecycle;
    serve(tenant);
    tenant->lifecycle = NULL;
    loop_on_termination(NULL, NULL);
    *err = lifecycle.failure;
    return err->kind == ERR_NONE;
}
