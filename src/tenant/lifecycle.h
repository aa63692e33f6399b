/* Runs a tenant's steps in order, waits for a signal or a failure, and undoes them in reverse. */
#pragma once

#include "tenant/tenant.h"

/* Steps run one at a time, between rounds of the loop, and each in a scratch scope of its own. One
 * that was begun is stopped even if it failed. */
struct step {
    /* One of these two: */
    bool (*run)(struct tenant *tenant, struct err *err);
    bool (*offload)(struct tenant *tenant, struct err *err); /* on a thread, so it may block */
    void (*stop)(struct tenant *tenant);                     /* or NULL */
    bool while_awake; /* stopped when the tenant falls asleep, and begun again when it wakes */
    bool skip;
};

bool lifecycle_run(struct tenant *tenant, const struct step *steps, size_t count, struct err *err);

/* For a `run` or a `stop` that waits: runs one round of the loop. False if the tenant is stopping.
 */
bool lifecycle_wait(struct tenant *tenant);
/* Runs the loop until `is_done`, which may be NULL, for at most `limit`, or until the tenant is
 * stopping. True in the first case. */
bool lifecycle_wait_for(struct tenant *tenant, bool (*is_done)(const struct tenant *tenant),
                        int64_t limit);

typedef void (*tenant_done)(struct tenant *tenant);

/* Only once every step is done. `done` is not called if `lifecycle_resume` comes first. */
void lifecycle_suspend(struct tenant *tenant, tenant_done done);
/* Only after `lifecycle_suspend`, which need not have finished. */
void lifecycle_resume(struct tenant *tenant, tenant_done done);

/* Stops the tenant, and has it run again in this process, unless a signal comes first. */
void lifecycle_restart(struct tenant *tenant);
/* Stops the tenant, from the loop's next round on; sublet then exits with this one line, which
 * should name the cause and the remedy. */
void tenant_fail(struct tenant *tenant, const char *fmt, ...) PRINTF_LIKE(2, 3);
