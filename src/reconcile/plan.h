/* What a planner can ask for. A planner decides from caches, its context and `plan->now`. It never
 * waits, and changes nothing outside the process: the executor carries out its actions, and holds
 * the quiet rules (docs/internals/architecture.md).
 *
 * A planner, with its `then` and `answered` callbacks, may also:
 * - remember in its context what no object records, such as an autoscaler's past readings. It frees
 *   that when the object goes, and with `executor_on_free`. A restart or sleep loses it, and a plan
 *   may be set aside, so never note an action as done before its callback or operation has run;
 * - ask for input that comes later and queues its key: a new cache, or a shared reading of metrics;
 * - queue a key, set a timer, or log what has no object to carry an Event.
 *
 * Actions run in order, and one that fails ends the plan. The executor then reads the object again
 * if need be, and plans anew: at once after a conflict, with back-off after a refusal. It also
 * plans anew after any write, with the reply already in the cache, until a plan writes nothing. The
 * plan has its own scratch arena, which lasts until its last action is done. */
#pragma once

#include "reconcile/action.h"

#define ACTION_OPTIONS(...) (&(struct action_options){__VA_ARGS__})

/* A `generateName` is resolved before sending, so that a lost reply cannot make twins. */
#define plan_create(plan, cache, object, ...)                                                      \
    plan_create_with(plan, cache, object, ACTION_OPTIONS(__VA_ARGS__))

/* Patches the `owned` paths of `current`, as read from `cache`, to their values in `desired`.
 * True if there is anything to send. Write a zero only where the server stores one. A second update
 * of the same object in a plan follows on from the first, so give the two different fields. */
#define plan_update(plan, cache, current, desired, ...)                                            \
    plan_update_with(plan, cache, current, desired, ACTION_OPTIONS(__VA_ARGS__))
#define plan_status(plan, cache, current, desired, ...)                                            \
    plan_update(plan, cache, current, desired, .subresource = "status", .owned = "status",         \
                __VA_ARGS__)

#define plan_delete(plan, cache, current, ...)                                                     \
    plan_delete_with(plan, cache, current, ACTION_OPTIONS(__VA_ARGS__))

/* POSTs `body` to a subresource of `current` that changes it (binding, eviction), and then reads
 * the object again. */
#define plan_post(plan, cache, current, body, ...)                                                 \
    plan_post_with(plan, cache, current, body, ACTION_OPTIONS(__VA_ARGS__))

/* A request that no cache reflects: a token, a review, metrics, a scale. `body` may be NULL, and is
 * a merge patch for PATCH. By itself it causes no new plan. */
#define plan_request(plan, cluster, method, path, body, ...)                                       \
    plan_request_with(plan, cluster, method, path, body, ACTION_OPTIONS(__VA_ARGS__))

void plan_create_with(struct plan *plan, struct cache *cache, const json_t *object,
                      const struct action_options *options);
bool plan_update_with(struct plan *plan, struct cache *cache, const json_t *current,
                      const json_t *desired, const struct action_options *options);
void plan_delete_with(struct plan *plan, struct cache *cache, const json_t *current,
                      const struct action_options *options);
void plan_post_with(struct plan *plan, struct cache *cache, const json_t *current,
                    const json_t *body, const struct action_options *options);
void plan_request_with(struct plan *plan, struct cluster *cluster, const char *method,
                       const char *path, const json_t *body, const struct action_options *options);

/* Absence from a cache proves nothing. This goes on only if the server itself says that there is no
 * object at `key`, or none with `uid` (NULL: any). Otherwise the cache learns of it. */
void plan_confirm_gone(struct plan *plan, struct cache *cache, const char *key, const char *uid);
/* Goes on only if the server holds `current` just as it was read. */
#define plan_confirm_current(plan, cache, current)                                                 \
    plan_confirm_current_with(plan, cache, current, ACTION_OPTIONS(0))
void plan_confirm_current_with(struct plan *plan, struct cache *cache, const json_t *current,
                               const struct action_options *options);

/* A change outside any API server: to a file, a cgroup or a container runtime. `perform` must not
 * wait: it makes the change, or starts work that queues the key when it ends. If it fails, the plan
 * ends, and the operation is tried again with back-off. By itself it causes no new plan. */
void plan_operate(struct plan *plan, const struct operation *operation, void *target,
                  const json_t *details);

/* From a `then`: treats the action as refused for this reason, which is unlikely to pass soon. */
void plan_refuse(struct plan *plan, const char *message);
/* While a write to that object is being refused: why, in the tenant's names. Else NULL.
 * `subresource` may be NULL. */
const char *plan_refusal(const struct plan *plan, const struct cache *cache, const char *key,
                         const char *subresource);
/* Likewise for whichever of the plan's actions is being refused. */
const char *plan_any_refusal(const struct plan *plan);
/* To branch on: {code, reason, causes, message} of the server's last answer, also after a passing
 * fault. `code` is 0 if none came; `causes` is the Status's `details.causes`; `message` is not for
 * the tenant. NULL unless a server failed the action. */
json_t *plan_last_failure(const struct plan *plan, const struct cache *cache, const char *key);
/* Likewise for the action of `plan_any_refusal`, or else the one that began to fail last. */
json_t *plan_any_failure(const struct plan *plan);

/* An Event each time: put it after the action that it reports. `type` is Normal or Warning.
 * After 25 in a rush, a subject gets one a minute for that reason. A `fieldPath` at the top of
 * the subject names the part that is meant. */
void plan_event(struct plan *plan, const json_t *subject, const char *type, const char *reason,
                const char *fmt, ...) PRINTF_LIKE(5, 6);
/* A Warning Event once for each subject, reason and message, however often it is planned. */
void plan_warn(struct plan *plan, const json_t *subject, const char *reason, const char *fmt, ...)
    PRINTF_LIKE(4, 5);
/* Likewise a Normal Event. */
void plan_inform(struct plan *plan, const json_t *subject, const char *reason, const char *message);
/* Logs, once for each server version, that the server drops a field of this kind. */
void plan_note_dropped(struct plan *plan, const struct cache *cache, const char *field);

/* This plan serves a request that only this process has seen, so neither standby nor the guard
 * holds it back. */
void plan_without_lead(struct plan *plan);

/* How much of a long task is left. A key that keeps writing is not slowed while this falls. */
void plan_remaining(struct plan *plan, size_t count);

/* Plans again at `time` at the latest. Each plan sets its own. */
void plan_again_at(struct plan *plan, int64_t time);
/* Whether `time` has come. If not, plans again for then, unless it is INT64_MAX. */
bool plan_is_due(struct plan *plan, int64_t time);
/* Keeps the tenant from sleeping until then, for a planner that remembers what sleep would lose. */
void plan_stay_awake(struct plan *plan);
