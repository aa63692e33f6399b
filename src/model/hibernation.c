#include "model/hibernation.h"

#include "base/clock.h"
#include "base/int.h"

/* Otherwise the next request would start all pods again at once. */
#define QUIET_BEFORE_SCHEDULE (5 * MINUTE)

void hibernation_note_request(struct hibernation_state *state, int64_t now)
{
    state->is_on = false;
    state->used_at = now;
}

static int64_t passed(const struct cron *cron, int64_t since, int64_t now)
{
    return cron ? cron_latest(cron, since, now) : 0;
}

static int64_t upcoming(const struct cron *cron, int64_t now)
{
    int64_t next = cron ? cron_next(cron, now) : 0;

    return next ? next : INT64_MAX;
}

int64_t hibernation_advance(const struct hibernation_rules *rules, struct hibernation_state *state,
                            int64_t now)
{
    int64_t start = passed(rules->start, state->reviewed_at, now);
    int64_t end = passed(rules->end, state->reviewed_at, now);
    int64_t begins_at = INT64_MAX;

    state->reviewed_at = now;
    if (start > end) {
        state->is_due = true;
    } else if (end || (!rules->after && !rules->start)) {
        state->is_due = false;
        hibernation_note_request(state, now);
    }
    if (rules->after)
        begins_at = state->used_at + rules->after;
    if (state->is_due && rules->start)
        begins_at = int_min(begins_at, state->used_at + QUIET_BEFORE_SCHEDULE);
    if (now >= begins_at)
        state->is_on = true;
    if (state->is_on)
        state->is_due = false;
    return int_min(state->is_on ? INT64_MAX : begins_at,
                   int_min(upcoming(rules->start, now), upcoming(rules->end, now)));
}
