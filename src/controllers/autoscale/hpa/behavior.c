/* Stabilisation windows and scaling rates. */
#include "base/int.h"
#include "controllers/autoscale/hpa/hpa.h"

#include <math.h>
#include <string.h>

#define LONGEST_WINDOW HOUR
#define DEFAULT_DOWN_WINDOW_SECONDS 300

enum {
    MAX_ENTRIES = 256 /* an hour of rounds */
};

void hpa_log_add(struct hpa_log *log, int64_t time, int64_t value)
{
    size_t expired = log->count == MAX_ENTRIES;

    while (expired < log->count && log->entries[expired].time < time - LONGEST_WINDOW)
        expired++;
    log->count -= expired;
    if (expired)
        memmove(log->entries, log->entries + expired, log->count * sizeof *log->entries);
    log->entries = xrealloc(log->entries, (log->count + 1) * sizeof *log->entries);
    log->entries[log->count++] = (struct hpa_entry){time, value};
}

int64_t hpa_stabilize(const struct hpa_round *round, int64_t now)
{
    const json_t *behavior = js_get(round->hpa, "spec.behavior");
    int64_t up_since = now - js_int(behavior, "scaleUp.stabilizationWindowSeconds") * SECOND;
    int64_t down_since = now - js_int_or(behavior, "scaleDown.stabilizationWindowSeconds",
                                         DEFAULT_DOWN_WINDOW_SECONDS) *
                                   SECOND;
    struct hpa_log *log = &round->memory->proposals;
    int64_t lowest = round->proposal, highest = round->proposal;

    for (size_t i = 0; i < log->count; i++) {
        if (log->entries[i].time > up_since)
            lowest = int_min(lowest, log->entries[i].value);
        if (log->entries[i].time > down_since)
            highest = int_max(highest, log->entries[i].value);
    }
    /* Of equal neighbours only the later one matters. */
    if (log->count && log->entries[log->count - 1].value == round->proposal)
        log->count--;
    hpa_log_add(log, now, round->proposal);
    return behavior ? int_min(int_max(round->scale.replicas, lowest), highest) : highest;
}

/* How far one policy lets the size move in `direction`, which is 1 or -1. */
static int64_t allowed_step(const struct hpa_round *round, const json_t *policy, int direction,
                            int64_t now)
{
    const struct hpa_log *changes = &round->memory->changes;
    int64_t start = round->scale.replicas, value = direction * js_int(policy, "value");

    for (size_t i = 0; i < changes->count; i++)
        if (changes->entries[i].time > now - js_int(policy, "periodSeconds") * SECOND)
            start -= changes->entries[i].value;

    double scaled = (double)start * (1 + (double)value / 100);
    int64_t limit = js_is(policy, "type", "Pods")
                        ? start + value
                        : (int64_t)(direction > 0 ? ceil(scaled) : scaled);
    return int_max(direction * (limit - round->scale.replicas), 0);
}

static int64_t rate_limit(const struct hpa_round *round, int direction, int64_t now)
{
    const json_t *rules =
        js_get(round->hpa, direction > 0 ? "spec.behavior.scaleUp" : "spec.behavior.scaleDown");
    int64_t current = round->scale.replicas, step = 0;

    if (js_is(rules, "selectPolicy", "Disabled"))
        return current;
    if (!js_len(rules, "policies"))
        return direction > 0 ? int_max(2 * current, 4) : 0;
    JS_EACH (policy, js_get(rules, "policies")) {
        int64_t allowed = allowed_step(round, policy, direction, now);

        step = policy_index && js_is(rules, "selectPolicy", "Min") ? int_min(step, allowed)
                                                                   : int_max(step, allowed);
    }
    return current + direction * step;
}

static int64_t limited(int64_t size, const char *reason, const char *what, struct hpa_reason *why)
{
    *why = (struct hpa_reason){reason, scratch_printf("the desired replica count is %s", what)};
    return size;
}

int64_t hpa_limit(const struct hpa_round *round, int64_t size, int64_t now, struct hpa_reason *why)
{
    int64_t least = js_int_or(round->hpa, "spec.minReplicas", 1);
    int64_t most = js_int(round->hpa, "spec.maxReplicas");
    int64_t ceiling = rate_limit(round, 1, now), bottom = rate_limit(round, -1, now);

    if (size > ceiling && ceiling < most)
        return limited(ceiling, "ScaleUpLimit", "increasing faster than the maximum scale rate",
                       why);
    if (size > most)
        return limited(most, "TooManyReplicas", "more than the maximum replica count", why);
    if (size < bottom && bottom > least)
        return limited(bottom, "ScaleDownLimit", "decreasing faster than the maximum scale rate",
                       why);
    if (size < least)
        return limited(least, "TooFewReplicas", "less than the minimum replica count", why);
    *why = (struct hpa_reason){"DesiredWithinRange",
                               "the desired count is within the acceptable range"};
    return size;
}
