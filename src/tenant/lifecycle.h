/* Runs a tenant's steps in order, waits for a signal or a failure, and undoes them in reverse. */
#pragma once

#include "tenant/tenant.h"

/* Each function is called in a scratch scope of its own, straight from the loop, so it may free a
 * client. A step that was begun is stopped even if it failed or never finished. */
struct step {
    /* One of these four: */
    bool (*run)(struct tenant *tenant, struct err *err);
    bool (*offload)(struct tenant *tenant, struct err *err); /* on a thread, so it may wait */
    /* Between two runs of the loop, so it may run the loop itself until an answer comes. That run
     * also ends when the tenant is told to stop. */
    bool (*await)(struct tenant *tenant, struct err *err);
    void (*start)(struct tenant *tenant, tenant_done done);
    /* At most one of these two. After it, `start` must not call its `done` any more. */
    void (*stop)(struct tenant *tenant);
    void (*drain)(struct tenant *tenant, tenant_done done);
    bool while_awake; /* stopped when the tenant falls asleep, and begun again when it wakes */
    enum tenant_mode only;
};

bool lifecycle_run(struct tenant *tenant, const struct step *steps, size_t count, struct err *err);

/* Only once every step is done. `done` is not called if `lifecycle_resume` comes first. */
void lifecycle_suspend(struct tenant *tenant, tenant_done done);
/* Only after `lifecycle_suspend`, which need not have finished. */
void lifecycle_resume(struct tenant *tenant, tenant_done done);

/* Stops the tenant, from the loop's next round on; sublet then exits with this one line, which
 * should name the cause and the remedy. */
void tenant_fail(struct tenant *tenant, const char *fmt, ...) PRINTF_LIKE(2, 3);
