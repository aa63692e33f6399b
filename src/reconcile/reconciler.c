#include "reconcile/reconciler.h"

#include "base/log.h"
#include "base/metrics.h"
#include "reconcile/internal.h"

static const struct metric queue_depth_metric = {"sublet_queue_depth",
                                                 "Keys that wait to be planned."};
static const struct metric sync_delay_metric = {
    "sublet_sync_delay_seconds", "From noticing a change to the reply to the writes it caused."};

enum {
    MAX_RUNNING = 16,
    /* Plans in a row that all wrote. Past this many a key is slowed, whatever keeps it busy. */
    BUSY_STREAK = 50,
    TIME_SLICE = 5,
};

/* How long a plan that was set aside is expected to take the process that leads. */
#define LEADER_TIME (2 * SECOND)

/* A key that is queued, running, waiting for a time or held after a failure. */
struct task {
    struct queue_item item; /* first, so that an item is its task */
    struct reconciler *reconciler;
    const char *key;
    bool queued, dirty;
    unsigned streak;
    size_t least_remaining; /* in this streak, or 0 */
    int64_t wanted_at;      /* when it became queued or dirty */
    struct run *run;
    struct timer timer;
    int64_t due;
    bool stays_awake;
    int64_t set_aside_at; /* 0 unless its last plan was */
    struct backoff *backoffs;
    LIST_HEAD(, action) waiters;
};

enum need {
    NEED_SYNCED,
    NEED_SETTLED, /* synced or unavailable */
    NEED_NOTHING
};

struct source {
    struct source *next;
    struct reconciler *reconciler;
    struct cache *cache;
    trigger_fn *trigger;
    enum need need;
    void *arg; /* for the trigger, if not the context */
};

struct reconciler {
    struct reconciler *next;
    struct executor *executor;
    const char *name;
    planner_fn *planner;
    void *context;
    struct source *sources;
    struct map tasks;
    struct queue queue;
    unsigned running;
    uint64_t runs_started;
    struct timer work;
    int64_t depth;    /* of the queue */
    const char *kind; /* of its first cache, which tells namesakes apart in metrics */
};

struct cleanup {
    struct cleanup *next;
    void (*function)(void *arg);
    void *arg;
};

static void wake(struct reconciler *reconciler)
{
    if (!queue_is_empty(&reconciler->queue) && !timer_pending(&reconciler->work))
        timer_start(&reconciler->work, 0);
}

static void count_queued(struct reconciler *reconciler, int64_t amount)
{
    if (!reconciler->kind)
        reconciler->kind = "";
    reconciler->depth += amount;
    metrics_add(&queue_depth_metric, amount, "reconciler", reconciler->name, "kind",
                reconciler->kind, NULL);
}

static void enqueue(void *arg)
{
    struct task *task = arg;

    if (!task->wanted_at)
        task->wanted_at = clock_monotonic();
    if (task->run) {
        task->dirty = true;
    } else if (!task->queued && !(task->streak > BUSY_STREAK && timer_pending(&task->timer))) {
        SCRATCH;

        task->queued = true;
        timer_stop(&task->timer);
        queue_push(&task->reconciler->queue, key_namespace(task->key), &task->item);
        count_queued(task->reconciler, 1);
        wake(task->reconciler);
    }
}

void reconciler_enqueue(struct reconciler *reconciler, const char *key)
{
    struct map_entry *slot = map_entry(&reconciler->tasks, key);

    if (!slot->value)
        slot->value = NEW_WITH(struct task, .reconciler = reconciler, .key = slot->key);
    enqueue(slot->value);
}

void reconciler_enqueue_all(struct reconciler *reconciler, const json_t *keys)
{
    JS_EACH (key, keys)
        reconciler_enqueue(reconciler, js_str(key, ""));
}

static void start_timer(struct task *task, void (*fire)(void *), int64_t delay)
{
    task->timer.fire = fire;
    task->timer.arg = task;
    task->due = clock_monotonic() + delay;
    timer_start(&task->timer, delay);
}

static void free_run(struct task *task)
{
    if (!task->run)
        return;
    run_abandon(task->run);
    arena_free(&task->run->arena);
    free(task->run);
    task->run = NULL;
    task->reconciler->running--;
}

