/* Two simulated API servers and a simulated clock, under the real caches, queues and executor.
 *
 * The servers keep resourceVersions, UIDs, generations, status subresources, finalizers, grace
 * periods and bindings, and default and validate nothing. With seed 0 all is prompt and in order.
 * Any other seed delays requests and events, repeats old events, ends watches with 410 and loses
 * replies. Tests that use this are listed under `simulations` in meson.build.
 *
 * The seed also decides all randomness, so a run can be replayed (seeds.h). WORLD_TRACE=FILE writes
 * each request there, with its time in milliseconds; WORLD_DEBUG=1 shows sublet's log. */
#pragma once

#include "reconcile/reconciler.h"
#include "support/expect.h"

enum side {
    TENANT,
    HOST
};

#define WORLD_HOST_NAMESPACE "sublet-blue"
#define WORLD_EPOCH "2030-01-01T00:00:00Z"

/* As a request's `status`. */
enum {
    WORLD_CUT = -1,  /* the connection is lost */
    WORLD_HANGS = -2 /* nothing comes until the client gives up */
};

struct world_request {
    enum side side;
    const char *method, *plural, *key, *subresource, *query;
    const json_t *body;
    json_t *object; /* what a write is about to store; a hook may change it */
    int status;     /* a hook that sets it answers the request, with... */
    json_t *reply;  /* ...this, or else */
    const char *message;
    const char *text; /* a reply that is not JSON */
    const char *path; /* without the query */
};

struct world {
    struct cluster *tenant, *host;
    struct executor *executor;
    /* Sees each of sublet's requests but watches. `world_begin` clears it. */
    void (*hook)(struct world_request *request);
    /* Called after each change of a stored object, to play another program. `object` may be NULL.
     */
    void (*observer)(enum side side, const char *plural, const char *key, const json_t *object);
};

extern struct world world;

/* `start` makes the reconcilers under test. It runs again at each restart. */
void world_begin(uint64_t seed, void (*start)(void));
void world_end(void);
/* Stops sublet and starts it again with empty caches. The servers and the lessons file stay. */
void world_restart(void);
/* The same in two halves, but the host's caches live on, as they do while a tenant sleeps. */
void world_sleep(void);
void world_wake(void);

/* Runs until five seconds pass without a write. The test fails if that never happens. */
void world_settle(void);
void world_run_for(int64_t duration);
/* Likewise without a client: sublet stops when it would sleep, and starts shortly before its next
 * deadline, even if that lies beyond `duration`. */
void world_doze_for(int64_t duration);
/* Whether sublet could sleep for good. */
bool world_is_idle(void);
/* sublet's write requests since the last call, Events left out, as one string:
 * "POST host pods NS/NAME; PATCH tenant pods NS/NAME/status". */
const char *world_take_writes(void);
/* Likewise the Events: "REASON: MESSAGE; ...". */
const char *world_take_events(void);
/* Settles, and fails the test if another minute, a sleep or a restart brings any write. */
void world_expect_quiet(const char *name);

/* As another client. `world_put` creates or replaces, status and all. */
json_t *world_put(enum side side, const struct resource *resource, const json_t *object);
json_t *world_patch(enum side side, const struct resource *resource, const char *key,
                    const json_t *merge_patch);
void world_delete(enum side side, const struct resource *resource, const char *key, int64_t grace);
json_t *world_get(enum side side, const struct resource *resource, const char *key);
json_t *world_list(enum side side, const struct resource *resource);
/* While they are held, a server's watches tell nothing. */
void world_hold_watches(enum side side, bool hold);
/* Ends a server's watches of one kind with 410, so that it is listed again. */
void world_expire_watches(enum side side, const struct resource *resource);
/* Makes the server report another version, as after an upgrade, and ends its watches. */
void world_set_version(enum side side, const char *version);
