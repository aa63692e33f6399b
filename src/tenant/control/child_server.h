/* A server of upstream's control plane, supervised, and probed over HTTP. One that has been ready
 * is restarted when it ends; one that cannot start at all fails the tenant. */
#pragma once

#include "tenant/tenant.h"

struct child_program {
    const char *name;
    const char *ready_path; /* answers 200 once it is ready */
    /* Each of these is asked anew for every start. */
    json_t *(*command)(void *arg);
    struct kube_client *(*new_probe_client)(void *arg, struct err *err);
    /* What to check when it cannot start, given its last output. */
    const char *(*remedy)(void *arg, const char *cause);
    /* It became ready, or no longer is. May be NULL. */
    void (*on_change)(struct tenant *tenant);
};

struct child_server;

struct child_server *child_server_new(struct tenant *tenant, const struct child_program *program,
                                      void *arg);
/* Calls `on_ready` once. After a stop has finished, it can be started again. */
void child_server_start(struct child_server *server, tenant_done on_ready);
/* `on_stopped` may free the server. */
void child_server_stop(struct child_server *server, tenant_done on_stopped);
bool child_server_is_ready(const struct child_server *server);
/* Of one that is not running. */
void child_server_free(struct child_server *server);
