/* A server of upstream's control plane, supervised, and probed over HTTP. One that has been ready
 * is restarted when it ends; one that cannot start at all fails the tenant. */
#pragma once

#include "tenant/tenant.h"

struct child_program {
    const char *name;
    const char *extra_args; /* the key of a list in the configuration */
    /* The program and its own flags. It is asked anew for every start. */
    json_t *(*command)(struct tenant *tenant);
    bool is_apiserver;
    /* It became usable or ready, or no longer is. May be NULL. */
    void (*on_change)(struct tenant *tenant);
};

/* With a loopback port that stays the same across its restarts. NULL on failure. */
struct child_server *child_server_new(struct tenant *tenant, const struct child_program *program,
                                      struct err *err);
/* For steps, which may alternate. They wait until it is usable, and until it has ended. Only an API
 * server is usable before it is ready (PATH_IS_USABLE), and not after a crash. */
bool child_server_start(struct child_server *server);
void child_server_stop(struct child_server *server);
bool child_server_is_usable(const struct child_server *server);
bool child_server_is_ready(const struct child_server *server);
const struct address *child_server_address(const struct child_server *server);
/* Stops it too, and sets `*server` to NULL, which it may be already. */
void child_server_free(struct child_server **server);
