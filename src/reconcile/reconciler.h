/* A reconciler runs one planner over a queue of keys, one plan at a time for each key. */
#pragma once

#include "reconcile/plan.h"

struct executor;

/* Events go to `tenant`; with none, refusals are only logged. What is learned from replies is kept
 * in `server_rewrites_path`, which may be NULL. */
struct executor *executor_new(struct cluster *tenant, const char *server_rewrites_path);
/* Frees its reconcilers too. Call it before freeing the clusters. */
void executor_free(struct executor *executor);
/* Rewrites the host's messages in the tenant's names. `subject` may be NULL. */
void executor_set_translator(struct executor *executor,
                             const char *(*translate)(void *arg, const char *message,
                                                      const json_t *subject),
                             void *arg);
/* Asked before each write, as of an election. One that may not go is tried again later. */
void executor_set_guard(struct executor *executor, bool (*may_write)(const void *arg),
                        const void *arg);
/* Each create or update that has a subject also sets the annotation `key` to what `stamp` returns,
 * unless that is NULL. It causes no write of its own. `object` is the one that is written. */
void executor_set_stamp(struct executor *executor, const char *key,
                        const char *(*stamp)(void *arg, const json_t *object,
                                             const json_t *subject),
                        void *arg);
/* On standby, plans are made and set aside: another process carries them out, and the change that
 * follows empties them. What is left is planned again when standby ends. */
void executor_set_standby(struct executor *executor, bool standby);

/* Times on the monotonic clock. */
struct executor_activity {
    /* Planning, writing, told to stay awake, or waiting for a cache, unless it is optional and
     * stalled. */
    bool busy;
    int64_t last_write;
    int64_t next_deadline; /* INT64_MAX if there is none */
};

struct executor_activity executor_activity(const struct executor *executor);

/* `key` is usually an object's. The part before a slash is its group for fair queueing. */
typedef void planner_fn(struct plan *plan, void *context, const char *key);
/* Queues the keys that a change concerns. */
typedef void trigger_fn(struct reconciler *reconciler, void *context, struct cache_event *event);

/* `name` is for metrics and the log, and its part before any slash is the source of its Events.
 * It belongs to the executor. */
struct reconciler *reconciler_new(struct executor *executor, const char *name, planner_fn *planner,
                                  void *context);
const char *reconciler_name(const struct reconciler *reconciler);
/* Zeroed memory for a context, which lasts as long as the executor. */
NEVER_NULL void *executor_alloc(struct executor *executor, size_t size);
/* Likewise for SCRATCH_IN. */
struct arena *executor_arena(struct executor *executor);
/* Calls `function` when the executor is freed, after its reconcilers and before the clusters. */
void executor_on_free(struct executor *executor, void (*function)(void *arg), void *arg);
/* Likewise `map_clear`, for a map in a context. */
void executor_own_map(struct executor *executor, struct map *map, void (*free_value)(void *));

/* Nothing is planned while `cache` is not synced. A NULL `trigger` queues the object's own key. */
void reconciler_watch(struct reconciler *reconciler, struct cache *cache, trigger_fn *trigger);
/* Likewise, but planning also goes on while the cache is unavailable. */
void reconciler_watch_optional(struct reconciler *reconciler, struct cache *cache,
                               trigger_fn *trigger);
/* Likewise, but never waits: the planner must mind the cache's state itself. */
void reconciler_follow(struct reconciler *reconciler, struct cache *cache, trigger_fn *trigger);
/* As `reconciler_watch`, but `trigger` gets `arg` in place of the context. */
void reconciler_watch_with(struct reconciler *reconciler, struct cache *cache, trigger_fn *trigger,
                           void *arg);
/* Triggers whose `arg` is an index. They queue the keys under the changed key, or under "". */
trigger_fn trigger_indexed, trigger_all_indexed;
/* Waits for a cache whose changes queue nothing. */
void reconciler_needs(struct reconciler *reconciler, struct cache *cache);
/* Undoes any of these, and abandons running plans that use the cache, before it is dropped. */
void reconciler_unwatch(struct reconciler *reconciler, struct cache *cache);

void reconciler_enqueue(struct reconciler *reconciler, const char *key);
/* Each of a list of strings. */
void reconciler_enqueue_all(struct reconciler *reconciler, const json_t *keys);

/* For a planner: goes on once `other` has nothing left to do for `key`; if that is refused, so is
 * this. */
void plan_await(struct plan *plan, struct reconciler *other, const char *key,
                const json_t *subject);
