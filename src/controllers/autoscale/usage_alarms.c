#include "controllers/autoscale/usage_alarms.h"

#include "base/int.h"
#include "controllers/autoscale/vpa/memories.h"

/* An autoscaler's own. */
#define PERIOD (15 * SECOND)
#define MAX_USAGE_AGE (10 * SECOND)
/* A tenant whose figures the host lacks would wake as soon as it slept. */
#define PAUSE_WITHOUT_FIGURES (30 * MINUTE)

struct usage_alarms {
    struct map ranges; /* as JSON */
    int64_t paused_until;
    struct vpa_memories vertical;

    /* While it is armed. */
    struct executor *executor;
    struct reconciler *reconciler;
    struct usage *usage;
    int64_t period;
    void (*wake)(void *arg);
    void *arg;
};

enum verdict {
    WITHIN,
    OUTSIDE,
    UNKNOWN
};

struct usage_alarms *usage_alarms_new(void)
{
    return NEW(struct usage_alarms);
}

void usage_alarms_free(struct usage_alarms *alarms)
{
    if (!alarms)
        return;
    usage_alarms_disarm(alarms);
    vpa_memories_clear(&alarms->vertical);
    free(alarms);
}

bool usage_alarms_set(struct usage_alarms *alarms, const char *key, const json_t *ranges)
{
    if (!alarms)
        return false;
    free(map_remove(&alarms->ranges, key));
    if (!ranges || clock_monotonic() < alarms->paused_until)
        return false;
    map_put(&alarms->ranges, key, xstrdup(js_dump(ranges)));
    return true;
}

bool usage_alarms_has(const struct usage_alarms *alarms, const char *key)
{
    return alarms && map_get(&alarms->ranges, key);
}

struct vpa_memories *usage_alarms_vertical(struct usage_alarms *alarms)
{
    return &alarms->vertical;
}

static enum verdict judge(const struct usage *usage, const char *ranges)
{
    SCRATCH;
    bool is_any_high = false, are_all_low = true;

    JS_EACH (range, js_parse_text(ranges)) {
        __int128 sum = 0;

        JS_EACH (container, js_get(range, "containers")) {
            int64_t used =
                usage_of_container(usage, js_str(container, ""), js_str(range, "resource"));

            if (used < 0)
                return UNKNOWN;
            sum += used;
        }
        is_any_high |= sum > js_int(range, "most");
        are_all_low &= sum < js_int(range, "least");
    }
    return is_any_high || are_all_low ? OUTSIDE : WITHIN;
}

static void plan_reading(struct plan *plan, void *context, const char *key)
{
    struct usage_alarms *alarms = context;

    if (!usage_await(alarms->usage, int_min(MAX_USAGE_AGE, alarms->period / 2), alarms->reconciler,
                     key))
        return;
    if (vpa_memories_observe(&alarms->vertical, alarms->usage, plan->now)) {
        alarms->wake(alarms->arg);
        return;
    }
    MAP_EACH (slot, &alarms->ranges) {
        enum verdict verdict = judge(alarms->usage, slot->value);

        if (verdict == WITHIN || (verdict == UNKNOWN && usage_is_warming_up(alarms->usage)))
            continue;
        if (verdict == UNKNOWN)
            alarms->paused_until = clock_monotonic() + PAUSE_WITHOUT_FIGURES;
        alarms->wake(alarms->arg);
        return;
    }
    plan_again_at(plan, plan->now + alarms->period);
}

void usage_alarms_arm(struct usage_alarms *alarms, struct controllers controllers,
                      void (*wake)(void *arg), void *arg)
{
    alarms->period = int_min(alarms->ranges.count ? PERIOD : INT64_MAX,
                             vpa_memories_fall_asleep(&alarms->vertical) ? alarms->vertical.interval
                                                                         : INT64_MAX);
    if (alarms->period == INT64_MAX)
        return;
    alarms->executor = controllers.executor = executor_new(NULL, NULL);
    alarms->reconciler =
        reconciler_new(alarms->executor, "sublet/usage-alarms", plan_reading, alarms);
    alarms->usage = usage_start(&controllers);
    alarms->wake = wake;
    alarms->arg = arg;
    reconciler_enqueue(alarms->reconciler, "all");
}

void usage_alarms_disarm(struct usage_alarms *alarms)
{
    executor_free(alarms->executor);
    map_clear(&alarms->ranges, free);
    vpa_memories_wake(&alarms->vertical);
    *alarms = (struct usage_alarms){.paused_until = alarms->paused_until, alarms->vertical};
}
