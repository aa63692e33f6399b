/* Usage is never the same twice, so a status that showed it exactly would be written for ever. */
#include "controllers/autoscale/hpa/hpa.h"
#include "kube/quantity.h"
#include "model/condition.h"
#include "reconcile/diff.h"

#include <ctype.h>
#include <math.h>

/* Of the target or of the value, whichever is larger. */
#define DEAD_BAND 0.1
#define STABILIZED_LINGER (5 * MINUTE)

const char *hpa_member(const json_t *metric)
{
    char *member = scratch_strdup(js_str(metric, "type"));

    *member = (char)tolower((unsigned char)*member);
    return member;
}

static double number_at(const json_t *holder, const char *field)
{
    const json_t *value = js_get(holder, field);

    return json_is_string(value) ? (double)quantity_millis(js_str(value, ""))
                                 : json_number_value(value);
}

static bool has_moved(const json_t *spec, const json_t *stored, const json_t *fresh)
{
    const char *current = scratch_printf("%s.current", hpa_member(spec));
    const json_t *target = js_get(js_get(spec, hpa_member(spec)), "target");
    json_t *updated = js_copy(stored);

    JS_EACH_KEY (field, goal, target) {
        double before = number_at(js_get(stored, current), field);
        double after = number_at(js_get(fresh, current), field);

        if (fabs(after - before) > DEAD_BAND * fmax(number_at(target, field), fabs(before)))
            return true;
    }
    js_copy_fields(updated, fresh, current);
    return !diff_equal(updated, fresh);
}

static bool metrics_have_moved(const struct hpa_round *round)
{
    const json_t *stored = js_get(round->hpa, "status.currentMetrics");
    const json_t *fresh = js_get(round->desired, "status.currentMetrics");

    JS_EACH (spec, js_get(round->hpa, "spec.metrics"))
        if (has_moved(spec, json_array_get(stored, spec_index), json_array_get(fresh, spec_index)))
            return true;
    return json_array_size(stored) != json_array_size(fresh);
}

static bool is_same_news(const struct hpa_round *round, const json_t *fresh, int64_t now)
{
    const json_t *stored = condition_find(round->hpa, js_str(fresh, "type"));

    /* A load at the edge of the tolerance is held back in one round and not in the next. */
    if (js_is(stored, "reason", "ScaleDownStabilized") &&
        js_is(fresh, "reason", "ReadyForNewScale"))
        return now - round->memory->stabilized_at < STABILIZED_LINGER;
    /* Which metric asks for most is noise too, while none changes the size. */
    return js_is(stored, "status", js_str(fresh, "status")) &&
           js_is(stored, "reason", js_str(fresh, "reason")) &&
           (js_is(stored, "message", js_str(fresh, "message")) ||
            js_is(fresh, "reason", "ValidMetricFound"));
}

static bool is_news(const struct hpa_round *round, int64_t now)
{
    const json_t *stored = js_get(round->hpa, "status"), *fresh = js_get(round->desired, "status");

    JS_EACH (condition, js_get(fresh, "conditions"))
        if (!is_same_news(round, condition, now))
            return true;
    return js_int(stored, "currentReplicas") != js_int(fresh, "currentReplicas") ||
           js_int(stored, "desiredReplicas") != js_int(fresh, "desiredReplicas") ||
           js_int(stored, "observedGeneration") != js_int(fresh, "observedGeneration") ||
           js_time(stored, "lastScaleTime") != js_time(fresh, "lastScaleTime") ||
           metrics_have_moved(round);
}

void hpa_plan_status(struct plan *plan, const struct hpa_round *round)
{
    if (is_news(round, plan->now))
        plan_status(plan, round->autoscalers, round->hpa, round->desired);
}