static void free_task(void *arg)
{
    struct task *task = arg;

    timer_stop(&task->timer);
    backoff_sweep(&task->backoffs, NULL);
    free(task);
}

static bool has_its_caches(const struct reconciler *reconciler)
{
    for (const struct source *source = reconciler->sources; source; source = source->next) {
        enum cache_state state = cache_state(source->cache);

        if ((source->need == NEED_SYNCED && state != CACHE_SYNCED) ||
            (source->need == NEED_SETTLED && state == CACHE_LOADING))
            return false;
    }
    return true;
}

static bool has_succeeded(const struct task *task)
{
    return !task->backoffs &&
           (!task->set_aside_at || clock_monotonic() >= task->set_aside_at + LEADER_TIME);
}

void task_await(struct action *action)
{
    struct task *task = map_get(&action->awaited->tasks, action->key);

    /* Such a wait may never end, so half the places stay free for plans that can go on. */
    if (task && task->queued && !has_its_caches(action->awaited) &&
        action->run->task->reconciler->running > MAX_RUNNING / 2) {
        run_await_over(action, false, NULL);
    } else if (task && (task->queued || task->run)) {
        LIST_INSERT_HEAD(&task->waiters, action, waiting);
        action->is_waiting = true;
    } else {
        run_await_over(action, !task || has_succeeded(task), task ? task->backoffs : NULL);
    }
}

static void release_waiters(struct task *task)
{
    for (struct action *action; (action = LIST_FIRST(&task->waiters));) {
        LIST_REMOVE(action, waiting);
        action->is_waiting = false;
        run_await_over(action, has_succeeded(task), task->backoffs);
    }
}

static void count_streak(struct task *task, const struct run *run)
{
    if (!run->replan) {
        task->streak = 0;
        task->least_remaining = 0;
    } else if (run->remaining &&
               (!task->least_remaining || run->remaining < task->least_remaining)) {
        task->streak = 0;
        task->least_remaining = run->remaining;
    } else {
        task->streak++;
    }
}

static void end_run(void *arg)
{
    struct task *task = arg;
    struct reconciler *reconciler = task->reconciler;
    const struct run *run = task->run;
    bool again = run->replan || task->dirty, timed = run->again_in != INT64_MAX;
    int64_t delay = timed ? run->again_in - (clock_now() - run->plan.now) : 0;

    if (run->wrote)
        metrics_observe(&sync_delay_metric, clock_monotonic() - run->wanted_at, "reconciler",
                        reconciler->name, "kind", reconciler->kind, NULL);
    if (!run->stopped)
        backoff_sweep(&task->backoffs, run);
    count_streak(task, run);
    task->dirty = false;
    task->stays_awake = run->stays_awake;
    free_run(task);
    if (task->streak > BUSY_STREAK)
        start_timer(task, enqueue, clock_backoff(task->streak - BUSY_STREAK, 5, SECOND));
    else if (again || (timed && delay <= 0))
        enqueue(task);
    else if (timed)
        start_timer(task, enqueue, delay);

    if (!task->queued)
        release_waiters(task);
    if (!task->queued && !timer_pending(&task->timer) && !task->set_aside_at)
        free_task(map_remove(&reconciler->tasks, task->key));
    wake(reconciler);
}

void task_run_over(struct task *task)
{
    start_timer(task, end_run, 0);
}

static void start_run(struct task *task)
{
    struct reconciler *reconciler = task->reconciler;
    struct run *run = NEW(struct run);

    *run = (struct run){
        .plan = {clock_now(), run},
        .executor = reconciler->executor,
        .source = reconciler->name,
        .serial = ++reconciler->runs_started,
        .wanted_at = task->wanted_at,
        .task = task,
        .backoffs = &task->backoffs,
        .insert_at = &run->actions,
        .next = &run->actions,
        .again_in = INT64_MAX,
    };
    task->queued = false;
    task->wanted_at = 0;
    count_queued(reconciler, -1);
    task->run = run;
    reconciler->running++;
    {
        SCRATCH_IN(&run->arena);

        reconciler->planner(&run->plan, reconciler->context, task->key);
    }
    bool waits = run->actions && reconciler->executor->standby && !run->needs_no_lead;
    task->set_aside_at = waits ? clock_monotonic() : 0;
    if (run->actions && !waits)
        run_start(run);
    else
        end_run(task);
}

