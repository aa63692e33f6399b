/* Stops the API server and the reconcilers of a tenant that no request needs and that has no work,
 * and starts them again for a client, a change on the host or a planner's deadline
 * (docs/reference/sleep.md). */
#pragma once

#include "tenant/tenant.h"

bool sleep_start(struct tenant *tenant, struct err *err);
void sleep_stop(struct tenant *tenant);

/* Embedded in its owner. Either callback may be NULL. */
struct sleep_observer {
    /* True once the API server has stopped, and false as soon as a wake begins. */
    void (*on_asleep)(struct tenant *tenant, bool is_asleep);
    /* A person has made a request: a client other than the tenant's pods and service accounts. */
    void (*on_person)(struct tenant *tenant);
    struct sleep_observer *next;
};

/* After `sleep_start`. It is told until `sleep_unobserve` or `sleep_stop`. */
void sleep_observe(struct tenant *tenant, struct sleep_observer *observer);
void sleep_unobserve(struct tenant *tenant, const struct sleep_observer *observer);
/* Does nothing unless it is asleep. `cause` is a noun, for the log and a metric's label. */
void sleep_wake(struct tenant *tenant, const char *cause);

/* After a change of `sleep_after`. */
void sleep_reconsider(struct tenant *tenant);

/* Asleep, or on the way into or out of it. */
bool sleep_is_dormant(const struct tenant *tenant);
/* {state, reason, since, wakeAt, clients, keptAwakeBy}, as the route /status serves it. */
json_t *sleep_status(const struct tenant *tenant);
