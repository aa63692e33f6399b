/* Keeps one Kubernetes program running. One that has been ready is restarted with back-off; one
 * that cannot start at all fails the tenant. */
#pragma once

#include "tenant/tenant.h"

struct supervised {
    const char *name;
    const char *ready_path; /* answers 200 once it is ready */
    /* Each of these is asked anew for every start. */
    json_t *(*command)(void *arg);
    struct kube_client *(*new_probe_client)(void *arg, struct err *err);
    /* What to check when it cannot start, given its last words. */
    const char *(*remedy)(void *arg, const char *cause);
    /* It became ready, or no longer is. May be NULL. */
    void (*on_change)(struct tenant *tenant);
};

struct supervisor;

struct supervisor *supervisor_new(struct tenant *tenant, const struct supervised *program,
                                  void *arg);
/* Calls `on_ready` once. After a stop has finished, it can be started again. */
void supervisor_start(struct supervisor *supervisor, tenant_done on_ready);
/* SIGTERM, and SIGKILL a little later. `on_stopped` may free the supervisor. */
void supervisor_stop(struct supervisor *supervisor, tenant_done on_stopped);
bool supervisor_is_ready(const struct supervisor *supervisor);
/* Of one that is not running. */
void supervisor_free(struct supervisor *supervisor);
