/* Shared by the files of this folder: reconciler.c decides when to plan, plan.c and update.c turn a
 * planner's wishes into actions, executor.c sends them, and backoff.c remembers those that failed.
 */
#pragma once

#include "kube/client.h"
#include "net/loop.h"
#include "reconcile/action.h"
#include "reconcile/breaker.h"
#include "reconcile/queue.h"
#include "reconcile/server_rewrites.h"

enum {
    EVENT_BUDGETS = 128
};

/* Subjects share these slots by hash; one that loses its slot starts afresh. */
struct event_budget {
    uint64_t owner;
    int64_t full_at;
};

struct executor {
    struct cluster *tenant;
    struct server_rewrites *rewrites;
    struct limits *limits; /* or NULL */
    struct breaker breaker;
    struct event_budget event_budgets[EVENT_BUDGETS];
    uint64_t last_event_serial;
    const char *(*translate)(void *arg, const char *message, const json_t *subject);
    void *translate_arg;
    bool (*may_write)(const void *arg);
    const void *may_write_arg;
    const char *stamp_key;
    const char *(*stamp)(void *arg, const json_t *object, const json_t *subject);
    void *stamp_arg;
    bool standby;
    struct reconciler *reconcilers;
    struct cleanup *cleanups;
    struct arena memory;
    int64_t last_write;
};

enum verb {
    VERB_CREATE,
    VERB_UPDATE,
    VERB_DELETE,
    VERB_POST,
    VERB_REQUEST,
    VERB_EVENT,
    VERB_CONFIRM_GONE,
    VERB_CONFIRM_CURRENT,
    VERB_AWAIT,
    VERB_OPERATE,
};

struct action {
    struct action *next;
    struct run *run;
    enum verb verb;
    struct action_options options;
    const char *id; /* the same in each plan that wants the same thing done */

    struct cluster *cluster;
    struct cache *cache; /* NULL for requests, Events and awaits */
    const char *method, *path;
    json_t *body;

    const char *key, *uid;
    const json_t *current, *desired;
    json_t *changes;    /* of an update: {path, field, hash of the value} for each */
    const char *prefix; /* the generateName behind `key` */
    const char *stamp;  /* what was sent under the executor's `stamp_key`, or NULL */
    uint64_t mark;      /* of a warning that is shown once */

    bool is_report; /* of the failure that stopped the plan */

    struct tally *reserved_in;
    int64_t reserved_bytes;

    const char *cached_uid;
    struct kube_call *call;
    int failed_status;
    const char *failed_message;
    const char *failure; /* see `plan_last_failure`; as text */
    struct timer reread;
    unsigned rereads;

    const struct operation *operation;
    void *target;

    struct reconciler *awaited;
    LIST_ENTRY(action) waiting;
    bool is_waiting;
};

/* One plan, from the planner's call to its last reply. */
struct run {
    struct plan plan;
    struct arena arena;
    struct executor *executor;
    const char *source;
    uint64_t serial;
    int64_t wanted_at; /* when its key was queued, on the monotonic clock */
    struct task *task;
    struct backoff **backoffs;

    struct action *actions;
    struct action **insert_at; /* where the planner's next action goes */
    struct action **next;      /* the first one not yet started */
    unsigned unfinished;
    json_t *versions; /* UID -> resourceVersion after this plan's own writes */

    const char *refusal; /* set by plan_refuse */
    bool stopped;        /* only reports may still run */
    bool needs_no_lead;
    bool replan, stays_awake, wrote;
    size_t remaining; /* set by plan_remaining */
    int64_t again_in; /* from `plan.now`; INT64_MAX for never */
};

/* An action that failed, and when it may be tried again. */
struct backoff {
    struct backoff *next;
    char *id;
    char *refusal;                 /* NULL after a conflict or a passing fault */
    char *failure;                 /* see `plan_last_failure`; as text */
    uint64_t fingerprint;          /* of what was sent */
    uint64_t failed_in, wanted_by; /* serials of runs */
    unsigned failures;
    int64_t failed_at, delay;
};

enum failure {
    FAILURE_CONFLICT,
    FAILURE_PASSING,
    FAILURE_REFUSED,
    FAILURE_LASTING
};

/* plan.c */
struct action *action_add(struct plan *plan, enum verb verb, struct cache *cache, const char *key,
                          const struct action_options *options);
/* Likewise, on an object that was read. */
struct action *action_add_on(struct plan *plan, enum verb verb, struct cache *cache,
                             const json_t *current, const struct action_options *options);
void action_choose_name(struct action *action);
void run_again_in(struct run *run, int64_t delay);

/* update.c */
/* Just before a write is sent. */
void update_stamp(struct action *action);
/* Records where the reply to a create or an update differs from what was sent. */
void update_learn(const struct action *action, const json_t *reply);

/* write_conflict.c */
/* Before an update is sent: true, with a report planned, if it would trip the breaker. */
bool write_conflict_check(const struct action *action);
/* After it was made. */
void write_conflict_count(const struct action *action);

/* limits.c */
/* Before a write is sent: NULL, with room set aside until the release, or why it may not go. */
const char *limits_reserve(struct action *action);
void limits_release(struct action *action);

/* executor.c */
const char *action_object_path(const struct action *action);
/* The resourceVersion that it depends on. */
const char *action_version(const struct action *action);
/* `message` in the tenant's names. */
const char *action_translate(const struct action *action, const char *message);
void run_start(struct run *run);
/* Cancels what is in flight. */
void run_abandon(struct run *run);
bool run_uses(const struct run *run, const struct cache *cache);
/* `backoffs` are those of the awaited key. */
void run_await_over(struct action *action, bool succeeded, const struct backoff *backoffs);

/* backoff.c */
struct backoff *backoff_find(struct backoff *backoffs, const char *id);
/* The first that is a refusal, or NULL. */
const struct backoff *backoff_refused(const struct backoff *backoffs);
/* How long the action must still wait; 0 if it may go. */
int64_t backoff_wait(const struct action *action);
struct backoff *backoff_add(const struct action *action, enum failure failure);
void backoff_release(const struct action *action);
/* Drops those that `run`, which may be NULL, had no action for. */
void backoff_sweep(struct backoff **backoffs, const struct run *run);

/* reconciler.c */
void task_run_over(struct task *task);
/* `run_await_over` follows, perhaps at once. */
void task_await(struct action *action);