static bool can_plan(const struct reconciler *reconciler)
{
    return has_its_caches(reconciler) && reconciler->running < MAX_RUNNING;
}

static void work(void *arg)
{
    struct reconciler *reconciler = arg;
    int64_t deadline = clock_monotonic() + TIME_SLICE;

    for (unsigned started = 0; can_plan(reconciler) && !queue_is_empty(&reconciler->queue);) {
        start_run((struct task *)queue_pop(&reconciler->queue));
        if (++started == 256 || clock_monotonic() >= deadline) {
            wake(reconciler);
            break;
        }
    }
}

static void on_change(void *arg, struct cache_event *event)
{
    const struct source *source = arg;
    struct reconciler *reconciler = source->reconciler;

    if (!event->after.len)
        server_rewrites_forget_object(reconciler->executor->rewrites, cache_cluster(source->cache),
                                      scan_str(event->before, "metadata.uid"));
    if (source->trigger)
        source->trigger(reconciler, source->arg ? source->arg : reconciler->context, event);
    else
        reconciler_enqueue(reconciler, event->key);
}

static void on_state(void *arg)
{
    wake(((struct source *)arg)->reconciler);
}

static void add_source(struct source settings, bool with_changes)
{
    struct source *source = NEW(struct source);

    if (!settings.reconciler->kind) {
        SCRATCH_IN(&settings.reconciler->executor->memory);

        settings.reconciler->kind = scratch_strdup(cache_resource(settings.cache)->kind);
    }
    *source = settings;
    source->next = source->reconciler->sources;
    source->reconciler->sources = source;
    cache_subscribe(source->cache,
                    (struct cache_listener){with_changes ? on_change : NULL, on_state, source});
}

void reconciler_watch(struct reconciler *reconciler, struct cache *cache, trigger_fn *trigger)
{
    add_source((struct source){NULL, reconciler, cache, trigger}, true);
}

void reconciler_watch_optional(struct reconciler *reconciler, struct cache *cache,
                               trigger_fn *trigger)
{
    add_source((struct source){NULL, reconciler, cache, trigger, NEED_SETTLED}, true);
}

void reconciler_follow(struct reconciler *reconciler, struct cache *cache, trigger_fn *trigger)
{
    add_source((struct source){NULL, reconciler, cache, trigger, NEED_NOTHING}, true);
}

void reconciler_watch_with(struct reconciler *reconciler, struct cache *cache, trigger_fn *trigger,
                           void *arg)
{
    add_source((struct source){NULL, reconciler, cache, trigger, .arg = arg}, true);
}

void trigger_indexed(struct reconciler *reconciler, void *index, struct cache_event *event)
{
    reconciler_enqueue_all(reconciler, cache_index_keys(index, event->key));
}

void trigger_all_indexed(struct reconciler *reconciler, void *index,
                         struct cache_event *event UNUSED)
{
    reconciler_enqueue_all(reconciler, cache_index_keys(index, ""));
}

void reconciler_needs(struct reconciler *reconciler, struct cache *cache)
{
    add_source((struct source){NULL, reconciler, cache}, false);
}

static void drop_source(struct source **link)
{
    struct source *source = *link;

    *link = source->next;
    cache_unsubscribe(source->cache, source);
    free(source);
}

static void plan_anew(struct task *task)
{
    run_abandon(task->run);
    task->dirty = true;
    task_run_over(task);
}

void reconciler_unwatch(struct reconciler *reconciler, struct cache *cache)
{
    for (struct source **link = &reconciler->sources; *link;) {
        if ((*link)->cache == cache)
            drop_source(link);
        else
            link = &(*link)->next;
    }
    MAP_EACH (slot, &reconciler->tasks) {
        struct task *task = slot->value;

        if (task->run && run_uses(task->run, cache))
            plan_anew(task);
    }
    wake(reconciler);
}

const char *reconciler_name(const struct reconciler *reconciler)
{
    return reconciler->name;
}

struct reconciler *reconciler_new(struct executor *executor, const char *name, planner_fn *planner,
                                  void *context)
{
    struct reconciler *reconciler = executor_alloc(executor, sizeof *reconciler);
    SCRATCH_IN(&executor->memory);

    *reconciler = (struct reconciler){
        executor->reconcilers,     executor, scratch_strdup(name), planner, context,
        .work = {work, reconciler}};
    queue_init(&reconciler->queue);
    executor->reconcilers = reconciler;
    return reconciler;
}

