/* When a tenant's workloads stop, and when they come back. Times are since the Unix epoch. */
#pragma once

#include "base/calendar/cron.h"

struct hibernation_rules {
    int64_t after;                  /* or 0 */
    const struct cron *start, *end; /* or NULL */
};

struct hibernation_state {
    bool is_on;
    bool is_due;     /* by the schedule, but somebody is still at work */
    int64_t used_at; /* the last request of a person, or the last end */
    int64_t reviewed_at;
};

void hibernation_note_request(struct hibernation_state *state, int64_t now);
/* Brings `state` up to `now`. Returns when to call it next, or INT64_MAX. */
int64_t hibernation_advance(const struct hibernation_rules *rules, struct hibernation_state *state,
                            int64_t now);