struct executor *executor_new(struct cluster *tenant, const char *server_rewrites_path)
{
    struct executor *executor = NEW(struct executor);

    executor->tenant = tenant;
    executor->rewrites = server_rewrites_new(server_rewrites_path);
    return executor;
}

void executor_set_translator(struct executor *executor,
                             const char *(*translate)(void *arg, const char *message,
                                                      const json_t *subject),
                             void *arg)
{
    executor->translate = translate;
    executor->translate_arg = arg;
}

void executor_set_guard(struct executor *executor, bool (*may_write)(const void *arg),
                        const void *arg)
{
    executor->may_write = may_write;
    executor->may_write_arg = arg;
}

void executor_set_standby(struct executor *executor, bool standby)
{
    executor->standby = standby;
    for (struct reconciler *at = executor->reconcilers; at; at = at->next) {
        MAP_EACH (slot, &at->tasks) {
            struct task *task = slot->value;

            if (standby && task->run && !task->run->needs_no_lead)
                plan_anew(task);
            else if (!standby && task->set_aside_at)
                enqueue(task);
        }
    }
}

struct executor_activity executor_activity(const struct executor *executor)
{
    struct executor_activity activity = {false, executor->last_write, INT64_MAX};

    for (const struct reconciler *at = executor->reconcilers; at; at = at->next) {
        for (const struct source *source = at->sources; source; source = source->next)
            activity.busy |= cache_state(source->cache) == CACHE_LOADING &&
                             (source->need == NEED_SYNCED || !cache_is_stalled(source->cache));
        activity.busy |= at->running || (can_plan(at) && !queue_is_empty(&at->queue));
        MAP_EACH (slot, &at->tasks) {
            const struct task *task = slot->value;

            activity.busy |= task->stays_awake && timer_pending(&task->timer);
            if (timer_pending(&task->timer) && task->due < activity.next_deadline)
                activity.next_deadline = task->due;
        }
    }
    return activity;
}

void *executor_alloc(struct executor *executor, size_t size)
{
    SCRATCH_IN(&executor->memory);

    return scratch_alloc(size);
}

struct arena *executor_arena(struct executor *executor)
{
    return &executor->memory;
}

void executor_on_free(struct executor *executor, void (*function)(void *arg), void *arg)
{
    struct cleanup *cleanup = executor_alloc(executor, sizeof *cleanup);

    *cleanup = (struct cleanup){executor->cleanups, function, arg};
    executor->cleanups = cleanup;
}

struct owned_map {
    struct map *map;
    void (*free_value)(void *);
};

static void clear_owned_map(void *arg)
{
    const struct owned_map *owned = arg;

    map_clear(owned->map, owned->free_value);
}

void executor_own_map(struct executor *executor, struct map *map, void (*free_value)(void *))
{
    SCRATCH_IN(&executor->memory);

    executor_on_free(executor, clear_owned_map, SCRATCH_NEW(struct owned_map, map, free_value));
}

void executor_free(struct executor *executor)
{
    if (!executor)
        return;
    /* Every run first, since one may be waiting on another reconciler's task. */
    for (struct reconciler *at = executor->reconcilers; at; at = at->next)
        MAP_EACH (slot, &at->tasks)
            free_run(slot->value);
    for (struct reconciler *at = executor->reconcilers; at; at = at->next) {
        while (at->sources)
            drop_source(&at->sources);
        timer_stop(&at->work);
        if (at->depth)
            count_queued(at, -at->depth);
        queue_free(&at->queue);
        map_clear(&at->tasks, free_task);
    }
    for (const struct cleanup *at = executor->cleanups; at; at = at->next)
        at->function(at->arg);
    breaker_free(&executor->breaker);
    server_rewrites_free(executor->rewrites);
    arena_free(&executor->memory);
    free(executor);
}

void plan_await(struct plan *plan, struct reconciler *other, const char *key, const json_t *subject)
{
    struct action *action =
        action_add(plan, VERB_AWAIT, NULL, key, ACTION_OPTIONS(.subject = subject));

    action->awaited = other;
    action->id = scratch_printf("wait for %s %s", reconciler_name(other), key);
}
